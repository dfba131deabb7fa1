#include "ops/ops.h"

#include "graph/caller.h"
#include "ops/rules.h"

#include <math.h>

typedef struct tangent {
    double value;
    double slope;
} tangent;

static tangent evaluate(stc_activation function, double x) {
    switch (function) {
    case STC_RELU:
        return x <= 0 ? (tangent){0, 0} : (tangent){x, 1};
    case STC_GELU: {
        double below = 0.5 * erfc(-x * M_SQRT1_2);
        return (tangent){x * below, below + x * exp(-0.5 * x * x) / sqrt(2 * M_PI)};
    }
    case STC_GELU_TANH: {
        const double outer = sqrt(2 / M_PI);
        const double cubic = 0.044715;
        double t = tanh(outer * (x + cubic * x * x * x));
        double inner_slope = outer * (1 + 3 * cubic * x * x);
        return (tangent){0.5 * x * (1 + t), 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * inner_slope};
    }
    case STC_SILU: {
        double s = 1 / (1 + exp(-x));
        return (tangent){x * s, s + x * s * (1 - s)};
    }
    case STC_SIGMOID: {
        double s = 1 / (1 + exp(-x));
        return (tangent){s, s * (1 - s)};
    }
    case STC_TANH:
        break;
    }
    double t = tanh(x);
    return (tangent){t, 1 - t * t};
}

static stc_status infer(stc_call *call) {
    return stc_require_real(call, 1);
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &stc_op_activation_gradient, backward->attributes,
                  backward->output_gradients[0], backward->inputs[0]);
}

static stc_status activate(const stc_call *call) {
    stc_activation function = *(const stc_activation *)call->attributes;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++)
        stc_tensor_set(&call->outputs[0], i,
                       evaluate(function, stc_tensor_get(&call->inputs[0], i)).value);
    return STC_OK;
}

static stc_status activate_gradient(const stc_call *call) {
    stc_activation function = *(const stc_activation *)call->attributes;
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double slope = evaluate(function, stc_tensor_get(&call->inputs[1], i)).slope;
        stc_tensor_set(&call->outputs[0], i, stc_tensor_get(&call->inputs[0], i) * slope);
    }
    return STC_OK;
}

const stc_op stc_op_activation = {
    .name = "activation",
    .attributes_size = sizeof(stc_activation),
    .compared_size = sizeof(stc_activation),
    .infer = infer,
    .gradient = differentiate,
    .kernel = activate,
    .overwrites = 1U << 0,
};

const stc_op stc_op_activation_gradient = {
    .name = "activation_gradient",
    .attributes_size = sizeof(stc_activation),
    .kernel = activate_gradient,
    .overwrites = 1U << 0,
};

static stc_status infer_swiglu(stc_call *call) {
    STC_TRY(stc_require_real(call, 2));
    STC_REQUIRE(stc_type_equal(call->inputs[0].type, call->inputs[1].type),
                "gate and up must have one shape");
    return STC_OK;
}

static void differentiate_swiglu(stc_graph *graph, stc_backward *backward) {
    stc_value inputs[] = {backward->output_gradients[0], backward->inputs[0], backward->inputs[1]};
    stc_apply(graph, &stc_op_swiglu_gradient, NULL, inputs, STC_COUNT(inputs),
              backward->input_gradients);
}

static stc_status swiglu(const stc_call *call) {
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        tangent gate = evaluate(STC_SILU, stc_tensor_get(&call->inputs[0], i));
        stc_tensor_set(&call->outputs[0], i, gate.value * stc_tensor_get(&call->inputs[1], i));
    }
    return STC_OK;
}

static stc_status infer_swiglu_gradient(stc_call *call) {
    call->outputs[call->output_count++].type = call->inputs[0].type;
    return STC_OK;
}

static stc_status swiglu_gradient(const stc_call *call) {
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double dy = stc_tensor_get(&call->inputs[0], i);
        tangent gate = evaluate(STC_SILU, stc_tensor_get(&call->inputs[1], i));
        stc_tensor_set(&call->outputs[0], i, dy * stc_tensor_get(&call->inputs[2], i) * gate.slope);
        stc_tensor_set(&call->outputs[1], i, dy * gate.value);
    }
    return STC_OK;
}

const stc_op stc_op_swiglu = {
    .name = "swiglu",
    .infer = infer_swiglu,
    .gradient = differentiate_swiglu,
    .kernel = swiglu,
    .overwrites = 1U << 0 | 1U << 1,
};

const stc_op stc_op_swiglu_gradient = {
    .name = "swiglu_gradient",
    .infer = infer_swiglu_gradient,
    .kernel = swiglu_gradient,
    .overwrites = 1U << 0,
};

stc_value stc_swiglu(stc_graph *graph, stc_value gate, stc_value up) {
    return STC_APPLY(graph, &stc_op_swiglu, NULL, gate, up);
}

static stc_value apply(stc_graph *graph, stc_activation function, stc_value x) {
    return STC_APPLY(graph, &stc_op_activation, &function, x);
}

stc_value stc_relu(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "relu", x);
    return apply(graph, STC_RELU, x);
}

stc_value stc_gelu(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "gelu", x);
    return apply(graph, STC_GELU, x);
}

stc_value stc_gelu_tanh(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "gelu_tanh", x);
    return apply(graph, STC_GELU_TANH, x);
}

stc_value stc_silu(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "silu", x);
    return apply(graph, STC_SILU, x);
}

stc_value stc_sigmoid(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "sigmoid", x);
    return apply(graph, STC_SIGMOID, x);
}

stc_value stc_tanh(stc_graph *graph, stc_value x) {
    STC_NAME_OP(graph, "tanh", x);
    return apply(graph, STC_TANH, x);
}
