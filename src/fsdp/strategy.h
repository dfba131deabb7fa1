// Every sharding strategy is one scheme with different sizes. With D replicas, each of whose cp
// ranks counts as one, and S shards:
//
//     weights     1/S ──all-gather──▶ whole
//     gradients   whole ──reduce-scatter──▶ 1/D ──all-gather──▶ 1/S ──▶ optimizer
//
// `none` has S = 1, so the gradients' two collectives are the halves of an all-reduce. `grad-op`
// and `full` have S = D, and need only the first. `hybrid` reduces in two steps: within its shard
// group at each use, and across the groups once.
#ifndef STC_FSDP_STRATEGY_H
#define STC_FSDP_STRATEGY_H

#include <stagecoach/sharding.h>
#include <stagecoach/status.h>

typedef struct stc_shard_layout {
    int replicas;
    int shards;
    int reducers; // as in stc_mesh_shape
    bool gathers_at_each_use;
    bool reduces_at_each_use;
    bool reduces; // false where there is nothing to do: one replica, and not exact
} stc_shard_layout;

// Checks all options but the shard size, and fills in every default but the strategy.
STC_MUST_USE stc_status stc_sharding_resolve(stc_sharding *sharding);

stc_shard_layout stc_shard_layout_of(const stc_sharding *sharding, int replicas);

// `converted` says that the weights are used in another dtype than they are stored in.
static inline bool stc_gathers(const stc_shard_layout *layout, bool converted) {
    return layout->shards > 1 || converted;
}

static inline bool stc_reduces_twice(const stc_shard_layout *layout) {
    return layout->reducers < layout->replicas;
}

// The 1/S of a unit whose weights a replica has, and the 1/D within it whose gradient it sums.
static inline int stc_shard_of(const stc_shard_layout *layout, int replica) {
    return replica % layout->shards;
}

static inline int stc_piece_of(const stc_shard_layout *layout, int replica) {
    int groups = layout->replicas / layout->shards;
    return replica % layout->shards * groups + replica % layout->replicas / layout->shards;
}

#endif
