// Reverse-mode differentiation. The backward pass is more nodes in the same graph.
#include "graph/caller.h"
#include "graph/graph.h"
#include "graph/sum.h"
#include "graph/view.h"
#include <stagecoach/ops.h>

// Gradients that meet are added in the order in which they arrive, which the graph alone decides.
static void send_gradient(stc_graph *graph, stc_value value, stc_value gradient) {
    stc_value earlier = stc_info(graph, value)->gradient;
    stc_dtype dtype = stc_value_type(graph, gradient).dtype;
    if (earlier.id && stc_value_type(graph, earlier).dtype != dtype) { // one of them is wide
        earlier = stc_cast(graph, earlier, stc_dtype_widened(dtype));
        gradient = stc_cast(graph, gradient, stc_dtype_widened(dtype));
    }
    stc_value sum = earlier.id ? STC_APPLY(graph, &stc_op_add, NULL, earlier, gradient) : gradient;
    stc_info(graph, value)->gradient = sum;
}

static bool check_gradient(stc_graph *graph, stc_value value, stc_value gradient,
                           const char *source) {
    stc_type expected = stc_value_type(graph, value);
    stc_type given = stc_value_type(graph, gradient);
    if (!stc_graph_has(graph, gradient))
        stc_graph_fail(graph, "%s gave a gradient that belongs to another graph", source);
    else if (!stc_type_equal(given, expected))
        stc_graph_fail(graph, "%s gave a gradient of %s for a value of %s", source,
                       stc_type_describe(given).text, stc_type_describe(expected).text);
    return stc_graph_ok(graph);
}

static stc_value current(const stc_graph *graph, stc_value value) {
    stc_value stand_in = stc_info(graph, value)->stand_in;
    return stand_in.id ? stand_in : value;
}

static stc_value recall(stc_graph *graph, stc_value value) {
    const stc_value_info info = *stc_info(graph, value);
    if (info.recomputed && !info.stand_in.id) {
        stc_node maker = graph->nodes.items[stc_info(graph, info.storage)->node];
        for (int i = 0; i < maker.input_count; i++)
            maker.inputs[i] = current(graph, maker.inputs[i]);
        stc_value again =
            stc_apply(graph, maker.op, maker.attributes, maker.inputs, maker.input_count, NULL);
        again = stc_reshape(graph, again, info.type);
        stc_info(graph, value)->stand_in = again;
    }
    return current(graph, value);
}

static void pass_gradient(stc_graph *graph, const stc_node *node, stc_value value,
                          stc_value gradient) {
    if (node->op != &stc_op_with_gradient) {
        if (check_gradient(graph, value, gradient, stc_node_name(node)))
            send_gradient(graph, value, gradient);
        return;
    }
    const stc_value_info *info = stc_info(graph, value);
    send_gradient(graph, value,
                  info->wide_gradient ? gradient : stc_cast(graph, gradient, info->type.dtype));
}

static void differentiate_node(stc_graph *graph, int index) {
    const stc_node node = graph->nodes.items[index]; // a copy: recording moves the list
    stc_backward backward = {.attributes = node.attributes, .input_count = node.input_count};
    bool reached = false;
    for (int i = 0; i < node.output_count; i++) {
        backward.outputs[i] = current(graph, node.outputs[i]);
        backward.output_gradients[i] = stc_info(graph, node.outputs[i])->gradient;
        reached |= backward.output_gradients[i].id != 0;
    }
    if (!reached)
        return;
    if (!node.op->gradient) {
        stc_graph_fail(graph,
                       "a gradient reaches %s, which has no gradient rule; give it one, or "
                       "pass its result through stc_detach",
                       stc_node_name(&node));
        return;
    }
    graph->after = graph->regions.items[node.region].after;
    for (int i = 0; i < node.input_count; i++) {
        backward.inputs[i] = recall(graph, node.inputs[i]);
        backward.wanted[i] = stc_info(graph, node.inputs[i])->differentiable;
    }

    stc_graph *entered = stc_caller_enter(graph, (stc_caller){.name = stc_node_name(&node)});
    node.op->gradient(graph, &backward);
    stc_caller_leave(&entered);
    for (int i = 0; i < node.input_count; i++) {
        stc_value gradient = backward.input_gradients[i];
        if (gradient.id && stc_info(graph, node.inputs[i])->differentiable)
            pass_gradient(graph, &node, node.inputs[i], gradient);
    }
}

// Enters the regions whose last node is `index`, the outermost first.
static void enter_regions(stc_graph *graph, int region, int index) {
    if (region == 0 || graph->regions.items[region].end != index + 1)
        return;
    int parent = graph->regions.items[region].parent;
    enter_regions(graph, parent, index);
    graph->after = graph->regions.items[parent].after;
    graph->regions.items[region].enter(graph, region);
}

// Gives zeros to the values that need a backward and that no gradient has reached, as
// differentiation comes to node `index`. A region acts on the gradients that it finds on entry, so
// its values get theirs first.
static void zero_missing_gradients(stc_graph *graph, int index) {
    int first = index;
    for (int region = graph->nodes.items[index].region;
         region && graph->regions.items[region].end == index + 1;
         region = graph->regions.items[region].parent)
        first = graph->regions.items[region].first;
    for (int n = first; n <= index; n++) {
        for (int i = 0; i < graph->nodes.items[n].output_count; i++) {
            stc_value value = graph->nodes.items[n].outputs[i];
            const stc_value_info *info = stc_info(graph, value);
            if (info->needs_backward && !info->gradient.id)
                send_gradient(graph, value, stc_fill(graph, info->type, 0));
        }
    }
}

static void start_from(stc_graph *graph, stc_root root) {
    if (!stc_graph_check_value(graph, root.value, "the root of a backward pass"))
        return;
    if (!root.value.id) {
        stc_graph_fail(graph, "a backward pass cannot start from an absent value");
        return;
    }
    if (!stc_info(graph, root.value)->differentiable)
        return;
    stc_value gradient =
        root.gradient.id ? root.gradient : stc_fill(graph, stc_value_type(graph, root.value), 1);
    if (stc_graph_ok(graph) && check_gradient(graph, root.value, gradient, "the caller"))
        send_gradient(graph, root.value, gradient);
}

void stc_differentiate(stc_graph *graph, const stc_root *roots, int root_count) {
    if (graph->backward)
        stc_graph_fail(graph, "a graph can be differentiated only once");
    if (graph->region)
        stc_graph_fail(graph, "stc_checkpoint_begin has no stc_checkpoint_end");
    graph->backward = true;

    int forward_count = graph->nodes.count;
    for (int i = 0; i < root_count && stc_graph_ok(graph); i++)
        start_from(graph, roots[i]);
    for (int index = forward_count - 1; index >= 0 && stc_graph_ok(graph); index--) {
        zero_missing_gradients(graph, index);
        enter_regions(graph, graph->nodes.items[index].region, index);
        differentiate_node(graph, index);
    }
    graph->after = STC_ABSENT;
}

stc_value stc_gradient(const stc_graph *graph, stc_value input) {
    return stc_graph_has(graph, input) ? stc_info(graph, input)->gradient : STC_ABSENT;
}
