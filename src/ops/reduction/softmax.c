// Softmax and its logarithm. Each gradient reads the result, so the input need not be saved.
#include "ops/reduction/reduction.h"

#include <stagecoach/reduction.h>

#include "ops/rules.h"

#include <math.h>

static stc_status infer(stc_call *call) {
    return stc_require_real(call, call->input_count);
}

static stc_status normalize(const stc_call *call, bool logarithm) {
    const stc_tensor *x = &call->inputs[0];
    stc_lines lines = stc_input_lines(call);
    for (int64_t line = 0; line < stc_line_count(lines); line++) {
        double largest = -INFINITY, total = 0;
        for (int64_t i = 0; i < lines.length; i++)
            largest = fmax(largest, stc_tensor_get(x, stc_line_element(lines, line, i)));
        for (int64_t i = 0; i < lines.length; i++)
            total += exp(stc_tensor_get(x, stc_line_element(lines, line, i)) - largest);
        for (int64_t i = 0; i < lines.length; i++) {
            int64_t at = stc_line_element(lines, line, i);
            double shifted = stc_tensor_get(x, at) - largest;
            stc_tensor_set(&call->outputs[0], at,
                           logarithm ? shifted - log(total) : exp(shifted) / total);
        }
    }
    return STC_OK;
}

static stc_status gradient(const stc_call *call, bool logarithm) {
    const stc_tensor *dy = &call->inputs[0], *y = &call->inputs[1];
    stc_lines lines = stc_input_lines(call);
    for (int64_t line = 0; line < stc_line_count(lines); line++) {
        double sum = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            int64_t at = stc_line_element(lines, line, i);
            sum += stc_tensor_get(dy, at) * (logarithm ? 1 : stc_tensor_get(y, at));
        }
        for (int64_t i = 0; i < lines.length; i++) {
            int64_t at = stc_line_element(lines, line, i);
            double slope = stc_tensor_get(dy, at), result = stc_tensor_get(y, at);
            stc_tensor_set(&call->outputs[0], at,
                           logarithm ? slope - exp(result) * sum : result * (slope - sum));
        }
    }
    return STC_OK;
}

static stc_status softmax(const stc_call *call) {
    return normalize(call, false);
}

static stc_status log_softmax(const stc_call *call) {
    return normalize(call, true);
}

static stc_status softmax_gradient(const stc_call *call) {
    return gradient(call, false);
}

static stc_status log_softmax_gradient(const stc_call *call) {
    return gradient(call, true);
}

static void differentiate(stc_graph *graph, stc_backward *backward, const stc_op *op) {
    backward->input_gradients[0] = STC_APPLY(graph, op, backward->attributes,
                                             backward->output_gradients[0], backward->outputs[0]);
}

static void differentiate_softmax(stc_graph *graph, stc_backward *backward) {
    differentiate(graph, backward, &stc_op_softmax_gradient);
}

static void differentiate_log_softmax(stc_graph *graph, stc_backward *backward) {
    differentiate(graph, backward, &stc_op_log_softmax_gradient);
}

#define SOFTMAX_OP(reference, rule)                                                                \
    {                                                                                              \
        .name = #reference, .attributes_size = sizeof(stc_axis_attributes),                        \
        .compared_size = sizeof(stc_axis_attributes), .infer = infer, .gradient = (rule),          \
        .kernel = (reference), .overwrites = 1U << 0,                                              \
    }

const stc_op stc_op_softmax = SOFTMAX_OP(softmax, differentiate_softmax);
const stc_op stc_op_log_softmax = SOFTMAX_OP(log_softmax, differentiate_log_softmax);
const stc_op stc_op_softmax_gradient = SOFTMAX_OP(softmax_gradient, NULL);
const stc_op stc_op_log_softmax_gradient = SOFTMAX_OP(log_softmax_gradient, NULL);

stc_value stc_softmax(stc_graph *graph, stc_value x, int axis) {
    return stc_apply_along(graph, &stc_op_softmax, x, axis, 0, NULL);
}

stc_value stc_log_softmax(stc_graph *graph, stc_value x, int axis) {
    return stc_apply_along(graph, &stc_op_log_softmax, x, axis, 0, NULL);
}
