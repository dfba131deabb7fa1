// Cross-entropy saves one number a row, and its gradient may overwrite the logits, so a head needs
// one buffer of their size.
#include "ops/ops.h"

#include "graph/caller.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <math.h>

static int64_t classes_of(const stc_call *call) {
    return *(const int64_t *)call->attributes;
}

static stc_status infer(stc_call *call) {
    stc_type logits = call->inputs[0].type;
    stc_type targets = call->inputs[1].type;
    STC_TRY(stc_require_real(call, 1));
    STC_TRY(stc_require_indices(call, 1));
    STC_REQUIRE(logits.axes >= 1 && stc_type_columns(logits) >= 1 &&
                    stc_type_columns(logits) <= INT32_MAX,
                "the logits need a last axis of classes");
    STC_REQUIRE(classes_of(call) >= 1 && classes_of(call) <= stc_type_columns(logits),
                "there are %" PRId64 " classes, but rows of %" PRId64 " logits", classes_of(call),
                stc_type_columns(logits));
    stc_type rows = logits;
    rows.axes--;
    targets.dtype = rows.dtype = stc_dtype_widened(logits.dtype);
    STC_REQUIRE(stc_type_equal(targets, rows),
                "the targets must have the logits' shape, less its last axis");
    call->output_count = 2;
    call->outputs[0].type = STC_SCALAR(rows.dtype);
    call->outputs[1].type = rows;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &stc_op_cross_entropy_gradient, backward->attributes, backward->inputs[0],
                  backward->inputs[1], backward->outputs[1], backward->output_gradients[0]);
}

stc_status stc_cross_entropy_finish(const stc_call *call) {
    const stc_tensor *logits = &call->inputs[0];
    int64_t classes = classes_of(call), columns = stc_type_columns(logits->type);
    double sum = 0;
    for (int64_t row = 0, rows = stc_type_rows(logits->type); row < rows; row++) {
        if (stc_tensor_get(&call->inputs[1], row) == STC_IGNORE)
            continue;
        int64_t target = 0;
        STC_TRY(stc_read_index(&call->inputs[1], row, classes, &target));
        sum +=
            stc_tensor_get(&call->outputs[1], row) - stc_tensor_get(logits, row * columns + target);
    }
    stc_tensor_set(&call->outputs[0], 0, sum);
    return STC_OK;
}

static stc_status cross_entropy(const stc_call *call) {
    const stc_tensor *logits = &call->inputs[0];
    int64_t classes = classes_of(call), columns = stc_type_columns(logits->type);
    for (int64_t row = 0, rows = stc_type_rows(logits->type); row < rows; row++) {
        double largest = -INFINITY;
        double total = 0;
        for (int64_t c = 0; c < classes; c++)
            largest = fmax(largest, stc_tensor_get(logits, row * columns + c));
        for (int64_t c = 0; c < classes; c++)
            total += exp(stc_tensor_get(logits, row * columns + c) - largest);
        stc_tensor_set(&call->outputs[1], row, largest + log(total));
    }
    return stc_cross_entropy_finish(call);
}

static stc_status gradient(const stc_call *call) {
    const stc_tensor *logits = &call->inputs[0];
    int64_t classes = classes_of(call), columns = stc_type_columns(logits->type);
    double dsum = stc_tensor_get(&call->inputs[3], 0);
    for (int64_t row = 0, rows = stc_type_rows(logits->type); row < rows; row++) {
        int64_t target = (int64_t)stc_tensor_get(&call->inputs[1], row);
        double log_sum_exp = stc_tensor_get(&call->inputs[2], row);
        for (int64_t c = 0; c < columns; c++) {
            double p = exp(stc_tensor_get(logits, row * columns + c) - log_sum_exp);
            stc_tensor_set(&call->outputs[0], row * columns + c,
                           target == STC_IGNORE || c >= classes ? 0 : dsum * (p - (c == target)));
        }
    }
    return STC_OK;
}

const stc_op stc_op_cross_entropy = {
    .name = "cross_entropy",
    .attributes_size = sizeof(int64_t),
    .compared_size = sizeof(int64_t),
    .infer = infer,
    .gradient = differentiate,
    .kernel = cross_entropy,
};

const stc_op stc_op_cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    .attributes_size = sizeof(int64_t),
    .kernel = gradient,
    .overwrites = 1U << 0,
};

stc_value stc_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets) {
    STC_NAME_OP(graph, "cross_entropy", logits, targets);
    return stc_padded_cross_entropy(graph, logits, targets,
                                    stc_type_columns(stc_value_type(graph, logits)));
}

stc_value stc_padded_cross_entropy(stc_graph *graph, stc_value logits, stc_value targets,
                                   int64_t classes) {
    STC_NAME_OP(graph, "padded_cross_entropy", logits, targets);
    return STC_APPLY(graph, &stc_op_cross_entropy, &classes, logits, targets);
}
