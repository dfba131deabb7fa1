#include "ops/ops.h"

#include "graph/caller.h"
#include "graph/graph.h"
#include "graph/sum.h"
#include "ops/rules.h"

#include <inttypes.h>

static bool is_out_in(const void *attributes) {
    return *(const stc_weight_layout *)attributes == STC_OUT_IN;
}

static stc_status infer(stc_call *call) {
    stc_type x = call->inputs[0].type;
    stc_type weight = call->inputs[1].type;
    bool out_in = is_out_in(call->attributes);
    STC_TRY(stc_require_real(call, 4));
    STC_REQUIRE(x.axes >= 1 && weight.axes == 2, "x needs an axis, and the weight two");
    STC_REQUIRE(stc_type_columns(x) == weight.shape[out_in],
                "x has %" PRId64 " channels, but the weight, as %s, takes %" PRId64,
                stc_type_columns(x), out_in ? "(out, in)" : "(in, out)", weight.shape[out_in]);
    STC_TRY(stc_require_vector(call, 2, weight.shape[!out_in], "bias"));
    call->outputs[0].type.shape[x.axes - 1] = weight.shape[!out_in];
    STC_REQUIRE(!stc_call_has(call, 3) ||
                    stc_type_equal(call->inputs[3].type, call->outputs[0].type),
                "the residual must have the result's type, %s",
                stc_type_describe(call->outputs[0].type).text);
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_value dy = backward->output_gradients[0];
    stc_value x = backward->inputs[0];
    bool out_in = is_out_in(backward->attributes);
    stc_value *gradients = backward->input_gradients;
    if (backward->wanted[0])
        gradients[0] =
            (out_in ? stc_matmul : stc_linear)(graph, dy, backward->inputs[1], STC_ABSENT);
    if (backward->wanted[1])
        gradients[1] =
            STC_APPLY(graph, &stc_op_linear_gradient, NULL, out_in ? dy : x, out_in ? x : dy);
    if (backward->wanted[2])
        gradients[2] = stc_sum_rows(graph, dy, stc_value_type(graph, backward->inputs[2]));
    if (backward->wanted[3])
        gradients[3] = dy;
}

// For all three ops: every element of the first input meets every column of the output.
static double cost(const stc_call *call) {
    return 2 * (double)stc_type_elements(call->inputs[0].type) *
           (double)stc_type_columns(call->outputs[0].type);
}

static stc_status multiply(const stc_call *call) {
    const stc_tensor *x = &call->inputs[0];
    const stc_tensor *weight = &call->inputs[1];
    int64_t in = stc_type_columns(x->type);
    int64_t out = stc_type_columns(call->outputs[0].type);
    bool out_in = is_out_in(call->attributes);
    for (int64_t row = 0, rows = stc_type_rows(x->type); row < rows; row++) {
        for (int64_t o = 0; o < out; o++) {
            double sum = stc_call_has(call, 2) ? stc_tensor_get(&call->inputs[2], o) : 0;
            sum += stc_call_has(call, 3) ? stc_tensor_get(&call->inputs[3], row * out + o) : 0;
            for (int64_t i = 0; i < in; i++)
                sum += stc_tensor_get(x, row * in + i) *
                       stc_tensor_get(weight, out_in ? o * in + i : i * out + o);
            stc_tensor_set(&call->outputs[0], row * out + o, sum);
        }
    }
    return STC_OK;
}

static stc_status infer_gradient(stc_call *call) {
    stc_type a = call->inputs[0].type;
    call->outputs[0].type =
        STC_TYPE(a.dtype, stc_type_columns(a), stc_type_columns(call->inputs[1].type));
    return STC_OK;
}

static stc_status multiply_gradient(const stc_call *call) {
    const stc_tensor *a = &call->inputs[0];
    const stc_tensor *b = &call->inputs[1];
    int64_t rows = stc_type_rows(a->type);
    int64_t m = stc_type_columns(a->type);
    int64_t n = stc_type_columns(b->type);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            double sum = 0;
            for (int64_t row = 0; row < rows; row++)
                sum += stc_tensor_get(a, row * m + i) * stc_tensor_get(b, row * n + j);
            stc_tensor_set(&call->outputs[0], i * n + j, sum);
        }
    }
    return STC_OK;
}

const stc_op stc_op_linear = {
    .name = "linear",
    .attributes_size = sizeof(stc_weight_layout),
    .compared_size = sizeof(stc_weight_layout),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = multiply,
    .optional = 1U << 2,
};

// It is no fusion of stc_op_add, which would have to round twice as the two ops do.
const stc_op stc_op_linear_add = {
    .name = "linear_add",
    .attributes_size = sizeof(stc_weight_layout),
    .compared_size = sizeof(stc_weight_layout),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = multiply,
    .optional = 1U << 2,
};

const stc_op stc_op_linear_gradient = {
    .name = "linear_gradient",
    .infer = infer_gradient,
    .cost = cost,
    .kernel = multiply_gradient,
};

static stc_value product(stc_graph *graph, const stc_op *op, stc_weight_layout layout, stc_value x,
                         stc_value weight, stc_value bias, stc_value residual) {
    if (graph->add_lora)
        residual = graph->add_lora(graph, x, weight, layout == STC_IN_OUT, residual);
    if (op == &stc_op_linear && !residual.id)
        return STC_APPLY(graph, op, &layout, x, weight, bias);
    return STC_APPLY(graph, &stc_op_linear_add, &layout, x, weight, bias, residual);
}

stc_value stc_linear(stc_graph *graph, stc_value x, stc_value weight, stc_value bias) {
    STC_NAME_OP(graph, "linear", x, weight, bias);
    return product(graph, &stc_op_linear, STC_OUT_IN, x, weight, bias, STC_ABSENT);
}

stc_value stc_matmul(stc_graph *graph, stc_value x, stc_value weight, stc_value bias) {
    STC_NAME_OP(graph, "matmul", x, weight, bias);
    return product(graph, &stc_op_linear, STC_IN_OUT, x, weight, bias, STC_ABSENT);
}

stc_value stc_linear_add(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                         stc_value residual) {
    STC_NAME_OP(graph, "linear_add", x, weight, bias, residual);
    return product(graph, &stc_op_linear_add, STC_OUT_IN, x, weight, bias, residual);
}

stc_value stc_matmul_add(stc_graph *graph, stc_value x, stc_value weight, stc_value bias,
                         stc_value residual) {
    STC_NAME_OP(graph, "matmul_add", x, weight, bias, residual);
    return product(graph, &stc_op_linear_add, STC_IN_OUT, x, weight, bias, residual);
}
