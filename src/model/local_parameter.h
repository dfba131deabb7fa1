// What each tp rank has of a parameter that declares a placement. A fused weight of two parts,
// divided along axis 1 between two ranks:
//
//     whole    │ a a b b │ c c d d │        rank 0   │ a a c c │        rank 1   │ b b d d │
//              │ e e f f │ g g h h │                 │ e e g g │                 │ f f h h │
//
// A rank's elements keep their order, so a range of the whole is a range on each rank.
#ifndef STC_MODEL_LOCAL_PARAMETER_H
#define STC_MODEL_LOCAL_PARAMETER_H

#include <stagecoach/model.h>

enum { STC_MOST_SLICES = 8 };

// The mesh that a model is compiled for.
typedef struct stc_partitioning {
    int dp; // 0 if the planner has yet to choose it; no layer may then depend on it
    int cp;
    int tp;

    // Under exact sharding, weights are cut into so many slices and tokens into as many chunks,
    // whatever the degrees, and sums over either are balanced trees. Otherwise it is 1.
    int slices;
} stc_partitioning;

#define STC_UNPARTITIONED ((stc_partitioning){.cp = 1, .tp = 1, .slices = 1})

// How many slices a parameter is cut into. With 1 its placement has no effect.
int stc_slices_of(const stc_parameter_info *info, stc_partitioning partitioning);

// With any padding, which lies at its end.
stc_type stc_local_type(const stc_parameter_info *info, stc_partitioning partitioning);

// How many of a rank's elements come before element `index` of the whole. For the end of the
// whole, that is all but its padding.
int64_t stc_local_index(const stc_parameter_info *info, stc_partitioning partitioning, int tp_rank,
                        int64_t index);

// Elements that lie together both on a rank and in the whole.
typedef struct stc_global_run {
    int64_t first; // in the whole
    int64_t count;
} stc_global_run;

// The run from a rank's element `index` on, up to its element `end` at most. Padding gives none.
stc_global_run stc_global_run_at(const stc_parameter_info *info, stc_partitioning partitioning,
                                 int tp_rank, int64_t index, int64_t end);

// Checks a parameter's placement against its shape, and fills in the defaults.
STC_MUST_USE stc_status stc_placement_resolve(stc_parameter_info *info);

// What every tp must divide, or 0 if any will do. Without placements it is 1.
int64_t stc_model_tp_divisor(const stc_model *model);

// A quantized weight keeps its values only if each block falls to one rank. This is the first that
// has a block on two, or NULL. The partitioning's tp must divide the model's divisor.
const stc_parameter_info *stc_find_cut_block(const stc_model *model, stc_partitioning partitioning);

// The `slices` of a model under exact sharding.
int stc_model_exact_slices(const stc_model *model);

#endif
