// Which rank saves what. Each element of the state is written once, by a rank that holds it, and
// replicas that hold the same share the work: each takes the piece whose gradient it sums.
#ifndef STC_TRAIN_STATE_SAVE_PLAN_H
#define STC_TRAIN_STATE_SAVE_PLAN_H

#include "train/state/rank_file.h"
#include "train/state/train_state.h"

// Fills an empty manifest with a file for each rank, whose `bytes` so far count only its tensors.
// `files` are those of this process's ranks, in order, and get their tensors. All of it lives in
// the manifest's heap.
STC_MUST_USE stc_status stc_plan_save(const stc_parameter_storage *storage,
                                      const stc_train_state *state, stc_manifest *manifest,
                                      stc_rank_file *files, int file_count);

// Of one saved step, over all ranks.
int64_t stc_saved_tensor_bytes(const stc_parameter_storage *storage);

#endif
