#include "collectives/ops/layer_collective.h"

#include "base/integer.h"
#include "base/status.h"
#include "collectives/group.h"
#include "collectives/ops/request.h"

static stc_status require_axis(const stc_call *call) {
    int axis = ((const stc_layer_request *)call->attributes)->axis;
    STC_REQUIRE(axis >= 0 && axis < call->inputs[0].type.axes, "there is no axis %d", axis);
    return STC_OK;
}

stc_status stc_infer_part_of_axis(stc_call *call) {
    const stc_layer_request *request = call->attributes;
    STC_TRY(require_axis(call));
    int64_t *size = &call->outputs[0].type.shape[request->axis];
    STC_REQUIRE(*size % request->ranks.size == 0, "the %d %s ranks do not divide axis %d",
                request->ranks.size, stc_mesh_axis_name(request->ranks.name), request->axis);
    *size /= request->ranks.size;
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    const stc_layer_request *request = call->attributes;
    STC_REQUIRE(request->reduction != STC_MEAN || stc_dtype_is_real(call->inputs[0].type.dtype),
                "a mean needs a real dtype");
    if (request->collective == STC_REDUCE_SCATTER)
        return stc_infer_part_of_axis(call);
    if (request->collective != STC_ALL_GATHER)
        return STC_OK;
    STC_TRY(require_axis(call));
    int64_t *size = &call->outputs[0].type.shape[request->axis];
    *size = stc_size_multiply(*size, request->ranks.size);
    return STC_OK;
}

void stc_differentiate_by_shape(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = stc_fill(graph, stc_value_type(graph, backward->inputs[0]), 0);
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (((const stc_layer_request *)backward->attributes)->reduction > STC_MEAN)
        stc_graph_fail(graph, "a gradient reaches a collective of minima or maxima, which has "
                              "none; pass its input through stc_detach");
    stc_differentiate_by_shape(graph, backward);
}

const stc_op stc_op_layer_collective = {
    .name = "collective",
    .attributes_size = sizeof(stc_layer_request),
    .infer = infer,
    .gradient = differentiate,
};

static bool has_equal_runs(const stc_request *request, int64_t entries) {
    for (int rank = 0; request->sent && rank < request->group->size; rank++)
        if (request->sent[rank] * request->group->size != entries ||
            request->received[rank] != request->sent[rank])
            return false;
    return true;
}

stc_value stc_record_layer_collective(stc_graph *graph, const stc_request *request, stc_value x,
                                      int axis) {
    if (graph->backward)
        return stc_graph_fail(graph, "a gradient rule cannot call a collective; the trainer adds "
                                     "those that the gradients need");
    if (request->rule->collective == STC_POINT_TO_POINT ||
        !has_equal_runs(request, stc_value_type(graph, x).shape[0]))
        return stc_graph_fail(graph,
                              "%s%s cannot be part of a layer, which all ranks run alike; use "
                              "an all-gather or an all-to-all of equal runs",
                              request->rule->name, request->sent ? " of unequal runs" : "");
    stc_layer_request attributes = {request->rule->collective,
                                    {request->group->mesh_axis, request->group->size},
                                    request->reduction,
                                    axis,
                                    request->rank};
    return STC_APPLY(graph, &stc_op_layer_collective, &attributes, x);
}
