#include "optim/update_scalars.h"

#include <stddef.h>

static int64_t settings_count(const stc_parameter_storage *storage) {
    return stc_model_parameter_count(storage->options.compiled.model) + 1;
}

static stc_buffer_slice slice_at(int64_t offset, int64_t bytes) {
    return (stc_buffer_slice){.space = STC_SPACE_UPDATE_SCALARS, .offset = offset, .bytes = bytes};
}

stc_buffer_slice stc_grad_norm_slice(void) {
    return slice_at(offsetof(stc_update_scalars, grad_norm), sizeof(stc_grad_norm));
}

stc_buffer_slice stc_settings_slice(const stc_parameter_storage *storage) {
    return slice_at(offsetof(stc_update_scalars, settings),
                    settings_count(storage) * (int64_t)sizeof(stc_update_settings));
}

stc_buffer_slice stc_sums_slice(const stc_parameter_storage *storage, int first, int count) {
    const int64_t size = sizeof(stc_exact_sum);
    stc_buffer_slice settings = stc_settings_slice(storage);
    return slice_at(settings.offset + settings.bytes + first * size, count * size);
}

stc_value stc_grad_norm_input(stc_auxiliary_builder *builder) {
    return stc_auxiliary_input(builder, STC_TYPE(STC_F64, sizeof(stc_grad_norm) / sizeof(double)));
}

stc_value stc_settings_input(stc_auxiliary_builder *builder, const stc_parameter_storage *storage) {
    return stc_auxiliary_input(builder, STC_TYPE(STC_F64, settings_count(storage),
                                                 sizeof(stc_update_settings) / sizeof(double)));
}

stc_value stc_sums_input(stc_auxiliary_builder *builder, int count) {
    return stc_auxiliary_input(builder,
                               STC_TYPE(STC_I64, count, sizeof(stc_exact_sum) / sizeof(int64_t)));
}
