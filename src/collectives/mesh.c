#include "collectives/mesh.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "collectives/group.h"

const char *stc_mesh_axis_name(stc_mesh_axis axis) {
    static const char *const names[STC_AXIS_COUNT] = {
        [STC_AXIS_PP] = "pp", [STC_AXIS_DP] = "dp", [STC_AXIS_CP] = "cp", [STC_AXIS_TP] = "tp"};
    return (unsigned)axis < STC_AXIS_COUNT ? names[axis] : NULL;
}

stc_group *stc_group_along(const stc_mesh *mesh, stc_mesh_axis axis) {
    stc_group *groups[STC_AXIS_COUNT] = {[STC_AXIS_PP] = mesh->pipeline,
                                         [STC_AXIS_DP] = mesh->data,
                                         [STC_AXIS_CP] = mesh->context,
                                         [STC_AXIS_TP] = mesh->tensor};
    return groups[axis];
}

static stc_status split_axes(stc_group *world, stc_mesh_sizes sizes, int shards, stc_mesh *mesh) {
    stc_group *stage = NULL, *column = NULL;
    STC_TRY(stc_group_split(world, sizes.dp * sizes.cp * sizes.tp, &stage, &mesh->pipeline));
    stc_status status = stc_group_split(stage, sizes.tp, &mesh->tensor, &mesh->replicas);
    if (!status)
        status = stc_group_split(stage, shards * sizes.tp, &mesh->shards_and_tensor, &column);
    stc_group_destroy(column);
    stc_group_destroy(stage);
    return status ? status : stc_group_split(mesh->replicas, sizes.cp, &mesh->context, &mesh->data);
}

stc_status stc_mesh_create(stc_group *world, stc_mesh_shape shape, stc_mesh *out_mesh) {
    *out_mesh = (stc_mesh){.rank.mesh = out_mesh};
    STC_TRY(split_axes(world, shape.sizes, shape.shards, out_mesh));
    STC_TRY(
        stc_group_split(out_mesh->replicas, shape.shards, &out_mesh->shards, &out_mesh->across));
    stc_group *column = NULL;
    STC_TRY(stc_group_split(out_mesh->replicas, shape.reducers, &out_mesh->reducers, &column));
    stc_group_destroy(column);
    STC_TRY(stc_group_split(shape.across_in_node > 1 ? out_mesh->across : out_mesh->reducers,
                            shape.reducers_in_node * shape.across_in_node, &out_mesh->in_node,
                            &out_mesh->between_nodes));

    for (stc_mesh_axis axis = STC_AXIS_PP; axis <= STC_AXIS_TP; axis++)
        out_mesh->rank.coordinates[axis] = stc_group_along(out_mesh, axis)->rank;
    int64_t peers = stc_max(stc_max(shape.sizes.tp, shape.sizes.cp), shape.sizes.dp);
    out_mesh->transfers = stc_allocate(2 * peers, sizeof(stc_transfer));
    return out_mesh->transfers ? STC_OK : stc_out_of_memory();
}

void stc_mesh_clear(stc_mesh *mesh) {
    stc_group *groups[] = {
        mesh->pipeline, mesh->data,          mesh->context,          mesh->tensor,
        mesh->replicas, mesh->shards,        mesh->reducers,         mesh->across,
        mesh->in_node,  mesh->between_nodes, mesh->shards_and_tensor};
    for (int i = 0; i < STC_COUNT(groups); i++)
        stc_group_destroy(groups[i]);
    stc_free(mesh->transfers);
    *mesh = (stc_mesh){0};
}
