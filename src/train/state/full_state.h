// Moving a range of one parameter's state between the caller, who sees it unsharded, and the ranks
// that hold it. In a world every rank makes the same calls.
#ifndef STC_TRAIN_STATE_FULL_STATE_H
#define STC_TRAIN_STATE_FULL_STATE_H

#include "train/state/shard_location.h"
#include "train/workers/worker_threads.h"

// The range has been checked, and gradients have been flushed.
typedef struct stc_state_range {
    const stc_parameter_storage *storage;
    stc_state state;
    int parameter;     // its id
    stc_shard range;   // of the whole
    double loss_scale; // that the ranks' gradients are multiplied by
} stc_state_range;

// `out_data` is NULL on a rank that does not want the result.
STC_MUST_USE stc_status stc_read_full_state(stc_worker_threads *workers,
                                            const stc_state_range *range, void *out_data);
STC_MUST_USE stc_status stc_write_full_state(stc_worker_threads *workers,
                                             const stc_state_range *range, const void *data);

// What one of this process's ranks holds of the range, run after run. Nothing is communicated.
STC_MUST_USE stc_status stc_read_own_state(stc_worker_threads *workers,
                                           const stc_state_range *range, int rank, void *out_data);

#endif
