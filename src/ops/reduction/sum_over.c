// The sum and the mean over an axis.
#include "ops/reduction/reduction.h"

#include <stagecoach/reduction.h>

static stc_status add_lines(const stc_call *call, bool mean) {
    stc_lines lines = stc_input_lines(call);
    for (int64_t line = 0; line < stc_line_count(lines); line++) {
        double sum = 0;
        for (int64_t i = 0; i < lines.length; i++)
            sum += stc_tensor_get(&call->inputs[0], stc_line_element(lines, line, i));
        stc_tensor_set(&call->outputs[0], line, mean ? sum / (double)lines.length : sum);
    }
    return STC_OK;
}

static stc_status fill_lines(const stc_call *call, bool mean) {
    stc_lines lines = stc_output_lines(call);
    for (int64_t line = 0; line < stc_line_count(lines); line++) {
        double dy = stc_tensor_get(&call->inputs[0], line);
        for (int64_t i = 0; i < lines.length; i++)
            stc_tensor_set(&call->outputs[0], stc_line_element(lines, line, i),
                           mean ? dy / (double)lines.length : dy);
    }
    return STC_OK;
}

static stc_status sum_over(const stc_call *call) {
    return add_lines(call, false);
}

static stc_status mean_over(const stc_call *call) {
    return add_lines(call, true);
}

static stc_status sum_over_gradient(const stc_call *call) {
    return fill_lines(call, false);
}

static stc_status mean_over_gradient(const stc_call *call) {
    return fill_lines(call, true);
}

static void differentiate(stc_graph *graph, stc_backward *backward, const stc_op *op) {
    stc_reduced_attributes reduced = {((const stc_axis_attributes *)backward->attributes)->axis,
                                      stc_value_type(graph, backward->inputs[0])};
    backward->input_gradients[0] = STC_APPLY(graph, op, &reduced, backward->output_gradients[0]);
}

static void differentiate_sum(stc_graph *graph, stc_backward *backward) {
    differentiate(graph, backward, &stc_op_sum_over_gradient);
}

static void differentiate_mean(stc_graph *graph, stc_backward *backward) {
    differentiate(graph, backward, &stc_op_mean_over_gradient);
}

#define SUM_OP(reference, rule)                                                                    \
    {                                                                                              \
        .name = #reference, .attributes_size = sizeof(stc_axis_attributes),                        \
        .compared_size = sizeof(stc_axis_attributes), .infer = stc_infer_reduction,                \
        .gradient = (rule), .kernel = (reference),                                                 \
    }

#define GRADIENT_OP(reference)                                                                     \
    {                                                                                              \
        .name = #reference, .attributes_size = sizeof(stc_reduced_attributes),                     \
        .infer = stc_infer_reduction_gradient, .kernel = (reference),                              \
    }

const stc_op stc_op_sum_over = SUM_OP(sum_over, differentiate_sum);
const stc_op stc_op_mean_over = SUM_OP(mean_over, differentiate_mean);
const stc_op stc_op_sum_over_gradient = GRADIENT_OP(sum_over_gradient);
const stc_op stc_op_mean_over_gradient = GRADIENT_OP(mean_over_gradient);

stc_value stc_sum_over(stc_graph *graph, stc_value x, int axis, bool keep_axis) {
    return stc_apply_along(graph, &stc_op_sum_over, x, axis, keep_axis ? 1 : STC_DROPS_AXIS, NULL);
}

stc_value stc_mean_over(stc_graph *graph, stc_value x, int axis, bool keep_axis) {
    return stc_apply_along(graph, &stc_op_mean_over, x, axis, keep_axis ? 1 : STC_DROPS_AXIS, NULL);
}
