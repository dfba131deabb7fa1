// The dtypes that a model's parameters and gradients have under a trainer's precision.
#ifndef STC_MODEL_MIXED_PRECISION_H
#define STC_MODEL_MIXED_PRECISION_H

#include <stagecoach/model.h>
#include <stagecoach/sharding.h>

// Checks the precision, and fills in its defaults.
STC_MUST_USE stc_status stc_precision_resolve(stc_precision *precision);

// The dtype that a layer takes a parameter in, and the one that its gradient is summed in.
stc_dtype stc_dtype_used(const stc_parameter_info *info, const stc_precision *precision);
stc_dtype stc_dtype_summed(stc_dtype stored);

#endif
