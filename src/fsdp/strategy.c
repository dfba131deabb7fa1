#include "fsdp/strategy.h"

#include "base/status.h"
#include "collectives/group.h"

#include <math.h>

enum { DEFAULT_UNIT_BYTES = 25 << 20, DEFAULT_LOSS_SCALE = 1 << 16, DEFAULT_GROWTH_STEPS = 2000 };

const char *stc_strategy_name(stc_strategy strategy) {
    static const char *const names[] = {
        [STC_SHARD_AUTO] = "auto", [STC_SHARD_NONE] = "none",     [STC_SHARD_GRAD_OP] = "grad-op",
        [STC_SHARD_FULL] = "full", [STC_SHARD_HYBRID] = "hybrid",
    };
    return (unsigned)strategy < (unsigned)STC_COUNT(names) ? names[strategy] : NULL;
}

stc_status stc_sharding_resolve(stc_sharding *sharding, int replicas) {
    STC_REQUIRE(stc_strategy_name(sharding->strategy) &&
                    (unsigned)sharding->wrap <= STC_WRAP_HAND &&
                    (unsigned)sharding->backward_prefetch <= STC_PREFETCH_OFF,
                "the sharding has a strategy, wrap or prefetch of no known kind");
    STC_REQUIRE(sharding->unit_bytes >= 0 && sharding->bucket_bytes >= 0 &&
                    sharding->prefetch_limit >= 0,
                "the sharding's sizes and limits must not be negative");
    if (sharding->strategy == STC_SHARD_HYBRID)
        STC_REQUIRE(sharding->shard_size >= 1 && replicas % sharding->shard_size == 0,
                    "hybrid sharding needs a shard size that divides the %d replicas, not %d",
                    replicas, sharding->shard_size);
    else
        STC_REQUIRE(sharding->shard_size == 0, "a shard size is for hybrid sharding alone");
    sharding->unit_bytes = sharding->unit_bytes ? sharding->unit_bytes : DEFAULT_UNIT_BYTES;
    sharding->bucket_bytes = sharding->bucket_bytes ? sharding->bucket_bytes : DEFAULT_UNIT_BYTES;
    sharding->prefetch_limit = sharding->prefetch_limit ? sharding->prefetch_limit : 1;
    return STC_OK;
}

stc_status stc_precision_resolve(stc_precision *precision) {
    const stc_dtype dtypes[] = {precision->parameters, precision->reduction, precision->buffers};
    for (int i = 0; i < STC_COUNT(dtypes); i++)
        STC_REQUIRE(dtypes[i] == STC_F32 || dtypes[i] == STC_BF16 || dtypes[i] == STC_F16,
                    "each precision must be f32, bf16 or f16");
    STC_REQUIRE(precision->loss_scale >= 0 && isfinite((float)precision->loss_scale) &&
                    precision->growth_steps >= 0,
                "the loss scale and its growth steps must be finite, and not negative");
    precision->loss_scale = precision->loss_scale > 0 ? precision->loss_scale : DEFAULT_LOSS_SCALE;
    precision->growth_steps =
        precision->growth_steps ? precision->growth_steps : DEFAULT_GROWTH_STEPS;
    return STC_OK;
}

stc_shard_layout stc_shard_layout_of(const stc_sharding *sharding, int replicas) {
    bool hybrid = sharding->strategy == STC_SHARD_HYBRID;
    bool lean = hybrid || sharding->strategy == STC_SHARD_FULL;
    int shards = hybrid                                 ? sharding->shard_size
                 : sharding->strategy == STC_SHARD_NONE ? 1
                                                        : replicas;
    return (stc_shard_layout){
        .replicas = replicas,
        .shards = shards,
        .reducers = hybrid && shards > 1 && !sharding->exact ? shards : replicas,
        .gathers_at_each_use = lean,
        .reduces_at_each_use = sharding->exact || (lean && shards > 1),
        .reduces = sharding->exact || replicas > 1,
    };
}

// All ranks connect their groups in this order, so none waits for one that is waiting elsewhere.
static stc_status connect_groups(stc_mesh *mesh, const stc_shard_layout *a) {
    STC_TRY(stc_group_connect(mesh->pipeline, STC_USE_TRANSFERS | STC_USE_EARLY_RECEIVES));
    STC_TRY(stc_group_connect(mesh->shards, 0));
    STC_TRY(stc_group_connect(mesh->replicas, STC_USE_TRANSFERS));
    bool combines = stc_reduces_twice(a);
    STC_TRY(stc_group_connect(mesh->across, combines ? STC_USE_TRANSFERS : 0));
    if (combines)
        return stc_group_connect(mesh->reducers, STC_USE_TRANSFERS);

    // The replicas' only device exchange is the sum for the norm, which follows every reduction.
    mesh->reducers->channel = mesh->replicas->channel;
    return STC_OK;
}

stc_status stc_mesh_create(stc_group *world, const stc_shard_layout *shard_layout,
                           stc_mesh *out_mesh) {
    *out_mesh = (stc_mesh){0};
    STC_TRY(
        stc_group_split(world, shard_layout->replicas, &out_mesh->replicas, &out_mesh->pipeline));
    STC_TRY(stc_group_split(out_mesh->replicas, shard_layout->shards, &out_mesh->shards,
                            &out_mesh->across));
    stc_group *column = NULL;
    STC_TRY(
        stc_group_split(out_mesh->replicas, shard_layout->reducers, &out_mesh->reducers, &column));
    stc_group_destroy(column);
    return connect_groups(out_mesh, shard_layout);
}

void stc_mesh_clear(stc_mesh *mesh) {
    stc_group *groups[] = {mesh->pipeline, mesh->replicas, mesh->shards, mesh->reducers,
                           mesh->across};
    for (int i = 0; i < STC_COUNT(groups); i++)
        stc_group_destroy(groups[i]);
    *mesh = (stc_mesh){0};
}
