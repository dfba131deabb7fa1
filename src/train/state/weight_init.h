// Initializing a new trainer's weights, and a resumed one's moments. Each rank draws or reads its
// own shards of its own slices alone, a piece at a time.
#ifndef STC_TRAIN_STATE_WEIGHT_INIT_H
#define STC_TRAIN_STATE_WEIGHT_INIT_H

#include <stagecoach/saved.h>

#include "train/state/frozen_weights.h"
#include "train/state/weight_digests.h"

typedef struct stc_weight_init {
    uint64_t seed;
    stc_weight_source source; // without `read`, the parameters' initializers
    const stc_saved *resume;  // or NULL; it has all weights but those that it omits
    stc_frozen_weights *frozen;
    bool resumes_optimizer;
    bool broadcasts; // from each pipeline rank's first replica
    bool in_world;

    stc_weight_digests *digests; // by rank, where several ranks of a world read the same weights
} stc_weight_init;

stc_weight_init stc_weight_init_of(const stc_trainer_options *options, stc_frozen_weights *frozen);

// `init` and `heap` must last until the workers' clean-up.
STC_MUST_USE stc_status stc_initialize_weights(stc_weight_init *init, stc_worker_threads *workers,
                                               const stc_parameter_storage *storage,
                                               stc_heap *heap);

#endif
