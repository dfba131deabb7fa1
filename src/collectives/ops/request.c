#include "collectives/ops/request.h"

#include <stagecoach/random.h>

#include "collectives/ops/layer_collective.h"
#include "graph/view.h"

#include <stdio.h>

// Ranks may differ in which of their outputs a gradient reaches, and must still send the same.
static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_request request = *(const stc_request *)backward->attributes;
    stc_value dy[STC_MAX_COALESCED];
    int which[STC_MAX_COALESCED];
    int axes[STC_MAX_COALESCED];
    int count = 0;
    for (int i = 0; i < request.count; i++) {
        stc_type type = stc_value_type(graph, backward->outputs[i]);
        if (!stc_dtype_is_real(type.dtype))
            continue;
        which[count] = i;
        axes[count] = request.axes[i];
        dy[count++] = backward->output_gradients[i].id ? backward->output_gradients[i]
                                                       : stc_fill(graph, type, 0);
    }
    if (request.reduction == STC_MINIMUM || request.reduction == STC_MAXIMUM)
        stc_graph_fail(graph,
                       "a gradient reaches %s of minima or maxima, which has none; pass its "
                       "input through stc_detach",
                       request.rule->name);
    if (request.rule->transpose)
        request.rule->transpose(&request);
    request.differentiable = false;

    stc_value dx[STC_MAX_COALESCED];
    stc_request_record(graph, request, dy, count, axes, dx);
    for (int i = 0; i < count; i++)
        backward->input_gradients[which[i]] = dx[i];
}

static bool check(stc_graph *graph, const stc_request *request, const stc_value *x) {
    const char *name = request->rule->name;
    if (!request->group) {
        stc_graph_fail(graph, "%s needs a group that this rank belongs to", name);
        return false;
    }
    if (!graph->scope != !request->group->mesh_axis)
        stc_graph_fail(graph,
                       "%s takes its group from stc_mesh_group in a layer, and only there: a "
                       "trainer's ranks share one compiled model",
                       name);
    if (request->rank < 0 || request->rank >= request->group->size)
        stc_graph_fail(graph, "%s names rank %d, in a group of %d", name, request->rank,
                       request->group->size);
    if ((unsigned)request->reduction > STC_MAXIMUM)
        stc_graph_fail(graph, "%s has no known reduction", name);
    for (int i = 0; i < request->count; i++)
        if (!stc_graph_has(graph, x[i]))
            stc_graph_fail(graph, "tensor %d of %s is absent", i, name);
    return stc_graph_ok(graph);
}

void stc_request_record(stc_graph *graph, stc_request request, const stc_value *x, int count,
                        const int *axes, stc_value *out_y) {
    if (request.group && request.group->mesh_axis) {
        request.count = 1;
        for (int i = 0; i < count; i++)
            out_y[i] = check(graph, &request, x + i)
                           ? stc_record_layer_collective(graph, &request, x[i], axes ? axes[i] : 0)
                           : STC_ABSENT;
        return;
    }
    for (int done = 0; done < count; done += request.count) {
        stc_value y[STC_MAX_COALESCED] = {0};
        request.count = count - done < STC_MAX_COALESCED ? count - done : STC_MAX_COALESCED;
        for (int i = 0; i < request.count; i++)
            request.axes[i] = axes ? axes[done + i] : 0;
        if (check(graph, &request, x + done))
            request.rule->record(graph, &request, x + done, y);
        stc_custom_gradient gradient = {differentiate,
                                        stc_heap_copy(&graph->heap, &request, sizeof request)};
        stc_attach_gradient(graph, gradient, x + done, y, request.count);
        graph->queue = STC_QUEUE_NONE;
        for (int i = 0; i < request.count; i++) {
            out_y[done + i] = y[i];
            if (!y[i].id)
                continue;
            stc_value_info *result = stc_info(graph, y[i]);
            result->differentiable |= request.differentiable;
            result->needs_backward = result->differentiable && !request.optional_backward &&
                                     request.reduction <= STC_MEAN;
        }
    }
}

stc_value stc_request_record_one(stc_graph *graph, stc_request request, stc_value x, int axis) {
    stc_value y;
    stc_request_record(graph, request, &x, 1, &axis, &y);
    return y;
}

stc_async_collective *stc_request_create_async(stc_graph *graph, const stc_request *request,
                                               const stc_value *x, const char *detail) {
    stc_type first = x ? stc_value_type(graph, x[0]) : request->type;
    char subject[sizeof(stc_type_text)];
    snprintf(subject, sizeof subject, "%s",
             request->subject ? request->subject : stc_type_describe(first).text);

    // The types of further tensors would not fit, so a digest stands for them and for their axes.
    uint64_t digest = 0;
    for (int i = 1; x && i < request->count; i++)
        digest = stc_random_derive_name(digest + (uint64_t)request->axes[i],
                                        stc_type_describe(stc_value_type(graph, x[i])).text);
    char more[48] = "";
    if (request->count > 1)
        snprintf(more, sizeof more, " and %d more (digest %08x)", request->count - 1,
                 (unsigned)digest);
    stc_label label = stc_label_make(request->rule->collective, first.dtype, "%s of %s%s%s",
                                     request->rule->name, subject, detail, more);
    return stc_async_collective_create(graph, request->group, label, request->count);
}
