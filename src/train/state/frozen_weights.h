// What a trainer knows of its frozen weights, so that no save need write them again: either a step
// already has them, or they are omitted, since their source can give them again.
#ifndef STC_TRAIN_STATE_FROZEN_WEIGHTS_H
#define STC_TRAIN_STATE_FROZEN_WEIGHTS_H

#include "fsdp/storage.h"
#include "io/saved/frozen_files.h"
#include "train/workers/worker_threads.h"

// The arrays go by parameter id.
typedef struct stc_frozen_weights {
    const stc_model *model;
    bool *omitted;
    uint64_t *checksums;    // of the omitted, once the weights have been initialized
    uint64_t *parts;        // of those, by rank and then by id; NULL if none is needed
    stc_step_identity last; // the step that was saved or resumed last; only rank 0's counts
    bool written;           // this process has changed one since the last save began
} stc_frozen_weights;

// Buffers change, and an ignored parameter may differ among replicas.
static inline bool stc_is_frozen_weight(const stc_parameter_info *info) {
    return info->options.frozen && !info->options.buffer && !info->options.ignored;
}

// It lives in `heap`, and borrows the model.
STC_MUST_USE stc_status stc_frozen_weights_init(const stc_model *model,
                                                const stc_trainer_options *options, stc_heap *heap,
                                                stc_frozen_weights *out_frozen);

// ---- While weights are initialized. `resume` may be NULL ----

STC_MUST_USE stc_status stc_frozen_begin_checksums(stc_frozen_weights *frozen,
                                                   const stc_saved *resume,
                                                   stc_worker_threads *workers,
                                                   const stc_parameter_storage *storage,
                                                   stc_heap *heap);

bool stc_frozen_needs_checksum(const stc_frozen_weights *frozen, const stc_saved *resume, int id);

// Takes whole blocks that a source or an initializer has given to a rank, on the rank's thread.
void stc_frozen_add_values(const stc_frozen_weights *frozen, int rank, int id, stc_shard range,
                           const void *values);

// Adds up the ranks' parts, and refuses weights that `resume` omits and that have changed. After
// a broadcast only the first copy has been read.
STC_MUST_USE stc_status stc_frozen_end_checksums(stc_frozen_weights *frozen,
                                                 const stc_saved *resume, bool has_source,
                                                 bool broadcast, stc_worker_threads *workers,
                                                 const stc_parameter_storage *storage);

// ---- When a step is saved ----

// After a write on any rank, neither an earlier step nor the source has the frozen weights.
STC_MUST_USE stc_status stc_frozen_share_writes(stc_frozen_weights *frozen, stc_group *world);

// Links the last step's frozen files into a new one, if they hold just what it needs, and gives
// that step. Otherwise it gives NULL, and the weights must be written.
stc_saved *stc_frozen_link(const stc_frozen_weights *frozen, const stc_partial_step *partial);

// Whether a parameter's weights go into frozen files.
bool stc_frozen_is_shared(const stc_frozen_weights *frozen, int id);

#endif
