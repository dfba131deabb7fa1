// The calls through which a layer divides its own work.
#include "model/mesh_calls.h"

#include "collectives/group.h"
#include "collectives/ops/layer_collective.h"
#include "model/model.h"
#include "model/scope.h"
#include "ops/local_part.h"

// Notes that the layer depends on an axis. After an error its size is 0.
static stc_axis use_axis(stc_graph *graph, stc_mesh_axis name, const char *function) {
    stc_scope *scope = stc_scope_of(graph, function);
    if (!scope)
        return (stc_axis){0};
    stc_partitioning mesh = scope->compiler->options->partitioning;
    stc_axis axis = {name, name == STC_AXIS_DP ? mesh.dp : name == STC_AXIS_CP ? mesh.cp : mesh.tp};
    if (graph->backward)
        stc_graph_fail(graph, "a gradient rule cannot call %s; call it in the layer", function);
    else if (name < STC_AXIS_DP || name > STC_AXIS_TP)
        stc_graph_fail(graph, "%s takes dp, cp or tp; ranks along pp have other layers", function);
    else if (!axis.size)
        stc_graph_fail(graph, "it depends on the count of replicas, so the planner cannot choose "
                              "that; give .replicas");
    else if (name != STC_AXIS_DP && axis.size > 1 && mesh.slices > 1)
        stc_graph_fail(graph,
                       "it divides its own work along %s, so its bits would change with that "
                       "degree; do without exact sharding",
                       stc_mesh_axis_name(name));
    stc_model_signature *signature = &scope->compiler->compiled->signature;
    signature->depends_on_dp |= name == STC_AXIS_DP;
    signature->depends_on_tp |= name == STC_AXIS_TP;
    scope->compiler->uses_mesh = true;
    return stc_graph_ok(graph) ? axis : (stc_axis){0};
}

// A layer checks nothing, so even after an error it gets a group to ask for its size.
stc_group *stc_mesh_group(stc_graph *graph, stc_mesh_axis axis) {
    static stc_group alone = {.size = 1, .stride = 1, .mesh_axis = STC_AXIS_TP};
    int size = use_axis(graph, axis, __func__).size;
    stc_group *group = size ? STC_NEW(&graph->heap, stc_group, 1) : NULL;
    if (!group)
        return &alone;
    *group = (stc_group){.size = size, .stride = 1, .mesh_axis = axis, .layer = graph};
    return group;
}

stc_value stc_mesh_coordinate(stc_graph *graph, stc_mesh_axis axis) {
    use_axis(graph, axis, __func__);
    return stc_apply(graph, &stc_op_coordinate, &axis, NULL, 0, NULL);
}

const stc_op stc_op_local_part = {
    .name = "local_part",
    .attributes_size = sizeof(stc_layer_request),
    .infer = stc_infer_part_of_axis,
    .gradient = stc_differentiate_by_shape,
};

stc_value stc_local_part(stc_graph *graph, stc_mesh_axis mesh_axis, stc_value x, int axis) {
    stc_layer_request request = {.ranks = use_axis(graph, mesh_axis, __func__), .axis = axis};
    return STC_APPLY(graph, &stc_op_local_part, &request, x);
}

static stc_status infer_local_parameter(stc_call *call) {
    call->outputs[0].type = *(const stc_type *)call->attributes;
    return STC_OK;
}

const stc_op stc_op_local_parameter = {
    .name = "local_parameter",
    .attributes_size = sizeof(stc_type),
    .infer = infer_local_parameter,
    .gradient = stc_differentiate_by_shape,
};

stc_value stc_use_local(stc_graph *graph, stc_parameter parameter) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    stc_value whole = stc_use(graph, parameter);
    if (!scope || !whole.id)
        return STC_ABSENT;
    const stc_compiled_model_options *options = scope->compiler->options;
    const stc_parameter_info *info = stc_model_parameter(options->model, parameter);
    if (!info->options.placement.mesh_axis)
        return whole;
    use_axis(graph, STC_AXIS_TP, __func__);
    stc_type type = stc_local_type(info, options->partitioning);
    type.dtype = stc_value_type(graph, whole).dtype;
    return STC_APPLY(graph, &stc_op_local_parameter, &type, whole);
}
