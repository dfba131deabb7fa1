// Layer norm, and RMS norm as a layer norm that takes the mean to be 0.
#include "ops/ops.h"

#include "base/integer.h"
#include "graph/caller.h"
#include "graph/sum.h"
#include "ops/rules.h"

#include <math.h>

static stc_status infer(stc_call *call) {
    const stc_norm_attributes *attributes = call->attributes;
    stc_type x = call->inputs[0].type;
    STC_TRY(stc_require_real(call, 3));
    STC_REQUIRE(x.axes >= 1 && stc_type_columns(x) >= 1, "x needs a last axis that is not empty");
    STC_TRY(stc_require_vector(call, 1, stc_type_columns(x), "gain"));
    STC_TRY(stc_require_vector(call, 2, stc_type_columns(x), "bias"));
    STC_REQUIRE(attributes->epsilon >= 0, "epsilon is %g; it must not be negative",
                attributes->epsilon);
    call->output_count = 2;
    call->outputs[1].type = STC_TYPE(stc_dtype_widened(x.dtype), stc_type_rows(x), 2);
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_norm_attributes attributes = *(const stc_norm_attributes *)backward->attributes;
    attributes.sums = backward->wanted[2] ? 2 : backward->wanted[1];
    stc_value gain = backward->inputs[1];
    stc_value inputs[] = {backward->output_gradients[0], backward->inputs[0], backward->outputs[1],
                          gain};
    stc_value *gradients = backward->input_gradients;
    stc_apply(graph, &stc_op_norm_gradient, &attributes, inputs, STC_COUNT(inputs), gradients);
    for (int i = 1; i <= attributes.sums; i++)
        gradients[i] = stc_sum_rows(graph, gradients[i], stc_value_type(graph, gain));
}

// Element `column` of a row of x, less the mean and over the deviation.
static double normalized(const stc_tensor *x, const stc_tensor *statistics, int64_t row,
                         int64_t column) {
    double value = stc_tensor_get(x, row * stc_type_columns(x->type) + column);
    return (value - stc_tensor_get(statistics, 2 * row)) * stc_tensor_get(statistics, 2 * row + 1);
}

static stc_status normalize(const stc_call *call) {
    const stc_norm_attributes *attributes = call->attributes;
    const stc_tensor *x = &call->inputs[0];
    const stc_tensor *statistics = &call->outputs[1];
    int64_t columns = stc_type_columns(x->type);
    for (int64_t row = 0, rows = stc_type_rows(x->type); row < rows; row++) {
        double mean = 0;
        double variance = 0;
        for (int64_t c = 0; attributes->centered && c < columns; c++)
            mean += stc_tensor_get(x, row * columns + c) / (double)columns;
        for (int64_t c = 0; c < columns; c++)
            variance += pow(stc_tensor_get(x, row * columns + c) - mean, 2) / (double)columns;
        stc_tensor_set(statistics, 2 * row, mean);
        stc_tensor_set(statistics, 2 * row + 1, 1 / sqrt(variance + attributes->epsilon));
        for (int64_t c = 0; c < columns; c++) {
            double bias = stc_call_has(call, 2) ? stc_tensor_get(&call->inputs[2], c) : 0;
            double y = normalized(x, statistics, row, c) * stc_tensor_get(&call->inputs[1], c);
            stc_tensor_set(&call->outputs[0], row * columns + c, y + bias);
        }
    }
    return STC_OK;
}

// With n the normalized x and g = dy * gain:  dx = (g - mean(g) - n * mean(g * n)) / deviation.
static void input_gradient(const stc_call *call) {
    const stc_norm_attributes *attributes = call->attributes;
    const stc_tensor *dy = &call->inputs[0];
    const stc_tensor *x = &call->inputs[1];
    const stc_tensor *statistics = &call->inputs[2];
    const stc_tensor *gain = &call->inputs[3];
    int64_t columns = stc_type_columns(x->type);
    for (int64_t row = 0, rows = stc_type_rows(x->type); row < rows; row++) {
        double mean = 0;
        double along = 0;
        for (int64_t c = 0; c < columns; c++) {
            double g = stc_tensor_get(dy, row * columns + c) * stc_tensor_get(gain, c);
            mean += attributes->centered ? g / (double)columns : 0;
            along += g * normalized(x, statistics, row, c) / (double)columns;
        }
        for (int64_t c = 0; c < columns; c++) {
            double g = stc_tensor_get(dy, row * columns + c) * stc_tensor_get(gain, c);
            double across = g - mean - normalized(x, statistics, row, c) * along;
            stc_tensor_set(&call->outputs[0], row * columns + c,
                           across * stc_tensor_get(statistics, 2 * row + 1));
        }
    }
}

stc_chunks stc_norm_chunks_of(const stc_call *call) {
    const stc_norm_attributes *attributes = call->attributes;
    stc_type dy = call->inputs[0].type;
    int64_t sequences = dy.axes >= 3 ? stc_max(dy.shape[0], 1) : 1;
    return stc_cut_into_chunks(sequences, stc_type_rows(dy) / sequences,
                               attributes->sums ? STC_NORM_CHUNK_ROWS : 1);
}

static void sum_chunk(const stc_call *call, int64_t chunk) {
    const stc_tensor *dy = &call->inputs[0];
    int64_t columns = stc_type_columns(dy->type);
    stc_chunks chunks = stc_norm_chunks_of(call);
    int64_t first = stc_chunk_start(chunks, chunk), end = stc_chunk_start(chunks, chunk + 1);
    for (int64_t c = 0; c < columns; c++) {
        double sums[2] = {0};
        for (int64_t row = first; row < end; row++) {
            double term = stc_tensor_get(dy, row * columns + c);
            sums[0] += term * normalized(&call->inputs[1], &call->inputs[2], row, c);
            sums[1] += term;
        }
        for (int i = 0; i < STC_COUNT(sums) && i + 1 < call->output_count; i++)
            stc_tensor_set(&call->outputs[i + 1], chunk * columns + c, sums[i]);
    }
}

static stc_status infer_gradient(stc_call *call) {
    const stc_norm_attributes *attributes = call->attributes;
    stc_type dy = call->inputs[0].type;
    int64_t chunks = stc_norm_chunks_of(call).count;
    while (call->output_count <= attributes->sums)
        call->outputs[call->output_count++].type =
            STC_TYPE(stc_dtype_widened(dy.dtype), chunks, stc_type_columns(dy));
    return STC_OK;
}

// The sums come first, since dx may lie over dy.
static stc_status gradient(const stc_call *call) {
    int64_t chunks = call->output_count > 1 ? call->outputs[1].type.shape[0] : 0;
    for (int64_t chunk = 0; chunk < chunks; chunk++)
        sum_chunk(call, chunk);
    input_gradient(call);
    return STC_OK;
}

const stc_op stc_op_norm = {
    .name = "norm",
    .attributes_size = sizeof(stc_norm_attributes),
    .compared_size = offsetof(stc_norm_attributes, centered) + sizeof(bool),
    .infer = infer,
    .gradient = differentiate,
    .kernel = normalize,
    .optional = 1U << 2,
};

const stc_op stc_op_norm_gradient = {
    .name = "norm_gradient",
    .attributes_size = sizeof(stc_norm_attributes),
    .infer = infer_gradient,
    .kernel = gradient,
    .overwrites = 1U << 0,
};

stc_value stc_layer_norm(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                         double epsilon) {
    STC_NAME_OP(graph, "layer_norm", x, gain, bias);
    stc_norm_attributes attributes = {.centered = true, .epsilon = epsilon};
    return STC_APPLY(graph, &stc_op_norm, &attributes, x, gain, bias);
}

stc_value stc_rms_norm(stc_graph *graph, stc_value x, stc_value gain, double epsilon) {
    STC_NAME_OP(graph, "rms_norm", x, gain);
    stc_norm_attributes attributes = {.centered = false, .epsilon = epsilon};
    return STC_APPLY(graph, &stc_op_norm, &attributes, x, gain, STC_ABSENT);
}
