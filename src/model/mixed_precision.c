#include "model/mixed_precision.h"

#include "base/status.h"
#include "model/compiled_model.h"
#include "ops/storage/format.h"

#include <math.h>

enum { DEFAULT_LOSS_SCALE = 1 << 16, DEFAULT_GROWTH_STEPS = 2000 };

stc_status stc_precision_resolve(stc_precision *precision) {
    const stc_dtype dtypes[] = {precision->parameters, precision->reduction, precision->buffers};
    for (int i = 0; i < STC_COUNT(dtypes); i++)
        STC_REQUIRE(dtypes[i] == STC_F32 || dtypes[i] == STC_BF16 || dtypes[i] == STC_F16,
                    "each precision must be f32, bf16 or f16");
    STC_REQUIRE(precision->loss_scale >= 0 && isfinite((float)precision->loss_scale) &&
                    precision->growth_steps >= 0,
                "the loss scale and its growth steps must be finite, and not negative");
    precision->loss_scale = precision->loss_scale > 0 ? precision->loss_scale : DEFAULT_LOSS_SCALE;
    precision->growth_steps =
        precision->growth_steps ? precision->growth_steps : DEFAULT_GROWTH_STEPS;
    return STC_OK;
}

stc_dtype stc_dtype_stored(const stc_parameter_info *info, const stc_precision *precision) {
    if (info->options.transient)
        return stc_dtype_computed(info, precision);
    return info->options.storage ? stc_storage_traits_of(info->options.storage)->dtype
                                 : info->type.dtype;
}

stc_dtype stc_dtype_used(const stc_parameter_info *info,
                         const stc_compiled_model_options *options) {
    bool as_stored = info->options.storage || (info->options.frozen && !options->casts_frozen);
    return (as_stored ? stc_dtype_stored : stc_dtype_computed)(info, &options->precision);
}

stc_dtype stc_dtype_computed(const stc_parameter_info *info, const stc_precision *precision) {
    bool stays = info->type.dtype != STC_F32 || (info->options.buffer && !info->options.transient);
    return stays ? info->type.dtype : precision->parameters;
}

stc_dtype stc_dtype_summed(stc_dtype stored) {
    return stored == STC_F64 ? STC_F64 : STC_F32;
}

int64_t stc_elements_bytes(stc_storage_format format, stc_dtype dtype, int64_t elements) {
    return dtype == STC_U8 ? stc_storage_bytes(format, elements)
                           : elements * stc_dtype_bytes(dtype);
}
