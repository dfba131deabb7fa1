// Losses that compare a value with its target element by element.
#include "ops/ops.h"

#include "ops/rules.h"

#include <math.h>

typedef enum measure { SQUARED, ABSOLUTE, LOGISTIC } measure;

static double loss_of(measure kind, double x, double target) {
    if (kind == LOGISTIC) // log(1 + e^x) - x * target, in a form that cannot overflow
        return fmax(x, 0) + log1p(exp(-fabs(x))) - x * target;
    return kind == SQUARED ? (x - target) * (x - target) : fabs(x - target);
}

static double slope_of(measure kind, double x, double target) {
    if (kind == LOGISTIC)
        return 1 / (1 + exp(-x)) - target;
    return kind == SQUARED ? 2 * (x - target) : (x > target) - (x < target);
}

static stc_status infer(stc_call *call) {
    STC_TRY(stc_require_real(call, 1));
    STC_REQUIRE(stc_type_equal(call->inputs[0].type, call->inputs[1].type),
                "the targets must have the type of the values");
    call->outputs[0].type = STC_SCALAR(stc_dtype_widened(call->inputs[0].type.dtype));
    return STC_OK;
}

static stc_status sum_losses(const stc_call *call) {
    measure kind = *(const measure *)call->attributes;
    double sum = 0;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++)
        sum +=
            loss_of(kind, stc_tensor_get(&call->inputs[0], i), stc_tensor_get(&call->inputs[1], i));
    stc_tensor_set(&call->outputs[0], 0, sum);
    return STC_OK;
}

static stc_status scale_slopes(const stc_call *call) {
    measure kind = *(const measure *)call->attributes;
    double dsum = stc_tensor_get(&call->inputs[2], 0);
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double x = stc_tensor_get(&call->inputs[0], i);
        stc_tensor_set(&call->outputs[0], i,
                       dsum * slope_of(kind, x, stc_tensor_get(&call->inputs[1], i)));
    }
    return STC_OK;
}

static const stc_op gradient_op = {
    .name = "loss_gradient",
    .attributes_size = sizeof(measure),
    .kernel = scale_slopes,
    .overwrites = 1U << 0,
};

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (backward->wanted[0])
        backward->input_gradients[0] =
            STC_APPLY(graph, &gradient_op, backward->attributes, backward->inputs[0],
                      backward->inputs[1], backward->output_gradients[0]);
}

#define LOSS_OP(op_name)                                                                           \
    {                                                                                              \
        .name = (op_name), .attributes_size = sizeof(measure), .infer = infer,                     \
        .gradient = differentiate, .kernel = sum_losses,                                           \
    }

static const stc_op loss_ops[] = {
    [SQUARED] = LOSS_OP("squared_error"),
    [ABSOLUTE] = LOSS_OP("absolute_error"),
    [LOGISTIC] = LOSS_OP("binary_cross_entropy"),
};

static stc_value apply(stc_graph *graph, measure kind, stc_value x, stc_value targets) {
    return STC_APPLY(graph, &loss_ops[kind], &kind, x, targets);
}

stc_value stc_squared_error(stc_graph *graph, stc_value x, stc_value targets) {
    return apply(graph, SQUARED, x, targets);
}

stc_value stc_absolute_error(stc_graph *graph, stc_value x, stc_value targets) {
    return apply(graph, ABSOLUTE, x, targets);
}

stc_value stc_binary_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets) {
    return apply(graph, LOGISTIC, logits, targets);
}
