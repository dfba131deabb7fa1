#include "graph/view.h"

#include "base/status.h"

// The gradient of a fork is a join and that of a join is a fork, so the edge turns around:
//
//     forward    x ──fork──▶ x'          backward    dx ◀──join── dx'
//                     │ phony                                ▲ phony
//                y ──join──▶ y'                      dy ◀──fork── dy'

static stc_status infer_fork(stc_call *call) {
    call->output_count = 2;
    call->outputs[1].type = STC_TYPE(STC_F32, 0);
    return STC_OK;
}

static void differentiate_fork(stc_graph *graph, stc_backward *backward) {
    stc_value gradient = backward->output_gradients[0];
    stc_value phony = backward->output_gradients[1];
    // Where only the phony's gradient came, x has none to be ordered.
    backward->input_gradients[0] =
        gradient.id && phony.id ? stc_join(graph, gradient, phony) : gradient;
}

static void differentiate_join(stc_graph *graph, stc_backward *backward) {
    stc_value *gradients = backward->input_gradients;
    gradients[0] = stc_fork(graph, backward->output_gradients[0], &gradients[1]);
}

static stc_status infer_reshape(stc_call *call) {
    stc_type from = call->inputs[0].type;
    stc_type to = *(const stc_type *)call->attributes;
    int open = 0, empty = 0;
    for (int axis = 0; axis < to.axes && axis < STC_MAX_AXES; axis++) {
        open += to.shape[axis] == -1;
        empty += to.shape[axis] == 0;
    }
    STC_REQUIRE(!open || open + empty == 1, "%s leaves the size of an axis of -1 open",
                stc_type_describe(to).text);
    STC_REQUIRE(stc_type_is_valid(to) && to.dtype == from.dtype &&
                    stc_type_elements(to) == stc_type_elements(from),
                "%s does not have the same elements", stc_type_describe(to).text);
    call->outputs[0].type = to;
    return STC_OK;
}

static void differentiate_reshape(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = stc_reshape(graph, backward->output_gradients[0],
                                               stc_value_type(graph, backward->inputs[0]));
}

// A custom gradient's inputs are all the x, and then all the y.
static stc_status infer_custom_gradient(stc_call *call) {
    call->output_count = call->input_count / 2;
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i].type = call->inputs[call->output_count + i].type;
    return STC_OK;
}

static void differentiate_custom_gradient(stc_graph *graph, stc_backward *backward) {
    const stc_custom_gradient *rule = backward->attributes;
    backward->attributes = rule->attributes;
    backward->input_count /= 2;
    rule->gradient(graph, backward);
}

static const stc_op custom_gradient_op = {
    .name = "custom_gradient",
    .attributes_size = sizeof(stc_custom_gradient),
    .infer = infer_custom_gradient,
    .gradient = differentiate_custom_gradient,
};
static void differentiate_by_rule(stc_graph *graph, stc_backward *backward) {
    const stc_custom_gradient *rule = backward->attributes;
    backward->attributes = rule->attributes;
    rule->gradient(graph, backward);
}

const stc_op stc_op_with_gradient = {
    .name = "with_gradient",
    .attributes_size = sizeof(stc_custom_gradient),
    .gradient = differentiate_by_rule,
    .optional = ~1U,
};

static const stc_op fork_op = {.name = "fork", .infer = infer_fork, .gradient = differentiate_fork};
static const stc_op join_op = {.name = "join", .gradient = differentiate_join};
static const stc_op reshape_op = {
    .name = "reshape",
    .attributes_size = sizeof(stc_type),
    .infer = infer_reshape,
    .gradient = differentiate_reshape,
};
const stc_op stc_op_detach = {.name = "detach"};

bool stc_op_is_view(const stc_op *op) {
    return op == &fork_op || op == &join_op || op == &reshape_op || op == &stc_op_detach ||
           op == &custom_gradient_op || op == &stc_op_with_gradient;
}

stc_value stc_view_source(const stc_node *node, int output) {
    if (node->op == &custom_gradient_op)
        return node->inputs[node->input_count / 2 + output];
    return output == 0 && stc_op_is_view(node->op) ? node->inputs[0] : STC_ABSENT;
}

void stc_attach_gradient(stc_graph *graph, stc_custom_gradient rule, const stc_value *x,
                         stc_value *y, int count) {
    stc_value inputs[STC_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        inputs[i] = x[i];
        inputs[count + i] = y[i];
        y[i] = STC_ABSENT;
    }
    stc_apply(graph, &custom_gradient_op, &rule, inputs, 2 * count, y);
}

stc_value stc_with_gradient(stc_graph *graph, stc_gradient_rule *rule, const void *attributes,
                            size_t attributes_size, stc_value y, const stc_value *inputs,
                            int count) {
    stc_value operands[STC_MAX_OPERANDS] = {y};
    for (int i = 0; i < count; i++)
        operands[1 + i] = inputs[i];
    stc_custom_gradient gradient = {rule, stc_heap_copy(&graph->heap, attributes, attributes_size)};
    return stc_apply(graph, &stc_op_with_gradient, &gradient, operands, 1 + count, NULL);
}

stc_value stc_fork(stc_graph *graph, stc_value x, stc_value *out_phony) {
    stc_value outputs[2] = {0};
    stc_apply(graph, &fork_op, NULL, &x, 1, outputs);
    *out_phony = outputs[1];
    return outputs[0];
}

stc_value stc_join(stc_graph *graph, stc_value y, stc_value phony) {
    stc_type type = stc_value_type(graph, phony);
    if (stc_graph_has(graph, phony) && !stc_type_equal(type, STC_TYPE(STC_F32, 0)))
        return stc_graph_fail(graph, "join takes a phony from a fork, not %s",
                              stc_type_describe(type).text);
    return STC_APPLY(graph, &join_op, NULL, y, phony);
}

stc_value stc_phony_after(stc_graph *graph, stc_value phony, stc_value value) {
    stc_value next;
    stc_fork(graph, value, &next);
    return phony.id ? stc_join(graph, next, phony) : next;
}

stc_value stc_detach(stc_graph *graph, stc_value x) {
    return STC_APPLY(graph, &stc_op_detach, NULL, x);
}

// Gives the first axis of size -1 the elements that the others leave. A type that this does not
// suit is left for the shape rule to refuse.
static stc_type complete_shape(stc_type type, int64_t elements) {
    stc_type completed = type;
    for (int axis = 0; axis < type.axes && axis < STC_MAX_AXES; axis++) {
        if (type.shape[axis] != -1)
            continue;
        completed.shape[axis] = 1;
        int64_t others = stc_type_is_valid(completed) ? stc_type_elements(completed) : 0;
        if (!others || elements % others)
            return type;
        completed.shape[axis] = elements / others;
        break;
    }
    return completed;
}

stc_value stc_reshape(stc_graph *graph, stc_value x, stc_type type) {
    type = complete_shape(type, stc_type_elements(stc_value_type(graph, x)));
    return STC_APPLY(graph, &reshape_op, &type, x);
}
