// The largest entries along an axis. A maximum is the top 1, and the gradient reads only indices.
#include "ops/reduction/reduction.h"

#include <stagecoach/reduction.h>

#include "base/status.h"
#include "graph/caller.h"

#include <inttypes.h>
#include <math.h>

static stc_status infer(stc_call *call) {
    const stc_axis_attributes *along = call->attributes;
    int64_t length = stc_input_lines(call).length;
    int64_t count = along->count == STC_DROPS_AXIS ? 1 : along->count;
    STC_REQUIRE(length || !count, "axis %" PRId64 " is empty, so it has no largest entry",
                along->axis);
    STC_REQUIRE(count <= length, "k is %" PRId64 ", but axis %" PRId64 " has only %" PRId64, count,
                along->axis, length);
    STC_REQUIRE(length <= INT32_MAX, "axis %" PRId64 " is too long for indices of i32",
                along->axis);
    STC_TRY(stc_infer_reduction(call));
    call->output_count = 2;
    call->outputs[1].type = call->outputs[0].type;
    call->outputs[1].type.dtype = STC_I32;
    return STC_OK;
}

static bool is_larger(double a, double b) {
    return a > b || (isnan(a) && !isnan(b));
}

// An insertion sort into the outputs, which hold the largest so far.
static void choose_in_line(const stc_call *call, stc_lines lines, stc_lines chosen, int64_t line) {
    const stc_tensor *values = &call->outputs[0];
    int32_t *indices = call->outputs[1].data;
    for (int64_t i = 0; i < lines.length; i++) {
        double x = stc_tensor_get(&call->inputs[0], stc_line_element(lines, line, i));
        int64_t place = i < chosen.length ? i : chosen.length;
        for (; place > 0; place--) {
            int64_t above = stc_line_element(chosen, line, place - 1);
            if (!is_larger(x, stc_tensor_get(values, above)))
                break;
            if (place < chosen.length) {
                stc_tensor_set(values, above + chosen.inner, stc_tensor_get(values, above));
                indices[above + chosen.inner] = indices[above];
            }
        }
        if (place < chosen.length) {
            stc_tensor_set(values, stc_line_element(chosen, line, place), x);
            indices[stc_line_element(chosen, line, place)] = (int32_t)i;
        }
    }
}

static stc_status choose(const stc_call *call) {
    stc_lines lines = stc_input_lines(call);
    stc_lines chosen = stc_lines_resized(lines, stc_chosen_count(&call->outputs[0], lines));
    for (int64_t line = 0; line < stc_line_count(lines); line++)
        choose_in_line(call, lines, chosen, line);
    return STC_OK;
}

static stc_status gradient(const stc_call *call) {
    stc_lines lines = stc_output_lines(call);
    stc_lines chosen = stc_lines_resized(lines, stc_chosen_count(&call->inputs[0], lines));
    const int32_t *indices = call->inputs[1].data;
    for (int64_t line = 0; line < stc_line_count(lines); line++) {
        for (int64_t i = 0; i < lines.length; i++)
            stc_tensor_set(&call->outputs[0], stc_line_element(lines, line, i), 0);
        for (int64_t i = 0; i < chosen.length; i++) {
            int64_t at = stc_line_element(chosen, line, i);
            stc_tensor_set(&call->outputs[0], stc_line_element(lines, line, indices[at]),
                           stc_tensor_get(&call->inputs[0], at));
        }
    }
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_reduced_attributes reduced = {((const stc_axis_attributes *)backward->attributes)->axis,
                                      stc_value_type(graph, backward->inputs[0])};
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_top_k_gradient, &reduced,
                                             backward->output_gradients[0], backward->outputs[1]);
}

// A pass over x, and for each result a way through a heap, whose steps a core cannot predict.
static double cost(const stc_call *call) {
    enum { OPERATIONS_PER_BYTE = 4, OPERATIONS_PER_STEP = 200 };
    double steps = log2(1 + (double)stc_input_lines(call).length);
    return OPERATIONS_PER_BYTE * (double)stc_type_bytes(call->inputs[0].type) +
           OPERATIONS_PER_STEP * steps * (double)stc_type_elements(call->outputs[0].type);
}

#define CHOOSING_OP(op_name, op_cost)                                                              \
    {                                                                                              \
        .name = (op_name), .attributes_size = sizeof(stc_axis_attributes),                         \
        .compared_size = sizeof(stc_axis_attributes), .infer = infer, .gradient = differentiate,   \
        .cost = (op_cost), .kernel = choose,                                                       \
    }

const stc_op stc_op_top_k = CHOOSING_OP("top_k", cost);
const stc_op stc_op_max_over = CHOOSING_OP("max_over", NULL);
const stc_op stc_op_argmax = CHOOSING_OP("argmax", NULL);

const stc_op stc_op_top_k_gradient = {
    .name = "top_k_gradient",
    .attributes_size = sizeof(stc_reduced_attributes),
    .infer = stc_infer_reduction_gradient,
    .kernel = gradient,
};

stc_value stc_max_over(stc_graph *graph, stc_value x, int axis, bool keep_axis) {
    return stc_apply_along(graph, &stc_op_max_over, x, axis, keep_axis ? 1 : STC_DROPS_AXIS, NULL);
}

stc_value stc_argmax(stc_graph *graph, stc_value x, int axis, bool keep_axis) {
    stc_value outputs[2] = {0};
    stc_apply_along(graph, &stc_op_argmax, x, axis, keep_axis ? 1 : STC_DROPS_AXIS, outputs);
    return outputs[1];
}

stc_value stc_top_k(stc_graph *graph, stc_value x, int64_t k, int axis, stc_value *out_indices) {
    STC_NAME_OP(graph, "top_k", x);
    stc_value outputs[2] = {0};
    if (k < 0)
        stc_graph_fail(graph, "k is %" PRId64 ", and must be at least 0", k);
    stc_apply_along(graph, &stc_op_top_k, x, axis, k, outputs);
    if (out_indices)
        *out_indices = outputs[1];
    return outputs[0];
}
