// Consistency checks across the ranks of a world, at a trainer's creation. Each rank describes what
// it is about to do, a line for each thing that must be the same on all. Threads and memory may
// differ, as machines do.
//
// Each check fails on every rank or on none, quotes both sides, and leaves the ranks in step. With
// no world there is nothing to check.
#ifndef STC_TRAIN_CONSISTENCY_H
#define STC_TRAIN_CONSISTENCY_H

#include <stagecoach/consensus.h>

#include "planner/plan.h"
#include "train/state/train_state.h"

// `splits` are the example's, by variant.
STC_MUST_USE stc_status stc_check_same_run(stc_group *world, const stc_trainer_options *options,
                                           const stc_train_state *state,
                                           const stc_batch_split *splits);
STC_MUST_USE stc_status stc_check_same_plan(stc_group *world, const stc_plan *plan);

// For call_check.c, once a digest has differed.
STC_MUST_USE stc_status stc_check_same_ops(stc_group *world, const stc_model *model,
                                           const stc_compiled_model *compiled);

#endif
