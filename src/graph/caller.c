#include "graph/caller.h"

#include <string.h>

stc_graph *stc_caller_enter(stc_graph *graph, stc_caller caller) {
    if (graph->caller.name)
        return NULL;
    for (int i = 0; i < caller.input_count; i++)
        stc_graph_check_value(graph, caller.inputs[i], "input %d of %s", i, caller.name);
    if (!stc_graph_ok(graph))
        return NULL;
    graph->caller = caller;
    return graph;
}

void stc_caller_leave(stc_graph *const *entered) {
    if (*entered)
        (*entered)->caller = (stc_caller){0};
}

stc_status stc_caller_wrap(const stc_graph *graph, stc_status error) {
    const stc_caller *caller = &graph->caller;
    if (!caller->name)
        return error;
    if (!caller->input_count)
        return stc_status_wrap(error, "%s%s", graph->backward ? "the gradient of " : "",
                               caller->name);
    stc_node node = {.input_count = caller->input_count};
    memcpy(node.inputs, caller->inputs, sizeof caller->inputs);
    stc_call call;
    stc_node_call(graph, &node, &call);
    return stc_status_wrap(error, "%s",
                           stc_call_describe(&(stc_op){.name = caller->name}, &call).text);
}

bool stc_caller_is(const stc_graph *graph, const stc_node *node) {
    const stc_caller *caller = &graph->caller;
    return caller->input_count &&
           (!strcmp(caller->name, node->op->name) ||
            !memcmp(caller->inputs, node->inputs, (size_t)caller->input_count * sizeof(stc_value)));
}

bool stc_resolve_axis(stc_graph *graph, stc_value x, int *axis) {
    int axes = stc_value_type(graph, x).axes;
    if (!x.id)
        stc_graph_fail(graph, "input 0 is absent");
    else if (*axis < -axes || *axis >= axes)
        stc_graph_fail(graph, "there is no axis %d", *axis);
    else if (*axis < 0)
        *axis += axes;
    return stc_graph_ok(graph);
}
