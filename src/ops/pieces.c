#include "ops/pieces.h"

#include "base/status.h"

#include <math.h>
#include <string.h>

const stc_tensor *stc_piece_of_rank(const stc_call *call, int64_t rank, int64_t *out_first) {
    const stc_reduce_attributes *attributes = call->attributes;
    if (!stc_call_has(call, 1)) {
        *out_first = rank * call->inputs[0].type.shape[1];
        return &call->inputs[0];
    }
    bool own = rank == attributes->rank;
    *out_first = own ? attributes->first
                     : (rank - (rank > attributes->rank)) * call->inputs[0].type.shape[1];
    return &call->inputs[own];
}

double stc_tree_sum(stc_dtype dtype, double (*term)(const void *context, int index),
                    const void *context, int first, int count) {
    int half = count / 2;
    double sum = half ? stc_tree_sum(dtype, term, context, first, half) +
                            stc_tree_sum(dtype, term, context, first + half, count - half)
                      : term(context, first);
    return dtype == STC_F64 ? sum : (double)(float)sum;
}

static stc_status infer_reduce(stc_call *call) {
    const stc_reduce_attributes *attributes = call->attributes;
    stc_type recv_buffer = call->inputs[0].type;
    STC_REQUIRE(attributes->reduction != STC_MEAN || stc_dtype_is_real(recv_buffer.dtype),
                "a mean needs a real dtype");
    call->outputs[0].type = STC_TYPE(recv_buffer.dtype, recv_buffer.shape[1]);
    return STC_OK;
}

typedef struct element {
    const stc_call *call;
    int64_t index;
} element;

static double element_of_rank(const void *context, int rank) {
    const element *e = context;
    int64_t first = 0;
    const stc_tensor *piece = stc_piece_of_rank(e->call, rank, &first);
    return stc_tensor_get(piece, first + e->index);
}

double stc_sum_of_ranks(const stc_call *call, int64_t index, int first, int count) {
    return stc_tree_sum(call->inputs[0].type.dtype, element_of_rank, &(element){call, index}, first,
                        count);
}

static void reduce_reals(const stc_call *call, stc_reduction reduction, int64_t ranks, int64_t i) {
    int tree = ((const stc_reduce_attributes *)call->attributes)->tree;
    int run = tree && reduction <= STC_MEAN ? tree : 1;
    double result = 0;
    for (int rank = 0; rank < ranks; rank += run) {
        double x = stc_sum_of_ranks(call, i, rank, run);
        if (rank > 0 && reduction <= STC_MEAN)
            result += x;
        else if (rank == 0 || isnan(x) || (reduction == STC_MINIMUM ? x < result : x > result))
            result = x;
    }
    stc_tensor_set(&call->outputs[0], i, reduction == STC_MEAN ? result / (double)ranks : result);
}

// A double cannot hold every i64. Sums wrap around.
static void reduce_integers(const stc_call *call, stc_reduction reduction, int64_t ranks,
                            int64_t i) {
    const stc_tensor *y = &call->outputs[0];
    int64_t result = 0;
    for (int64_t rank = 0, first = 0; rank < ranks; rank++) {
        const stc_tensor *piece = stc_piece_of_rank(call, rank, &first);
        int64_t x = y->type.dtype == STC_I64 ? ((const int64_t *)piece->data)[first + i]
                                             : (int64_t)stc_tensor_get(piece, first + i);
        if (reduction == STC_SUM)
            result = (int64_t)((uint64_t)result + (uint64_t)x);
        else if (rank == 0 || (reduction == STC_MINIMUM ? x < result : x > result))
            result = x;
    }
    if (y->type.dtype == STC_I64)
        ((int64_t *)y->data)[i] = result;
    else
        stc_tensor_set(y, i, y->type.dtype == STC_I32 ? (int32_t)result : (uint8_t)result);
}

static stc_status reduce(const stc_call *call) {
    const stc_type *recv_buffer = &call->inputs[0].type;
    for (int64_t i = 0; i < recv_buffer->shape[1]; i++)
        (stc_dtype_is_real(recv_buffer->dtype) ? reduce_reals : reduce_integers)(
            call, ((const stc_reduce_attributes *)call->attributes)->reduction,
            stc_piece_count(call), i);
    return STC_OK;
}

const stc_op stc_op_reduce_pieces = {
    .name = "reduce_pieces",
    .attributes_size = sizeof(stc_reduce_attributes),
    .infer = infer_reduce,
    .kernel = reduce,
    .optional = 1U << 1,
};

static stc_status swap(const stc_call *call) {
    const stc_swap_attributes *counts = call->attributes;
    int64_t bytes = stc_type_bytes(call->inputs[0].type) / (counts->a * counts->b);
    for (int64_t i = 0; i < counts->a; i++)
        for (int64_t j = 0; j < counts->b; j++)
            memcpy((char *)call->outputs[0].data + (j * counts->a + i) * bytes,
                   (const char *)call->inputs[0].data + (i * counts->b + j) * bytes, (size_t)bytes);
    return STC_OK;
}

static void differentiate_swap(stc_graph *graph, stc_backward *backward) {
    const stc_swap_attributes *counts = backward->attributes;
    backward->input_gradients[0] =
        stc_swap_blocks(graph, backward->output_gradients[0], counts->b, counts->a);
}

const stc_op stc_op_swap_blocks = {
    .name = "swap_blocks",
    .attributes_size = sizeof(stc_swap_attributes),
    .gradient = differentiate_swap,
    .kernel = swap,
};

stc_value stc_swap_blocks(stc_graph *graph, stc_value x, int64_t a, int64_t b) {
    stc_swap_attributes counts = {a, b};
    bool moves = a > 1 && b > 1 && stc_type_elements(stc_value_type(graph, x)) > 0;
    return moves ? STC_APPLY(graph, &stc_op_swap_blocks, &counts, x) : x;
}
