#include "ops/ops.h"

#include "graph/caller.h"
#include "graph/sum.h"

static void differentiate_multiply(stc_graph *graph, stc_backward *backward) {
    stc_value dy = backward->output_gradients[0];
    stc_value a = backward->inputs[0];
    stc_value b = backward->inputs[1];
    if (backward->wanted[1])
        backward->input_gradients[1] =
            stc_sum_rows(graph, stc_multiply(graph, dy, a), stc_value_type(graph, b));
    if (backward->wanted[0])
        backward->input_gradients[0] = stc_multiply(graph, dy, b);
}

static void differentiate_scale(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &stc_op_scale, NULL, backward->output_gradients[0], backward->inputs[1]);
}

static stc_status multiply(const stc_call *call) {
    int64_t period = stc_type_elements(call->inputs[1].type);
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double a = stc_tensor_get(&call->inputs[0], i);
        double b = stc_tensor_get(&call->inputs[1], i % period);
        stc_tensor_set(&call->outputs[0], i, a * b);
    }
    return STC_OK;
}

const stc_op stc_op_multiply = {
    .name = "multiply",
    .infer = stc_infer_repeated,
    .gradient = differentiate_multiply,
    .kernel = multiply,
    .overwrites = 1U << 0 | 1U << 1,
};

const stc_op stc_op_scale = {
    .name = "scale",
    .gradient = differentiate_scale,
    .kernel = multiply,
    .overwrites = 1U << 0,
};

stc_value stc_scale(stc_graph *graph, stc_value x, double factor) {
    STC_NAME_OP(graph, "scale", x);
    stc_type type = stc_value_type(graph, x);
    if (!stc_dtype_is_real(type.dtype))
        return stc_graph_fail(graph, "input 0 must be real");
    // A whole row of the factor, because kernels are vectorized along rows.
    stc_type row = STC_TYPE(stc_dtype_widened(type.dtype), stc_type_columns(type));
    return STC_APPLY(graph, &stc_op_scale, NULL, x, stc_fill(graph, row, factor));
}

stc_value stc_sum(stc_graph *graph, stc_value x) {
    stc_dtype dtype = stc_dtype_widened(stc_value_type(graph, x).dtype);
    return stc_sum_rows(graph, x, STC_SCALAR(dtype == STC_U8 ? STC_I32 : dtype));
}
