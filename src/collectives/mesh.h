// The mesh lays the world's ranks out by pipeline rank and replica, and the replicas by shard. With
// 2 pipeline ranks, 4 replicas and 2 shards, rank 5 is in these groups:
//
//     0  1 │ 2  3        pipeline  1 5          shards  4 5
//     4  5 │ 6  7        replicas  4 5 6 7      across  5 7
#ifndef STC_COLLECTIVES_MESH_H
#define STC_COLLECTIVES_MESH_H

#include <stagecoach/group.h>

typedef struct stc_mesh_shape {
    int replicas;
    int shards;
    int reducers; // the ranks of the first reduce-scatter: all the replicas, or a shard group
} stc_mesh_shape;

// One rank's groups. Each kind of communication has its own, so that none waits behind another.
typedef struct stc_mesh {
    stc_group *pipeline; // this replica's ranks
    stc_group *replicas; // this pipeline rank's
    stc_group *shards;   // those of them that together hold the weights once
    stc_group *reducers;
    stc_group *across; // those of them that hold the same shard
} stc_mesh;

// Every rank of the world calls it. Over NCCL it makes the communicators that the shape needs, and
// warms up their transfers. Clear the mesh even after a failure.
STC_MUST_USE stc_status stc_mesh_create(stc_group *world, stc_mesh_shape shape, stc_mesh *out_mesh);
void stc_mesh_clear(stc_mesh *mesh);

#endif
