// Wrapping parameters into units: by layer, by size or by hand, and without sharding into the
// gradient buckets of DDP.
#ifndef STC_FSDP_WRAP_H
#define STC_FSDP_WRAP_H

#include "fsdp/flat_parameter.h"
#include "fsdp/usage.h"

// The parameters come in order of first use, and so do the units. They live in `heap`.
// `optimizers` has one for each group number.
STC_MUST_USE stc_status stc_wrap_parameters(const stc_parameter_usage *usages, int count,
                                            const stc_sharding *sharding,
                                            const stc_compiled_model_options *compiled,
                                            const stc_unit_optimizer *optimizers,
                                            stc_shard_layout layout, stc_heap *heap,
                                            stc_units *out_units);

#endif
