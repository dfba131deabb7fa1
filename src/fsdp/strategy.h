// Every sharding strategy is one scheme with different sizes. With D replicas, each of whose cp
// ranks counts as one, and S shards:
//
//     weights     1/S ──all-gather──▶ whole
//     gradients   whole ──reduce-scatter──▶ 1/D ──all-gather──▶ 1/S ──▶ optimizer
//
// `none` has S = 1, so the gradients' two collectives are the halves of an all-reduce. `grad-op`
// and `full` have S = D, and need only the first. `hybrid` reduces in two steps: within its shard
// group at each use, and across the groups once.
//
// A reduce-scatter whose group has L ranks on each of several nodes has two levels, which puts 1/L
// of the bytes on the network:
//
//     x ──among the L ranks of a node──▶ 1/L of the node's sum ──among one rank of each──▶ piece
//
// Under `exact` no machine may change the order, and a replica's cp ranks take the place of a node.
// Each has a subtree of a micro-batch's sum, which is rounded for the second level once it is
// whole.
#ifndef STC_FSDP_STRATEGY_H
#define STC_FSDP_STRATEGY_H

#include <stagecoach/sharding.h>
#include <stagecoach/status.h>

#include "collectives/mesh.h"

typedef struct stc_shard_layout {
    int replicas;
    int shards;
    int reducers; // as in stc_mesh_shape

    // The L of the first reduction and of the second, or 1. At most one is above 1.
    int reducers_in_node;
    int across_in_node;

    bool gathers_at_each_use;
    bool reduces_at_each_use;
    bool reduces; // false where there is nothing to do: one replica, and not exact
} stc_shard_layout;

// Checks all options but the shard size, and fills in every default but the strategy.
STC_MUST_USE stc_status stc_sharding_resolve(stc_sharding *sharding);

// A node has `node_size` ranks, or with 0 all of them.
stc_shard_layout stc_shard_layout_of(const stc_sharding *sharding, stc_mesh_sizes mesh,
                                     int node_size);

// `converted` says that the weights are used in another dtype than they are stored in.
static inline bool stc_gathers(const stc_shard_layout *layout, bool converted) {
    return layout->shards > 1 || converted;
}

static inline bool stc_reduces_twice(const stc_shard_layout *layout) {
    return layout->reducers < layout->replicas;
}

// About how many times a unit's gradient its reductions take beside the accumulators: what arrives,
// a micro-batch's own, and for two levels a copy in another order and the sums of two units.
static inline double stc_gradients_in_flight(const stc_shard_layout *layout) {
    return layout->reduces + layout->reduces_at_each_use +
           (layout->reducers_in_node > 1 ? 1 + 2.0 / layout->reducers_in_node : 0);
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
