// The mesh lays the world's ranks out along its axes, and the ranks that shard a stage by shard.
// With PP = DP = CP = TP = 2 and 2 shards, rank 13 is in these groups:
//
//      0  1    2  3 │  4  5    6  7       pipeline   5 13       replicas   9 11 13 15
//      8  9   10 11 │ 12 13   14 15       data       9 13       shards    13 15
//                                         context   13 15       across     9 13
//                                         tensor    12 13
#ifndef STC_COLLECTIVES_MESH_H
#define STC_COLLECTIVES_MESH_H

#include <stagecoach/ext/transport.h>

#include "graph/rank_context.h"

typedef struct stc_mesh_sizes {
    int pp, dp, cp, tp;
} stc_mesh_sizes;

typedef struct stc_coordinates {
    int pp, dp, cp, tp;
} stc_coordinates;

static inline int stc_mesh_rank_count(stc_mesh_sizes sizes) {
    return sizes.pp * sizes.dp * sizes.cp * sizes.tp;
}

static inline int stc_rank_at(stc_mesh_sizes sizes, stc_coordinates at) {
    return ((at.pp * sizes.dp + at.dp) * sizes.cp + at.cp) * sizes.tp + at.tp;
}

static inline stc_coordinates stc_coordinates_of(stc_mesh_sizes sizes, int rank) {
    return (stc_coordinates){rank / sizes.tp / sizes.cp / sizes.dp,
                             rank / sizes.tp / sizes.cp % sizes.dp, rank / sizes.tp % sizes.cp,
                             rank % sizes.tp};
}

typedef struct stc_mesh_shape {
    stc_mesh_sizes sizes;
    int shards;
    int reducers;         // the ranks of the first reduce-scatter: DP * CP, or a shard group
    int reducers_in_node; // as in stc_shard_layout
    int across_in_node;
} stc_mesh_shape;

// One rank's groups. Each kind of communication has its own, so that none waits behind another.
typedef struct stc_mesh {
    // Along each axis.
    stc_group *pipeline;
    stc_group *data;
    stc_group *context;
    stc_group *tensor;

    // For FSDP.
    stc_group *replicas; // along dp and cp together: the ranks that have the same weights
    stc_group *shards;   // those of them that together hold the weights once
    stc_group *reducers;
    stc_group *across; // those of them that hold the same shard

    stc_group *shards_and_tensor; // the shards of every tp rank, which has the inner coordinate

    // The two levels of the reducers, or of the ranks across, if either group has two.
    stc_group *in_node;
    stc_group *between_nodes;

    stc_rank_context rank;
    stc_transfer *transfers; // for a layer's collective
} stc_mesh;

// Every rank of the world calls it. Nothing is communicated, and no group is connected for device
// memory. Clear the mesh even after a failure, and do not move it.
STC_MUST_USE stc_status stc_mesh_create(stc_group *world, stc_mesh_shape shape, stc_mesh *out_mesh);
void stc_mesh_clear(stc_mesh *mesh);

stc_group *stc_group_along(const stc_mesh *mesh, stc_mesh_axis axis);

#endif
