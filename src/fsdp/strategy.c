#include "fsdp/strategy.h"

#include "base/integer.h"
#include "base/status.h"

enum { DEFAULT_UNIT_BYTES = 25 << 20 };

const char *stc_strategy_name(stc_strategy strategy) {
    static const char *const names[] = {
        [STC_SHARD_AUTO] = "auto", [STC_SHARD_NONE] = "none",     [STC_SHARD_GRAD_OP] = "grad-op",
        [STC_SHARD_FULL] = "full", [STC_SHARD_HYBRID] = "hybrid",
    };
    return (unsigned)strategy < (unsigned)STC_COUNT(names) ? names[strategy] : NULL;
}

stc_status stc_sharding_resolve(stc_sharding *sharding) {
    STC_REQUIRE(stc_strategy_name(sharding->strategy) &&
                    (unsigned)sharding->wrap <= STC_WRAP_HAND &&
                    (unsigned)sharding->backward_prefetch <= STC_PREFETCH_OFF,
                "the sharding has a strategy, wrap or prefetch of no known kind");
    STC_REQUIRE(sharding->unit_bytes >= 0 && sharding->bucket_bytes >= 0 &&
                    sharding->prefetch_limit >= 0,
                "the sharding's sizes and limits must not be negative");
    sharding->unit_bytes = sharding->unit_bytes ? sharding->unit_bytes : DEFAULT_UNIT_BYTES;
    sharding->bucket_bytes = sharding->bucket_bytes ? sharding->bucket_bytes : DEFAULT_UNIT_BYTES;
    sharding->prefetch_limit = sharding->prefetch_limit ? sharding->prefetch_limit : 1;
    return STC_OK;
}

// For a group of `size` ranks, `stride` apart: the longest runs of them that share a node in every
// stage. A group that would fit in a node has one level even where it straddles two, since with
// another count of stages it would not, and the order of its sums must stay the same.
static int ranks_in_node(int size, int stride, int node_size) {
    bool spans = node_size && (int64_t)size * stride > node_size;
    return spans && node_size % stride == 0 ? (int)stc_common_divisor(node_size / stride, size) : 1;
}

stc_shard_layout stc_shard_layout_of(const stc_sharding *sharding, stc_mesh_sizes mesh,
                                     int node_size) {
    int replicas = mesh.dp * mesh.cp;
    bool hybrid = sharding->strategy == STC_SHARD_HYBRID;
    bool lean = hybrid || sharding->strategy == STC_SHARD_FULL;
    int shards = hybrid                                 ? sharding->shard_size
                 : sharding->strategy == STC_SHARD_NONE ? 1
                                                        : replicas;
    int reducers = hybrid && shards > 1 && !sharding->exact ? shards : replicas;
    return (stc_shard_layout){
        .replicas = replicas,
        .shards = shards,
        .reducers = reducers,
        .reducers_in_node = sharding->exact ? mesh.cp : ranks_in_node(reducers, mesh.tp, node_size),
        .across_in_node = ranks_in_node(replicas / reducers, reducers * mesh.tp, node_size),
        .gathers_at_each_use = lean,
        .reduces_at_each_use = sharding->exact || (lean && shards > 1),
        .reduces = sharding->exact || replicas > 1,
    };
}
