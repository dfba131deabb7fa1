// Lowering: from a schedule, or an optimizer, to a verified program. After a failure the program is
// empty.
#ifndef STC_PIPE_LOWER_H
#define STC_PIPE_LOWER_H

#include "fsdp/state.h"
#include "pipe/placement.h"

// A pass takes one batch through the model: forward and backward in training, and forward alone
// otherwise. Lowering adds to the schedule its recomputation, transfers, all-gathers, reductions
// and memory. `micro_batches` counts those of one replica. Past the limit of the meter it gives up.
STC_MUST_USE stc_status stc_lower_pass(const stc_placement *placement,
                                       const stc_model_signature *signature, int micro_batches,
                                       stc_accumulation accumulation, stc_memory_meter *meter,
                                       stc_program *out_program);

// A flush reduces the gradients that were kept whole, where no pass comes to do it.
STC_MUST_USE stc_status stc_lower_flush(const stc_placement *placement, stc_program *out_program);

// An update adds up tied gradients, takes the global norm, clips, and steps the optimizer.
STC_MUST_USE stc_status stc_lower_update(const stc_placement *placement, stc_program *out_program);

#endif
