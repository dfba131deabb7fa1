#include "ops/loss/pointwise_loss.h"

#include "graph/caller.h"
#include "graph/graph.h"
#include "ops/ops.h"
#include "ops/rules.h"

#include <math.h>

static double loss_of(stc_measure kind, double x, double target) {
    if (kind == STC_LOGISTIC) // log(1 + e^x) - x * target, in a form that cannot overflow
        return fmax(x, 0) + log1p(exp(-fabs(x))) - x * target;
    return kind == STC_SQUARED ? (x - target) * (x - target) : fabs(x - target);
}

static double slope_of(stc_measure kind, double x, double target) {
    if (kind == STC_LOGISTIC)
        return 1 / (1 + exp(-x)) - target;
    return kind == STC_SQUARED ? 2 * (x - target) : (x > target) - (x < target);
}

static stc_status infer(stc_call *call) {
    STC_TRY(stc_require_real(call, 1));
    STC_REQUIRE(stc_type_equal(call->inputs[0].type, call->inputs[1].type),
                "the targets must have the type of the values");
    call->outputs[0].type = STC_SCALAR(stc_dtype_widened(call->inputs[0].type.dtype));
    return STC_OK;
}

static stc_status sum_losses(const stc_call *call) {
    stc_measure kind = *(const stc_measure *)call->attributes;
    double sum = 0;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++)
        sum +=
            loss_of(kind, stc_tensor_get(&call->inputs[0], i), stc_tensor_get(&call->inputs[1], i));
    stc_tensor_set(&call->outputs[0], 0, sum);
    return STC_OK;
}

static stc_status scale_slopes(const stc_call *call) {
    stc_measure kind = *(const stc_measure *)call->attributes;
    double dsum = stc_tensor_get(&call->inputs[2], 0);
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double x = stc_tensor_get(&call->inputs[0], i);
        stc_tensor_set(&call->outputs[0], i,
                       dsum * slope_of(kind, x, stc_tensor_get(&call->inputs[1], i)));
    }
    return STC_OK;
}

const stc_op stc_op_loss_gradient = {
    .name = "loss_gradient",
    .attributes_size = sizeof(stc_measure),
    .kernel = scale_slopes,
    .overwrites = 1U << 0,
};

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (backward->wanted[0])
        backward->input_gradients[0] =
            STC_APPLY(graph, &stc_op_loss_gradient, backward->attributes, backward->inputs[0],
                      backward->inputs[1], backward->output_gradients[0]);
}

#define LOSS_OP(op_name)                                                                           \
    {                                                                                              \
        .name = (op_name), .attributes_size = sizeof(stc_measure), .infer = infer,                 \
        .gradient = differentiate, .kernel = sum_losses,                                           \
    }

const stc_op stc_op_squared_error = LOSS_OP("squared_error");
const stc_op stc_op_absolute_error = LOSS_OP("absolute_error");
const stc_op stc_op_binary_cross_entropy = LOSS_OP("binary_cross_entropy");

static bool widens_to_f32(stc_dtype dtype) {
    return stc_dtype_is_real(dtype) && stc_dtype_widened(dtype) == STC_F32;
}

// Rounded targets would teach other numbers than the user's, so x is widened to meet them.
static stc_value apply(stc_graph *graph, const stc_op *op, stc_measure kind, stc_value x,
                       stc_value targets) {
    if (stc_graph_has(graph, x) && stc_graph_has(graph, targets) &&
        widens_to_f32(stc_value_type(graph, x).dtype) &&
        widens_to_f32(stc_value_type(graph, targets).dtype)) {
        stc_value unrounded = graph->unround ? graph->unround(graph, targets) : STC_ABSENT;
        targets = unrounded.id ? unrounded : targets;
        if (stc_value_type(graph, targets).dtype == STC_F32)
            x = stc_cast(graph, x, STC_F32);
    }
    return STC_APPLY(graph, op, &kind, x, targets);
}

stc_value stc_squared_error(stc_graph *graph, stc_value x, stc_value targets) {
    STC_NAME_OP(graph, "squared_error", x, targets);
    return apply(graph, &stc_op_squared_error, STC_SQUARED, x, targets);
}

stc_value stc_absolute_error(stc_graph *graph, stc_value x, stc_value targets) {
    STC_NAME_OP(graph, "absolute_error", x, targets);
    return apply(graph, &stc_op_absolute_error, STC_ABSOLUTE, x, targets);
}

stc_value stc_binary_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets) {
    STC_NAME_OP(graph, "binary_cross_entropy", logits, targets);
    return apply(graph, &stc_op_binary_cross_entropy, STC_LOGISTIC, logits, targets);
}
