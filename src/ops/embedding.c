#include "graph/rank_context.h"
#include "ops/faults.h"
#include "ops/ops.h"

#include "graph/caller.h"
#include "ops/rules.h"
#include "ops/storage/decode.h"
#include "ops/totals.h"

#include <inttypes.h>

stc_status stc_read_index(const stc_tensor *indices, int64_t position, int64_t limit,
                          int64_t *out_index) {
    *out_index = indices->type.dtype == STC_I32 ? ((const int32_t *)indices->data)[position]
                                                : ((const int64_t *)indices->data)[position];
    if (*out_index < 0 || *out_index >= limit)
        return stc_fail_index(position, *out_index, limit);
    return STC_OK;
}

stc_status stc_embedding_row(const stc_call *call, bool gradient, int64_t position,
                             int64_t *out_row) {
    const stc_embedding_attributes *attributes = call->attributes;
    int64_t rows = attributes->table.shape[0], whole = attributes->vocabulary, index = 0;
    STC_TRY(stc_read_index(&call->inputs[1], position, whole ? whole : rows, &index));
    int64_t row = index - (whole ? stc_coordinate_of(call, STC_AXIS_TP) * rows : 0);
    *out_row = row < 0 || row >= rows || (gradient && index == attributes->padding) ? -1 : row;
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    stc_type table = call->inputs[0].type;
    stc_type y = call->inputs[1].type;
    STC_TRY(stc_require_real(call, 1));
    STC_TRY(stc_require_indices(call, 1));
    STC_REQUIRE(table.axes == 2, "the table must be a matrix");
    STC_REQUIRE(y.axes < STC_MAX_AXES, "the indices have too many axes");
    y.dtype = table.dtype;
    y.shape[y.axes++] = table.shape[1];
    call->outputs[0].type = y;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] =
        STC_APPLY(graph, &stc_op_embedding_gradient, backward->attributes,
                  backward->output_gradients[0], backward->inputs[1]);
}

// For both ops: only the rows that are named get touched, and each is a trip to memory.
static double cost(const stc_call *call) {
    return 64 * (double)stc_type_elements(call->inputs[1].type) *
           (double)stc_type_columns(call->outputs[0].type);
}

static stc_status look_up(const stc_call *call) {
    const stc_tensor *table = &call->inputs[0];
    int64_t width = table->type.shape[1];
    for (int64_t p = 0, count = stc_type_elements(call->inputs[1].type); p < count; p++) {
        int64_t row = 0;
        STC_TRY(stc_embedding_row(call, false, p, &row));
        for (int64_t c = 0; c < width; c++)
            stc_tensor_set(&call->outputs[0], p * width + c,
                           row < 0 ? 0 : stc_tensor_get(table, row * width + c));
    }
    return STC_OK;
}

static stc_status infer_gradient(stc_call *call) {
    call->outputs[0].type = ((const stc_embedding_attributes *)call->attributes)->table;
    return STC_OK;
}

static stc_status add_rows(const stc_call *call) {
    const stc_tensor *dtable = &call->outputs[0];
    int64_t width = dtable->type.shape[1];
    for (int64_t p = 0, count = stc_type_elements(call->inputs[1].type); p < count; p++) {
        int64_t row = 0;
        STC_TRY(stc_embedding_row(call, true, p, &row));
        for (int64_t c = 0; row >= 0 && c < width; c++)
            stc_tensor_set(dtable, row * width + c,
                           stc_tensor_get(dtable, row * width + c) +
                               stc_tensor_get(&call->inputs[0], p * width + c));
    }
    return STC_OK;
}

static stc_status scatter(const stc_call *call) {
    return stc_total_outputs(call, add_rows);
}

const stc_op stc_op_embedding = {
    .name = "embedding",
    .attributes_size = sizeof(stc_embedding_attributes),
    .compared_size = sizeof(int64_t),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = look_up,
};

const stc_op stc_op_embedding_gradient = {
    .name = "embedding_gradient",
    .attributes_size = sizeof(stc_embedding_attributes),
    .infer = infer_gradient,
    .cost = cost,
    .kernel = scatter,
};

stc_value stc_padded_embedding(stc_graph *graph, stc_value table, stc_value indices,
                               int64_t padding) {
    STC_NAME_OP(graph, "padded_embedding", table, indices);
    stc_value stored = stc_undecoded(graph, table); // so that only these rows are decoded
    if (!stc_dtype_is_real(stc_value_type(graph, stored).dtype))
        stored = table;
    stc_embedding_attributes attributes = {.padding = padding,
                                           .table = stc_value_type(graph, stored)};
    stc_value rows = STC_APPLY(graph, &stc_op_embedding, &attributes, stored, indices);
    return stc_cast(graph, rows, stc_value_type(graph, table).dtype);
}

stc_value stc_embedding(stc_graph *graph, stc_value table, stc_value indices) {
    STC_NAME_OP(graph, "embedding", table, indices);
    return stc_padded_embedding(graph, table, indices, -1);
}

static stc_status infer_range(stc_call *call) {
    int64_t count = *(const int64_t *)call->attributes;
    STC_REQUIRE(count >= 0 && count <= INT32_MAX, "%" PRId64 " is not a count that i32 can hold",
                count);
    call->outputs[0].type = STC_TYPE(STC_I32, count);
    return STC_OK;
}

static stc_status count_up(const stc_call *call) {
    int32_t *y = call->outputs[0].data;
    for (int32_t i = 0; i < call->outputs[0].type.shape[0]; i++)
        y[i] = i;
    return STC_OK;
}

const stc_op stc_op_range = {
    .name = "range",
    .attributes_size = sizeof(int64_t),
    .infer = infer_range,
    .kernel = count_up,
};

stc_value stc_range(stc_graph *graph, int64_t count) {
    return stc_apply(graph, &stc_op_range, &count, NULL, 0, NULL);
}
