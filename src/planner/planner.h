// The planner chooses all that the options leave open of the layout: of the runs that fit in
// memory, the fastest by its estimate.
//
//     tp x cp ──compile, survey──▶ the most promising, and for that
//     meshes x schedules ──cut──▶ x recomputation x strategy x prepacking ──estimate──▶ candidates
//     candidates, fastest first ──lower──▶ the first whose programs fit
//
// An estimate costs one simulation, and only ranks the candidates. Lowering goes through every
// layer of every micro-batch, and decides what fits.
//
// It is a pure function. It changes no input, reads no clock, opens no device and talks to no other
// rank, so ranks that give it the same input get the same plan.
#ifndef STC_PLANNER_PLANNER_H
#define STC_PLANNER_PLANNER_H

#include <stagecoach/trainer.h>

#include "planner/plan.h"

// Measured times, in place of the cost model's.
typedef struct stc_profile {
    stc_chosen_layout layout;    // that they were measured under
    const double *layer_seconds; // by layer, and then by phase
    double memory_bandwidth;
} stc_profile;

typedef struct stc_planner_input {
    // The model, an example batch, and its splits by variant, whose compiled models the plan
    // borrows.
    stc_split_options split;
    stc_batch example;
    const stc_batch_split *splits;

    const stc_trainer_options *options; // checked, and with their defaults
    const stc_hardware *hardware;

    // NULL, or else the mesh and the sharding stay those of its layout. They decide the last bits,
    // which must depend on no measurement.
    const stc_profile *profile;
} stc_planner_input;

// Chooses a layout, and lowers the update and the example's passes for it. If none fits, it fails
// with STC_INVALID and the nearest options that do. After a failure the plan is empty.
STC_MUST_USE stc_status stc_make_plan(const stc_planner_input *input, stc_plan *out_plan);

// The same search, without a profile, which keeps no plan and gives no advice.
STC_MUST_USE stc_status stc_plan_fits(const stc_planner_input *input, bool *out_fits);

#endif
