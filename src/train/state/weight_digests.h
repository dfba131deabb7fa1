// Ranks that start apart stay apart, as they only ever add the same updates. So where several ranks
// of a world read the same weights, each from a source of its own, they compare digests of them.
#ifndef STC_TRAIN_STATE_WEIGHT_DIGESTS_H
#define STC_TRAIN_STATE_WEIGHT_DIGESTS_H

#include "fsdp/storage.h"
#include "train/workers/worker_threads.h"

// Of what one rank has read: by whether replicas may differ in it, and then whether tp ranks do.
typedef struct stc_weight_digests {
    uint64_t values[2][2];
} stc_weight_digests;

// Whether any two ranks hold the same elements.
bool stc_has_copies(const stc_parameter_storage *storage);

void stc_weight_digests_add(stc_weight_digests *digests, const stc_parameter_info *info,
                            const void *values, int64_t bytes);

// `all` goes by rank, and those of this process's ranks are in place.
STC_MUST_USE stc_status stc_compare_weight_digests(stc_worker_threads *workers,
                                                   const stc_parameter_storage *storage,
                                                   stc_weight_digests *all);

#endif
