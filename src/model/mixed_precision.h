// The dtypes that a model's parameters and gradients have under a trainer's precision.
#ifndef STC_MODEL_MIXED_PRECISION_H
#define STC_MODEL_MIXED_PRECISION_H

#include <stagecoach/model.h>
#include <stagecoach/sharding.h>

struct stc_compiled_model_options;

// Checks the precision, and fills in its defaults.
STC_MUST_USE stc_status stc_precision_resolve(stc_precision *precision);

// The dtypes of a parameter: as it is stored, as a layer's executable takes it, and as the layer's
// ops see it. But for `casts_frozen`, a frozen weight is taken as it is stored, which is as STC_U8
// if it is quantized.
stc_dtype stc_dtype_stored(const stc_parameter_info *info, const stc_precision *precision);
stc_dtype stc_dtype_used(const stc_parameter_info *info,
                         const struct stc_compiled_model_options *options);
stc_dtype stc_dtype_computed(const stc_parameter_info *info, const stc_precision *precision);

// The one that its gradient is summed in.
stc_dtype stc_dtype_summed(stc_dtype stored);

// Of so many elements of a parameter with this storage format, in one of those dtypes.
int64_t stc_elements_bytes(stc_storage_format format, stc_dtype dtype, int64_t elements);

#endif
