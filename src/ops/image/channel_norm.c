#include "ops/image/channel_norm.h"

#include <stagecoach/ops.h>

#include "graph/caller.h"
#include "graph/sum.h"
#include "ops/rules.h"

#include <math.h>

static stc_type sums_over(stc_type x) {
    return STC_TYPE(stc_dtype_widened(x.dtype), stc_type_columns(x));
}

static stc_status require_samples(const stc_call *call) {
    STC_TRY(stc_require_real(call, 1));
    STC_REQUIRE(call->inputs[0].type.axes >= 2, "x needs an axis before its channels");
    return STC_OK;
}

static stc_status infer_moments(stc_call *call) {
    STC_TRY(require_samples(call));
    STC_REQUIRE(stc_type_rows(call->inputs[0].type) > 0, "x has no samples");
    call->output_count = 2;
    call->outputs[0].type = call->outputs[1].type = sums_over(call->inputs[0].type);
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    const stc_channel_norm_attributes *attributes = call->attributes;
    const char *names[] = {"x", "mean", "variance", "gain", "bias"};
    stc_type x = call->inputs[0].type;
    STC_TRY(require_samples(call));
    for (int i = STC_CHANNEL_MEAN; i <= STC_CHANNEL_BIAS; i++) {
        STC_TRY(stc_require_vector(call, i, stc_type_columns(x), names[i]));
        STC_REQUIRE(i < STC_CHANNEL_GAIN || !stc_call_has(call, i) ||
                        call->inputs[i].type.dtype == x.dtype,
                    "the %s must have the dtype of x", names[i]);
    }
    STC_REQUIRE(attributes->epsilon >= 0, "epsilon is %g; it must not be negative",
                attributes->epsilon);
    return STC_OK;
}

static stc_status infer_gain_gradient(stc_call *call) {
    call->outputs[0].type = sums_over(call->inputs[0].type);
    return STC_OK;
}

// The gradient of x needs those of the gain and the bias before they are rounded.
static void differentiate(stc_graph *graph, stc_backward *backward) {
    const stc_channel_norm_attributes *attributes = backward->attributes;
    stc_value x = backward->inputs[STC_CHANNEL_X];
    stc_value mean = backward->inputs[STC_CHANNEL_MEAN];
    stc_value variance = backward->inputs[STC_CHANNEL_VARIANCE];
    stc_value dy = backward->output_gradients[0];
    stc_type type = stc_value_type(graph, x);
    stc_value dgain = STC_APPLY(graph, &stc_op_channel_gain_gradient, attributes, x, mean, variance,
                                STC_ABSENT, STC_ABSENT, dy);
    stc_value dbias = stc_sum_rows(graph, dy, sums_over(type));
    stc_value *gradients = backward->input_gradients;
    if (backward->wanted[STC_CHANNEL_GAIN])
        gradients[STC_CHANNEL_GAIN] = stc_cast(graph, dgain, type.dtype);
    if (backward->wanted[STC_CHANNEL_BIAS])
        gradients[STC_CHANNEL_BIAS] = stc_cast(graph, dbias, type.dtype);
    if (!attributes->own_moments)
        dgain = dbias = STC_ABSENT;
    if (backward->wanted[STC_CHANNEL_X])
        gradients[STC_CHANNEL_X] =
            STC_APPLY(graph, &stc_op_channel_input_gradient, attributes, x, mean, variance,
                      backward->inputs[STC_CHANNEL_GAIN], STC_ABSENT, dy, dgain, dbias);
}

// ---- Reference kernels ----

// An operand where it meets element i of x. An absent one is 0.
static double at(const stc_call *call, int operand, int64_t i) {
    bool whole = operand == STC_CHANNEL_X || operand == STC_CHANNEL_DY;
    int64_t index = whole ? i : i % stc_type_columns(call->inputs[0].type);
    return stc_call_has(call, operand) ? stc_tensor_get(&call->inputs[operand], index) : 0;
}

static double deviation(const stc_call *call, int64_t i) {
    const stc_channel_norm_attributes *attributes = call->attributes;
    return sqrt(at(call, STC_CHANNEL_VARIANCE, i) + attributes->epsilon);
}

static double normalized(const stc_call *call, int64_t i) {
    return (at(call, STC_CHANNEL_X, i) - at(call, STC_CHANNEL_MEAN, i)) / deviation(call, i);
}

static stc_status moments(const stc_call *call) {
    const stc_tensor *x = &call->inputs[0];
    int64_t rows = stc_type_rows(x->type);
    for (int64_t c = 0, channels = stc_type_columns(x->type); c < channels; c++) {
        double sum = 0;
        double squares = 0;
        for (int64_t row = 0; row < rows; row++)
            sum += stc_tensor_get(x, row * channels + c);
        for (int64_t row = 0; row < rows; row++)
            squares += pow(stc_tensor_get(x, row * channels + c) - sum / (double)rows, 2);
        stc_tensor_set(&call->outputs[0], c, sum / (double)rows);
        stc_tensor_set(&call->outputs[1], c, squares / (double)rows);
    }
    return STC_OK;
}

static stc_status normalize(const stc_call *call) {
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++)
        stc_tensor_set(&call->outputs[0], i,
                       normalized(call, i) * at(call, STC_CHANNEL_GAIN, i) +
                           at(call, STC_CHANNEL_BIAS, i));
    return STC_OK;
}

static stc_status gain_gradient(const stc_call *call) {
    int64_t count = stc_type_elements(call->inputs[0].type);
    for (int64_t c = 0, channels = stc_type_columns(call->inputs[0].type); c < channels; c++) {
        double sum = 0;
        for (int64_t i = c; i < count; i += channels)
            sum += at(call, STC_CHANNEL_DY, i) * normalized(call, i);
        stc_tensor_set(&call->outputs[0], c, sum);
    }
    return STC_OK;
}

// With n the normalized x:  dx = (dy - (dbias + n * dgain) / samples) * gain / deviation.
static stc_status input_gradient(const stc_call *call) {
    double samples = (double)stc_type_rows(call->inputs[0].type);
    for (int64_t i = 0, count = stc_type_elements(call->inputs[0].type); i < count; i++) {
        double shared =
            at(call, STC_CHANNEL_DBIAS, i) + normalized(call, i) * at(call, STC_CHANNEL_DGAIN, i);
        stc_tensor_set(&call->outputs[0], i,
                       (at(call, STC_CHANNEL_DY, i) - shared / samples) *
                           at(call, STC_CHANNEL_GAIN, i) / deviation(call, i));
    }
    return STC_OK;
}

const stc_op stc_op_channel_moments = {
    .name = "channel_moments",
    .infer = infer_moments,
    .kernel = moments,
};

const stc_op stc_op_channel_norm = {
    .name = "channel_norm",
    .attributes_size = sizeof(stc_channel_norm_attributes),
    .compared_size = sizeof(double),
    .infer = infer,
    .gradient = differentiate,
    .kernel = normalize,
    .optional = 1U << STC_CHANNEL_BIAS,
    .overwrites = 1U << STC_CHANNEL_X,
};

const stc_op stc_op_channel_gain_gradient = {
    .name = "channel_gain_gradient",
    .attributes_size = sizeof(stc_channel_norm_attributes),
    .infer = infer_gain_gradient,
    .kernel = gain_gradient,
    .optional = 1U << STC_CHANNEL_GAIN | 1U << STC_CHANNEL_BIAS,
};

const stc_op stc_op_channel_input_gradient = {
    .name = "channel_input_gradient",
    .attributes_size = sizeof(stc_channel_norm_attributes),
    .kernel = input_gradient,
    .optional = 1U << STC_CHANNEL_BIAS | 1U << STC_CHANNEL_DGAIN | 1U << STC_CHANNEL_DBIAS,
    .overwrites = 1U << STC_CHANNEL_X | 1U << STC_CHANNEL_DY,
};

stc_value stc_channel_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                           stc_moments *moments, double epsilon) {
    STC_NAME_OP(graph, "channel_norm", x, gain, bias);
    stc_value both[2] = {moments ? moments->mean : STC_ABSENT,
                         moments ? moments->variance : STC_ABSENT};
    stc_channel_norm_attributes attributes = {epsilon, !both[0].id && !both[1].id};
    if (attributes.own_moments) {
        stc_value samples = stc_detach(graph, x);
        stc_apply(graph, &stc_op_channel_moments, NULL, &samples, 1, both);
        if (moments)
            *moments = (stc_moments){both[0], both[1]};
    } else if (!both[0].id || !both[1].id) {
        return stc_graph_fail(graph, "it takes both a mean and a variance, or neither");
    }
    stc_dtype wide = stc_dtype_widened(stc_value_type(graph, x).dtype);
    stc_value mean = stc_cast(graph, both[0], wide);
    stc_value variance = stc_cast(graph, both[1], wide);
    return STC_APPLY(graph, &stc_op_channel_norm, &attributes, x, mean, variance, gain, bias);
}
