// Which rank saves what. Each element of the state is written once, by a rank that holds it, and
// replicas that hold the same share the work: each takes the piece whose gradient it sums. What
// all tp ranks hold alike falls to the first.
#ifndef STC_TRAIN_STATE_SAVE_PLAN_H
#define STC_TRAIN_STATE_SAVE_PLAN_H

#include "train/state/rank_file.h"
#include "train/state/train_state.h"

// The files of this process's ranks, in order.
typedef struct stc_own_files {
    int first_rank;
    int ranks;
    stc_rank_file *items;
} stc_own_files;

// Fills an empty manifest with the files of all ranks, whose `bytes` so far count only their
// tensors, and gives the process's own files their tensors. All of it lives in the manifest's heap.
STC_MUST_USE stc_status stc_plan_save(const stc_parameter_storage *storage,
                                      const stc_train_state *state, stc_manifest *manifest,
                                      const stc_own_files *files);

// Adds a frozen file for each rank in the same way, with the weights that steps share.
STC_MUST_USE stc_status stc_plan_frozen_files(const stc_parameter_storage *storage,
                                              const stc_train_state *state, stc_manifest *manifest,
                                              const stc_own_files *files);

// Of the tensors of one saved step, over all ranks.
typedef struct stc_saved_bytes {
    int64_t own;
    int64_t shared; // in its frozen files
} stc_saved_bytes;

stc_saved_bytes stc_count_saved_bytes(const stc_parameter_storage *storage,
                                      const stc_frozen_weights *frozen);

#endif
