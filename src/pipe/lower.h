// Lowering: from a schedule, or an optimizer, to a verified program. After a failure the program is
// empty.
#ifndef STC_PIPE_LOWER_H
#define STC_PIPE_LOWER_H

#include "program/auxiliary.h"
#include "program/scalars.h"

// A placement, with the auxiliaries of all its ranks.
typedef struct stc_lowering_context {
    const stc_placement *placement;
    const stc_auxiliaries *auxiliaries;
} stc_lowering_context;

// What a pass does with its weight gradients.
typedef enum stc_accumulation {
    STC_SYNCHRONIZED,   // reduces them, as the strategy says
    STC_UNSYNCHRONIZED, // keeps them whole
    STC_RESYNCHRONIZED, // adds them to those that were kept whole, and reduces the sum
} stc_accumulation;

// A pass takes one batch through the model: forward and backward in training, and forward alone
// otherwise. Lowering adds to the schedule its recomputation, transfers, gathers, reductions and
// memory. `micro_batches` counts those of one replica. A training pass ends by screening its
// losses, so that an update can be queued behind it.
STC_MUST_USE stc_status stc_lower_pass(const stc_lowering_context *context,
                                       const stc_model_signature *signature, int micro_batches,
                                       stc_accumulation accumulation, stc_program *out_program);

// A flush reduces the gradients that were kept whole, where no pass comes to do it.
STC_MUST_USE stc_status stc_lower_flush(const stc_lowering_context *context,
                                        stc_program *out_program);

// An update adds up tied gradients, takes the global norm, clips, and steps the optimizer.
STC_MUST_USE stc_status stc_lower_update(const stc_lowering_context *context,
                                         stc_program *out_program);

#endif
