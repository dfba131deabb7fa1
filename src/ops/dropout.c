// Dropout saves no mask: its backward draws the same numbers from the same keys.
#include "ops/ops.h"

#include "base/random.h"
#include "graph/caller.h"
#include "graph/keys.h"
#include "ops/rules.h"

#include <inttypes.h>

static stc_status infer(stc_call *call) {
    stc_type x = call->inputs[0].type;
    int64_t rows = call->inputs[1].type.shape[0]; // 1 where each token has a key
    STC_TRY(stc_require_real(call, 1));
    STC_TRY(stc_require_rate(*(const double *)call->attributes));
    STC_REQUIRE(rows == 1 || (x.axes >= 1 && x.shape[0] % rows == 0),
                "the first axis of x must run over the batch's %" PRId64 " rows", rows);
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_dropout, backward->attributes,
                                             backward->output_gradients[0], backward->inputs[1]);
}

static stc_status drop(const stc_call *call) {
    double rate = *(const double *)call->attributes;
    const uint64_t *keys = call->inputs[1].data;
    int64_t count = stc_type_elements(call->inputs[0].type);
    int64_t columns = count / stc_type_elements(call->inputs[1].type);
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = stc_random_bits(keys[i / columns], (uint32_t)(i % columns));
        double kept = stc_tensor_get(&call->inputs[0], i) / (1 - rate);
        stc_tensor_set(&call->outputs[0], i, bits >= stc_dropout_threshold(rate) ? kept : 0);
    }
    return STC_OK;
}

const stc_op stc_op_dropout = {
    .name = "dropout",
    .attributes_size = sizeof(double),
    .compared_size = sizeof(double),
    .infer = infer,
    .gradient = differentiate,
    .kernel = drop,
    .overwrites = 1U << 0,
};

stc_value stc_dropout(stc_graph *graph, stc_value x, double rate) {
    STC_NAME_OP(graph, "dropout", x);
    if (rate == 0 || stc_graph_mode(graph) != STC_TRAIN)
        return x;
    stc_value keys = stc_dropout_keys(graph, x);
    return keys.id ? STC_APPLY(graph, &stc_op_dropout, &rate, x, keys) : x;
}
