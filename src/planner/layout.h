// What the planner chooses. Unlike the options that were asked for, it leaves nothing open.
#ifndef STC_PLANNER_LAYOUT_H
#define STC_PLANNER_LAYOUT_H

#include <stagecoach/checkpoint.h>
#include <stagecoach/schedule.h>
#include <stagecoach/sharding.h>

#include "collectives/mesh.h"

// The size of each axis of the mesh, and the threads of each rank.
typedef struct stc_degrees {
    int ranks; // of the pipeline
    int replicas;
    int threads;
    int cp;
    int tp;
} stc_degrees;

static inline stc_mesh_sizes stc_mesh_sizes_of(stc_degrees degrees) {
    return (stc_mesh_sizes){degrees.ranks, degrees.replicas, degrees.cp, degrees.tp};
}

// Those that share a pipeline rank's stages, and so need as much memory.
static inline int stc_ranks_of_a_stage(stc_degrees degrees) {
    return degrees.replicas * degrees.cp * degrees.tp;
}

// Those of them that have the same weights, and may shard them.
static inline int stc_sharding_ranks(stc_degrees degrees) {
    return degrees.replicas * degrees.cp;
}

static inline int stc_world_size(stc_degrees degrees) {
    return stc_mesh_rank_count(stc_mesh_sizes_of(degrees));
}

typedef struct stc_chosen_layout {
    stc_degrees degrees;
    int kernel_threads; // that may share one of a rank's kernels: its own, and any that steals work
    const stc_scheduler *scheduler;
    int stages;
    int *layers_per_stage;
    stc_sharding sharding; // resolved
    stc_recompute recompute;
    stc_stage_recomputation *recomputation; // by stage; NULL until the cut is final
    bool selective;
    unsigned offload;
    bool prepack;
} stc_chosen_layout;

// Whether a rank that waits takes a share of another's kernels.
static inline bool stc_steals_work(const stc_chosen_layout *layout) {
    return layout->kernel_threads > layout->degrees.threads;
}

#endif
