#include "optim/rule_step.h"

#include "graph/caller.h"
#include "graph/view.h"
#include "model/mixed_precision.h"
#include "ops/indexing/constant.h"
#include "ops/indexing/gather.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"

#include <stddef.h>

// One number of an f64 tensor, by its offset in bytes.
static stc_value number_at(stc_graph *graph, stc_value tensor, size_t offset, stc_dtype dtype) {
    int64_t count = stc_type_elements(stc_value_type(graph, tensor));
    stc_value number = stc_slice(graph, stc_reshape(graph, tensor, STC_TYPE(STC_F64, count)), 0,
                                 (int64_t)(offset / sizeof(double)), 1);
    return stc_cast(graph, stc_reshape(graph, number, STC_SCALAR(STC_F64)), dtype);
}

// These can keep the shape, and yet give an element something of the others or of its place.
static bool depends_on_place(const stc_op *op) {
    return op == &stc_op_softmax || op == &stc_op_log_softmax || op == &stc_op_norm ||
           op == &stc_op_top_k || op == &stc_op_gather || op == &stc_op_scatter_add ||
           op == &stc_op_range || op == &stc_op_constant;
}

static bool has_shape_of(stc_type piece, stc_type type) {
    return type.axes == 1 && type.shape[0] == piece.shape[0];
}

// A node that touches no piece only works out numbers. An op of the user's is judged by its shapes.
static bool is_elementwise(const stc_graph *graph, const stc_node *node, stc_type piece) {
    bool touches_piece = false, fits = !depends_on_place(node->op);
    for (int i = 0; i < node->input_count; i++) {
        stc_type input = stc_value_type(graph, node->inputs[i]);
        touches_piece |= has_shape_of(piece, input);
        fits &= has_shape_of(piece, input) || stc_type_elements(input) <= 1;
    }
    for (int i = 0; i < node->output_count; i++) {
        bool is_piece = has_shape_of(piece, stc_value_type(graph, node->outputs[i]));
        touches_piece |= is_piece;
        fits &= is_piece;
    }
    return fits || !touches_piece;
}

// Any other op would give each layout another result.
static void check_elementwise(stc_graph *graph, int first_node, stc_type piece) {
    for (int n = first_node; n < graph->nodes.count; n++)
        if (!is_elementwise(graph, &graph->nodes.items[n], piece))
            stc_graph_fail(graph,
                           "its step sees flat pieces and uses %s, which is not elementwise; set "
                           "whole_tensors in its rule",
                           stc_node_name(&graph->nodes.items[n]));
}

static stc_value checked_result(stc_graph *graph, stc_value result, stc_type type,
                                const char *name) {
    if (!stc_graph_has(graph, result))
        return stc_graph_fail(graph, "its step leaves no value in '%s'", name);
    if (!stc_type_equal(stc_value_type(graph, result), type))
        return stc_graph_fail(graph, "its step leaves %s in '%s', which must stay %s",
                              stc_type_describe(stc_value_type(graph, result)).text, name,
                              stc_type_describe(type).text);
    return result;
}

void stc_record_rule(stc_graph *graph, const stc_optimizer *optimizer, int parameter,
                     stc_value *inputs) {
    const stc_optimizer_rule *rule = optimizer->rule;
    stc_type type = stc_value_type(graph, inputs[STC_UPDATE_GRADIENT]);
    stc_dtype stored = stc_value_type(graph, inputs[STC_UPDATE_WEIGHT]).dtype, dtype = type.dtype;
    stc_value settings = inputs[STC_UPDATE_SETTINGS];
    size_t own = (size_t)parameter * sizeof(stc_update_settings);
    stc_value scale =
        number_at(graph, inputs[STC_UPDATE_GRAD_NORM], offsetof(stc_grad_norm, scale), dtype);
    stc_optimizer_step step = {.optimizer = optimizer};
    step.weight = stc_cast(graph, inputs[STC_UPDATE_WEIGHT], dtype);
    step.gradient = stc_multiply(graph, inputs[STC_UPDATE_GRADIENT], scale);
    step.rate =
        number_at(graph, settings, own + offsetof(stc_update_settings, learning_rate), dtype);
    step.decay =
        number_at(graph, settings, own + offsetof(stc_update_settings, weight_decay), dtype);
    step.number = number_at(graph, settings, own + offsetof(stc_update_settings, number), dtype);
    int states = stc_optimizer_states(optimizer), first_node = graph->nodes.count;
    for (int i = 0; i < states; i++)
        step.states[i] = inputs[STC_UPDATE_STATE + i];

    rule->step(graph, &step);
    if (graph->seed.id)
        stc_graph_fail(graph, "its step draws random numbers, which only a layer can");
    if (!rule->whole_tensors)
        check_elementwise(graph, first_node, type);
    inputs[STC_UPDATE_WEIGHT] =
        stc_cast(graph, checked_result(graph, step.weight, type, "weight"), stored);
    for (int i = 0; i < states; i++)
        inputs[STC_UPDATE_STATE + i] = checked_result(graph, step.states[i], type, rule->states[i]);
}

void stc_store_rule_results(stc_graph *graph, const stc_optimizer *optimizer, stc_segment segment,
                            const stc_value *inputs, const stc_value *results, int64_t from) {
    stc_store_attributes attributes = {segment, from};
    for (int i = STC_UPDATE_WEIGHT; i < STC_UPDATE_STATE + stc_optimizer_states(optimizer); i++)
        if (i != STC_UPDATE_GRADIENT)
            STC_APPLY(graph, &stc_op_store_update, &attributes, inputs[STC_UPDATE_SETTINGS],
                      inputs[STC_UPDATE_GRAD_NORM], inputs[i], results[i]);
}

stc_status stc_rule_status(const stc_graph *graph, const stc_optimizer *optimizer,
                           const char *parameter) {
    return stc_status_wrap(stc_graph_status(graph), "optimizer '%s' cannot update parameter '%s'",
                           optimizer->rule->name, parameter);
}

stc_status stc_count_rule_cost(const stc_optimizer *optimizer, stc_type type,
                               stc_rule_cost *out_cost) {
    *out_cost = (stc_rule_cost){0};
    if (!optimizer->rule)
        return STC_OK;
    stc_graph *graph = NULL;
    STC_TRY(stc_graph_create(NULL, &graph));
    type.dtype = stc_dtype_summed(type.dtype);
    if (!optimizer->rule->whole_tensors)
        type = STC_TYPE(type.dtype, stc_type_elements(type));
    stc_type numbers = STC_TYPE(STC_F64, sizeof(stc_update_settings) / sizeof(double));
    stc_value inputs[STC_MOST_UPDATE_INPUTS];
    for (int i = 0; i < STC_MOST_UPDATE_INPUTS; i++)
        inputs[i] = stc_input(graph, STC_INPUT_CONSTANT, i < STC_UPDATE_WEIGHT ? numbers : type);
    stc_record_rule(graph, optimizer, 0, inputs);
    for (int n = 0; stc_graph_ok(graph) && n < graph->nodes.count; n++) {
        const stc_node *node = &graph->nodes.items[n];
        out_cost->operations += stc_node_cost(graph, node);
        out_cost->kernels += !stc_op_is_view(node->op);
    }
    stc_status status = stc_status_ignore(stc_graph_status(graph), STC_INVALID);
    stc_graph_destroy(graph);
    return status;
}
