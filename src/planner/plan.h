// A plan is a layout, with the programs that were lowered for it and the memory that they need.
// Making one touches no device.
#ifndef STC_PLANNER_PLAN_H
#define STC_PLANNER_PLAN_H

#include "planner/host_memory.h"
#include "planner/layout.h"

// Zero is an empty plan. It borrows the compiled models of its buckets.
struct stc_plan {
    stc_heap heap;
    stc_chosen_layout layout;

    // As the planner estimated them.
    double step_seconds;
    double bubble;
    double cut_gap;

    // It owns the compiled models if the planner has made them, as it does for selective
    // recomputation and for a tp or cp of its choice.
    stc_batch_splitter splitter;

    stc_placement placement;
    stc_program update; // both are empty unless the purpose is to train
    stc_program flush;
    STC_LIST(stc_shape_bucket *) buckets;
    bool same_bits; // of the passes that have been asked for

    stc_host_memory host;

    // By pipeline rank.
    stc_needs *needs;    // of all the programs
    stc_demand *demands; // scratch for a check of what fits
};

void stc_plan_clear(stc_plan *plan);

// Frees the instructions of all pipeline ranks but one.
void stc_plan_keep_rank(stc_plan *plan, int rank);

// The pass that runs a split, or NULL.
stc_pass *stc_plan_find_pass(const stc_plan *plan, const stc_batch_split *split, stc_pass_key key);

// Lowers a bucket that runs the split, and all that the bucket which it would replace runs. The
// plan stays as it is, so the caller can still turn down a bucket that needs too much memory.
STC_MUST_USE stc_status stc_plan_lower_bucket(const stc_plan *plan, const stc_batch_split *split,
                                              stc_pass_key key, stc_memory_meter *meter,
                                              stc_shape_bucket **out_bucket);

// Raises the plan's needs to what a bucket needs.
void stc_plan_cover_bucket(stc_plan *plan, const stc_shape_bucket *bucket);

// Takes a bucket that has been covered, even if it fails.
STC_MUST_USE stc_status stc_plan_add_bucket(stc_plan *plan, stc_shape_bucket *bucket);

// ---- Memory. `extra` is a bucket that is not yet in the plan, or NULL ----

// What a pipeline rank of an accelerator keeps in order to replay the programs, and an estimate of
// its bytes.
stc_captures stc_plan_captures(const stc_plan *plan, int rank, const stc_shape_bucket *extra);
int64_t stc_capture_bytes(stc_captures captures);

stc_needs stc_plan_needs(const stc_plan *plan, int rank, const stc_shape_bucket *extra);

// Of a pipeline rank, without its graphs.
stc_demand stc_plan_demand(const stc_plan *plan, int rank, const stc_shape_bucket *extra);

// Success if the plan fits, and otherwise STC_INVALID with the figures.
STC_MUST_USE stc_status stc_plan_check_fit(stc_plan *plan, const stc_hardware *hardware,
                                           const stc_shape_bucket *extra);

#endif
