// The parts of stc_layout_check and stc_layout_check_model that the planner and the trainer call.
#ifndef STC_PLANNER_LAYOUT_CHECK_H
#define STC_PLANNER_LAYOUT_CHECK_H

#include <stagecoach/plan.h>

// The pipeline ranks that were given, or that a given cut needs; or else 0.
int stc_asked_pipeline_ranks(const stc_trainer_options *options);

// ---- mesh_check.c. A wording must be whole ----

// With the fields' names in place of what it lacks. It may be NULL.
stc_layout_wording stc_whole_wording(const stc_layout_wording *wording);

bool stc_model_has_placements(const stc_model *model);

// Whether the model and the options allow these degrees, as far as is known without compiling.
bool stc_degrees_suit(const stc_model *model, const stc_trainer_options *options, int tp, int cp);

// Checks the degrees against the model, which may be NULL, and against the `started` ranks, which
// are 0 for threads. Given pipeline ranks or replicas, it fills in the other, and takes a tp or cp
// that is left open for 1.
STC_MUST_USE stc_status stc_check_mesh(stc_trainer_options *options, const stc_model *model,
                                       int started, const stc_layout_wording *wording);

// Whether the planner chooses tp or cp. It does only where it chooses the replicas of a world, so
// options that fix the rounding keep it fixed.
bool stc_chooses_tp_or_cp(const stc_trainer_options *options, const stc_model *model, int started);

#endif
