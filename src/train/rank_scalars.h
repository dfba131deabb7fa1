// The scalars that a pass leaves on each rank, such as losses and moments, gathered on the host.
#ifndef STC_TRAIN_RANK_SCALARS_H
#define STC_TRAIN_RANK_SCALARS_H

#include "planner/shape_bucket.h"
#include "train/workers/worker_threads.h"

typedef struct stc_rank_scalars {
    const stc_parameter_storage *storage;
    const stc_pass *pass;
    char *data; // with the pass's `scalar_bytes` for each rank
} stc_rank_scalars;

// The room that `data` needs.
int64_t stc_rank_scalars_bytes(int64_t scalar_bytes, int64_t ranks);

// Fills in the losses and moments, after the pass has run on so many micro-batches. This meeting of
// the hosts also makes `*any` true on every rank if it is on any.
STC_MUST_USE stc_status stc_gather_rank_scalars(stc_worker_threads *workers,
                                                const stc_rank_scalars *scalars,
                                                int64_t micro_batches, bool *any);

// The scalars of a rank that ran a layer on micro-batch j, by its other coordinates.
char *stc_scalars_of_layer(const stc_rank_scalars *scalars, int layer, int j, int cp, int tp);

#endif
