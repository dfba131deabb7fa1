// Every strategy is one scheme with different sizes. With D replicas and S shards:
//
//     weights     1/S ──gather──▶ whole
//     gradients   whole ──reduce──▶ 1/D ──spread──▶ 1/S ──▶ optimizer
//
// `none` has S = 1, so its reduce and spread are the two halves of an all-reduce. `grad-op` and
// `full` have S = D, and nothing to spread. `hybrid` reduces in two steps: within its shard group
// at each use, and across the groups once.
#ifndef STC_FSDP_STRATEGY_H
#define STC_FSDP_STRATEGY_H

#include <stagecoach/group.h>
#include <stagecoach/sharding.h>

typedef struct stc_shard_layout {
    int replicas;
    int shards;
    int reducers; // the ranks of the first reduce: all the replicas, or a shard group
    bool gathers_at_each_use;
    bool reduces_at_each_use;
    bool reduces; // false where there is nothing to do: one replica, and not exact
} stc_shard_layout;

// Checks the options, and fills in every default but the strategy.
STC_MUST_USE stc_status stc_sharding_resolve(stc_sharding *sharding, int replicas);
STC_MUST_USE stc_status stc_precision_resolve(stc_precision *precision);

stc_shard_layout stc_shard_layout_of(const stc_sharding *sharding, int replicas);

// `converted` says that the weights are used in another dtype than they are stored in.
static inline bool stc_gathers(const stc_shard_layout *a, bool converted) {
    return a->shards > 1 || converted;
}

static inline bool stc_reduces_twice(const stc_shard_layout *a) {
    return a->reducers < a->replicas;
}

// The 1/S of a unit whose weights a replica has, and the 1/D within it whose gradient it sums.
static inline int stc_shard_of(const stc_shard_layout *a, int replica) {
    return replica % a->shards;
}

static inline int stc_piece_of(const stc_shard_layout *a, int replica) {
    return replica % a->shards * (a->replicas / a->shards) + replica % a->replicas / a->shards;
}

// One rank's groups. Each kind of traffic has its own, so that none waits behind another.
typedef struct stc_mesh {
    stc_group *pipeline; // this replica's ranks
    stc_group *replicas; // this pipeline rank's
    stc_group *shards;   // those of them that together hold the weights once
    stc_group *reducers;
    stc_group *across; // those of them that hold the same shard
} stc_mesh;

// Every rank of the world calls it. Over NCCL it makes the communicators that the
// shard layout uses, and warms up their transfers. Clear the mesh even after a failure.
STC_MUST_USE stc_status stc_mesh_create(stc_group *world, const stc_shard_layout *shard_layout,
                                        stc_mesh *out_mesh);
void stc_mesh_clear(stc_mesh *mesh);

#endif
