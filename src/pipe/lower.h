// Lowering: from a schedule, or an optimizer, to a verified plan. After a failure the plan is
// empty.
#ifndef STC_PIPE_LOWER_H
#define STC_PIPE_LOWER_H

#include "pipe/deployment.h"

// A pass takes one batch through the model: forward and backward in training, and forward alone
// otherwise. Lowering adds to the schedule its recomputation, transfers and memory.
STC_MUST_USE stc_status stc_lower_pass(const stc_deployment *deployment, const stc_wiring *wiring,
                                       int micro_batches, stc_plan *out_plan);

// Offsets in the scalars of a pass. A loss or a scale has 8 bytes, whatever its dtype. `part`
// counts micro-batches in the order of the data; one past the last gives the size of it all.
int64_t stc_scale_offset(int term);
int64_t stc_seed_offset(const stc_wiring *wiring, int part);
int64_t stc_loss_offset(const stc_wiring *wiring, int part, int slot);

// An update adds up tied gradients, takes the global norm, clips, and steps the optimizer.
STC_MUST_USE stc_status stc_lower_update(const stc_deployment *deployment,
                                         const stc_optimizer *optimizer, stc_plan *out_plan);

// The scalars of an update.
typedef struct stc_update_scalars {
    stc_update_settings settings;
    stc_update_verdict verdict;
    stc_exact_sum sums[]; // of squares, by rank; zero at the start
} stc_update_scalars;

#endif
