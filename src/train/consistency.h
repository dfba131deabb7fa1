// Consistency checks across the ranks of a world. At creation, and before each pass and update,
// each rank describes what it is about to do, a line for each thing that must be the same on all.
// Threads and memory may differ, as machines do.
//
// Each check fails on every rank or on none, quotes both sides, and leaves the ranks in step. With
// no world there is nothing to check.
#ifndef STC_TRAIN_CONSISTENCY_H
#define STC_TRAIN_CONSISTENCY_H

#include <stagecoach/consensus.h>

#include "planner/plan.h"
#include "train/state/train_state.h"

// ---- At creation ----

// `splits` are the example's, by variant.
STC_MUST_USE stc_status stc_check_same_run(stc_group *world, const stc_trainer_options *options,
                                           const stc_train_state *state,
                                           const stc_batch_split *splits);
STC_MUST_USE stc_status stc_check_same_plan(stc_group *world, const stc_plan *plan);

// ---- In a step. These allocate only if the ranks differ ----

// What a caller wants of a batch's pass.
typedef enum stc_pass_call {
    STC_PREPARE_ONLY, // so the batch needs no data
    STC_PASS_ALONE,
    STC_PASS_AND_UPDATE,
} stc_pass_call;

STC_MUST_USE stc_status stc_check_same_pass(stc_group *world, const stc_train_state *state,
                                            stc_batch batch, const stc_batch_split *split,
                                            stc_pass_call call, bool unsynchronized);

// A rank that has refused its batch calls this instead, so that the others' check tells them why.
void stc_share_refusal(stc_group *world, stc_status refusal);

STC_MUST_USE stc_status stc_check_same_update(stc_group *world,
                                              const stc_parameter_groups *parameters);

#endif
