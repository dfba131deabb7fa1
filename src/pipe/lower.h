// Lowering: from a schedule, or an optimizer, to a verified plan. After a failure the plan is
// empty.
#ifndef STC_PIPE_LOWER_H
#define STC_PIPE_LOWER_H

#include "pipe/routines.h"
#include "pipe/scalars.h"

// A deployment, with the routines of all its ranks.
typedef struct stc_site {
    const stc_deployment *deployment;
    const stc_routines *routines;
} stc_site;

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
STC_MUST_USE stc_status stc_lower_pass(const stc_site *site, const stc_wiring *wiring,
                                       int micro_batches, stc_accumulation accumulation,
                                       stc_plan *out_plan);

// A flush reduces the gradients that were kept whole, where no pass comes to do it.
STC_MUST_USE stc_status stc_lower_flush(const stc_site *site, stc_plan *out_plan);

// An update adds up tied gradients, takes the global norm, clips, and steps the optimizer.
STC_MUST_USE stc_status stc_lower_update(const stc_site *site, stc_plan *out_plan);

#endif
