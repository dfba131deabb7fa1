#include "collectives/mesh.h"

#include "base/status.h"
#include "collectives/group.h"

// All ranks connect their groups in this order, so none waits for one that is waiting elsewhere.
static stc_status connect_groups(stc_mesh *mesh, bool reduces_twice) {
    STC_TRY(stc_group_connect(mesh->pipeline, STC_USE_TRANSFERS | STC_USE_EARLY_RECEIVES));
    STC_TRY(stc_group_connect(mesh->shards, 0));
    STC_TRY(stc_group_connect(mesh->replicas, STC_USE_TRANSFERS));
    STC_TRY(stc_group_connect(mesh->across, reduces_twice ? STC_USE_TRANSFERS : 0));
    if (reduces_twice)
        return stc_group_connect(mesh->reducers, STC_USE_TRANSFERS);

    // The replicas' only device exchange is the sum for the norm, which follows every reduction.
    mesh->reducers->channel = mesh->replicas->channel;
    return STC_OK;
}

stc_status stc_mesh_create(stc_group *world, stc_mesh_shape shape, stc_mesh *out_mesh) {
    *out_mesh = (stc_mesh){0};
    STC_TRY(stc_group_split(world, shape.replicas, &out_mesh->replicas, &out_mesh->pipeline));
    STC_TRY(
        stc_group_split(out_mesh->replicas, shape.shards, &out_mesh->shards, &out_mesh->across));
    stc_group *column = NULL;
    STC_TRY(stc_group_split(out_mesh->replicas, shape.reducers, &out_mesh->reducers, &column));
    stc_group_destroy(column);
    return connect_groups(out_mesh, shape.reducers < shape.replicas);
}

void stc_mesh_clear(stc_mesh *mesh) {
    stc_group *groups[] = {mesh->pipeline, mesh->replicas, mesh->shards, mesh->reducers,
                           mesh->across};
    for (int i = 0; i < STC_COUNT(groups); i++)
        stc_group_destroy(groups[i]);
    *mesh = (stc_mesh){0};
}
