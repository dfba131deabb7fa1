#include "ops/loss/cross_entropy_each.h"

#include "graph/caller.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"
#include "ops/rules.h"

#include <math.h>

static double smoothing_of(const stc_call *call) {
    return *(const double *)call->attributes;
}

static bool has_soft_targets(const stc_call *call) {
    return stc_dtype_is_real(call->inputs[1].type.dtype);
}

static stc_status infer(stc_call *call) {
    stc_type logits = call->inputs[0].type, targets = call->inputs[1].type, losses = logits;
    STC_TRY(stc_require_real(call, 1));
    STC_REQUIRE(logits.axes >= 1 && stc_type_columns(logits) >= 1 &&
                    stc_type_columns(logits) <= INT32_MAX,
                "the logits need a last axis of classes");
    STC_REQUIRE(smoothing_of(call) >= 0 && smoothing_of(call) <= 1,
                "the smoothing is %g; it must be from 0 to 1", smoothing_of(call));
    losses.shape[--losses.axes] = 0;
    losses.dtype = stc_dtype_widened(logits.dtype);
    if (has_soft_targets(call)) {
        STC_REQUIRE(targets.dtype == logits.dtype || targets.dtype == losses.dtype,
                    "real targets must have the logits' dtype, or be f32 for 16-bit logits");
        targets.dtype = logits.dtype;
        STC_REQUIRE(stc_type_equal(targets, logits),
                    "real targets are probabilities, and must have the logits' shape");
    } else {
        STC_TRY(stc_require_indices(call, 1));
        targets.dtype = losses.dtype;
        STC_REQUIRE(stc_type_equal(targets, losses),
                    "integer targets must have the logits' shape, less its last axis");
    }
    call->output_count = 2;
    call->outputs[0].type = losses;
    call->outputs[1].type = STC_TYPE(losses.dtype, stc_type_rows(logits), STC_ROW_STATISTICS);
    return STC_OK;
}

// -(1 - s) * dloss * log p. Few models need it, so it is made of other ops.
static stc_value gradient_of_targets(stc_graph *graph, const stc_backward *backward) {
    stc_value dlosses = backward->output_gradients[0];
    stc_value logits = stc_cast(graph, backward->inputs[0], stc_value_type(graph, dlosses).dtype);
    stc_type type = stc_value_type(graph, logits);
    stc_value factors = STC_APPLY(
        graph, &stc_op_sum_over_gradient, (&(stc_reduced_attributes){type.axes - 1, type}),
        stc_scale(graph, dlosses, *(const double *)backward->attributes - 1));
    return stc_cast(graph, stc_multiply(graph, stc_log_softmax(graph, logits, -1), factors),
                    stc_value_type(graph, backward->inputs[1]).dtype);
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (backward->wanted[1])
        backward->input_gradients[1] = gradient_of_targets(graph, backward);
    if (backward->wanted[0])
        backward->input_gradients[0] = STC_APPLY(
            graph, &stc_op_cross_entropy_each_gradient, backward->attributes, backward->inputs[0],
            backward->inputs[1], backward->outputs[1], backward->output_gradients[0]);
}

static bool is_ignored(const stc_call *call, int64_t row) {
    return !has_soft_targets(call) && stc_tensor_get(&call->inputs[1], row) == STC_IGNORE;
}

stc_status stc_check_class_targets(const stc_call *call) {
    stc_type logits = call->inputs[0].type;
    int64_t rows = has_soft_targets(call) ? 0 : stc_type_rows(logits), target = 0;
    for (int64_t row = 0, classes = stc_type_columns(logits); row < rows; row++)
        if (!is_ignored(call, row))
            STC_TRY(stc_read_index(&call->inputs[1], row, classes, &target));
    return STC_OK;
}

static double weight_of(const stc_call *call, int64_t row, int64_t classes, int64_t c) {
    const stc_tensor *targets = &call->inputs[1];
    double target = has_soft_targets(call) ? stc_tensor_get(targets, row * classes + c)
                                           : stc_tensor_get(targets, row) == (double)c;
    return (1 - smoothing_of(call)) * target + smoothing_of(call) / (double)classes;
}

static double loss_of_row(const stc_call *call, int64_t row, double *out_statistics) {
    const stc_tensor *logits = &call->inputs[0];
    int64_t classes = stc_type_columns(logits->type);
    double largest = -INFINITY, total = 0, mass = 0, loss = 0;
    for (int64_t c = 0; c < classes; c++)
        largest = fmax(largest, stc_tensor_get(logits, row * classes + c));
    for (int64_t c = 0; c < classes; c++)
        total += exp(stc_tensor_get(logits, row * classes + c) - largest);
    for (int64_t c = 0; c < classes; c++) {
        double weight = weight_of(call, row, classes, c);
        mass += weight;
        if (weight != 0 || has_soft_targets(call)) // a logit of -inf may mask any other class
            loss += weight * (largest - stc_tensor_get(logits, row * classes + c) + log(total));
    }
    out_statistics[0] = largest;
    out_statistics[1] = log(total);
    out_statistics[2] = has_soft_targets(call) ? mass : 1;
    return loss;
}

static stc_status losses(const stc_call *call) {
    STC_TRY(stc_check_class_targets(call));
    for (int64_t row = 0, rows = stc_type_rows(call->inputs[0].type); row < rows; row++) {
        double statistics[STC_ROW_STATISTICS] = {0};
        stc_tensor_set(&call->outputs[0], row,
                       is_ignored(call, row) ? 0 : loss_of_row(call, row, statistics));
        for (int i = 0; i < STC_ROW_STATISTICS; i++)
            stc_tensor_set(&call->outputs[1], row * STC_ROW_STATISTICS + i, statistics[i]);
    }
    return STC_OK;
}

static stc_status gradient(const stc_call *call) {
    const stc_tensor *logits = &call->inputs[0];
    int64_t classes = stc_type_columns(logits->type);
    for (int64_t row = 0, rows = stc_type_rows(logits->type); row < rows; row++) {
        double largest = stc_tensor_get(&call->inputs[2], row * STC_ROW_STATISTICS);
        double log_total = stc_tensor_get(&call->inputs[2], row * STC_ROW_STATISTICS + 1);
        double mass = stc_tensor_get(&call->inputs[2], row * STC_ROW_STATISTICS + 2);
        double dloss = stc_tensor_get(&call->inputs[3], row);
        for (int64_t c = 0; c < classes; c++) {
            double p = exp(stc_tensor_get(logits, row * classes + c) - largest - log_total);
            double slope = mass * p - weight_of(call, row, classes, c);
            stc_tensor_set(&call->outputs[0], row * classes + c,
                           is_ignored(call, row) ? 0 : dloss * slope);
        }
    }
    return STC_OK;
}

const stc_op stc_op_cross_entropy_each = {
    .name = "cross_entropy_each",
    .attributes_size = sizeof(double),
    .compared_size = sizeof(double),
    .infer = infer,
    .gradient = differentiate,
    .kernel = losses,
};

const stc_op stc_op_cross_entropy_each_gradient = {
    .name = "cross_entropy_each_gradient",
    .attributes_size = sizeof(double),
    .kernel = gradient,
    .overwrites = 1U << 0,
};

static bool widens_to_f32(const stc_graph *graph, stc_value value) {
    return stc_graph_has(graph, value) &&
           stc_dtype_widened(stc_value_type(graph, value).dtype) == STC_F32;
}

// Rounded targets would teach other numbers than the user's.
stc_value stc_cross_entropy_each(stc_graph *graph, stc_value logits, stc_value targets,
                                 double smoothing) {
    STC_NAME_OP(graph, "cross_entropy_each", logits, targets);
    if (widens_to_f32(graph, logits) && widens_to_f32(graph, targets)) {
        stc_value unrounded = graph->unround ? graph->unround(graph, targets) : STC_ABSENT;
        targets = unrounded.id ? unrounded : targets;
        if (stc_value_type(graph, logits).dtype == STC_F32)
            targets = stc_cast(graph, targets, STC_F32);
    }
    return STC_APPLY(graph, &stc_op_cross_entropy_each, &smoothing, logits, targets);
}
