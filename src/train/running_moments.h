// Running means and variances, as of batch normalization. The host folds each micro-batch's moments
// in the order of the data, and the buffers change once, at the step's end. So neither the layout
// nor recomputation shows in them, and every replica has the same.
#ifndef STC_TRAIN_RUNNING_MOMENTS_H
#define STC_TRAIN_RUNNING_MOMENTS_H

#include "train/rank_scalars.h"

// What the step has seen so far, for each pair of buffers. Zero is an empty one.
typedef struct stc_moment_accumulator {
    stc_heap heap;
    STC_LIST(struct stc_pending_moments) pending;
} stc_moment_accumulator;

// Makes room for a signature's moments. Nothing else here allocates.
STC_MUST_USE stc_status stc_moments_reserve(stc_moment_accumulator *moments, const stc_model *model,
                                            const stc_model_signature *signature);
void stc_moments_clear(stc_moment_accumulator *moments);

// Adds those of a pass that has run.
void stc_moments_add(stc_moment_accumulator *moments, const stc_rank_scalars *scalars,
                     int64_t micro_batches);

// Follows an update. The buffers' new values are queued, ahead of whatever reads them next.
STC_MUST_USE stc_status stc_moments_apply(stc_moment_accumulator *moments,
                                          stc_worker_threads *workers);
void stc_moments_reset(stc_moment_accumulator *moments);

#endif
