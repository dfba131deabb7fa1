#include "ops/batched_matmul.h"

#include <stagecoach/ops.h>

#include "graph/caller.h"
#include "ops/indexing/permute.h"

#include <inttypes.h>

// Axes that a type lacks have size 1. The last is 1 from the end.
static int64_t size_from_end(const stc_type *type, int back) {
    return back <= type->axes ? type->shape[type->axes - back] : 1;
}

// It is 0 along an axis that broadcasts.
static int64_t stride_from_end(const stc_type *type, int back) {
    int64_t stride = size_from_end(type, back) != 1;
    while (--back > 0)
        stride *= size_from_end(type, back);
    return stride;
}

stc_matmul_batch stc_matmul_batch_of(const stc_call *call) {
    const stc_batched_matmul_attributes *attributes = call->attributes;
    const stc_type *a = &call->inputs[0].type, *b = &call->inputs[1].type, *y = &attributes->result;
    stc_matmul_batch batch = {.m = size_from_end(y, 2),
                              .n = size_from_end(y, 1),
                              .k = size_from_end(a, attributes->transposes_a ? 2 : 1),
                              .transposes_a = attributes->transposes_a,
                              .transposes_b = attributes->transposes_b};
    for (int back = 3; back <= STC_MAX_AXES; back++) {
        stc_loop loop = {
            size_from_end(y, back),
            {stride_from_end(a, back), stride_from_end(b, back), stride_from_end(y, back)}};
        bool sums = loop.count == 1;
        if (sums)
            loop.count = size_from_end(size_from_end(a, back) == 1 ? b : a, back);
        stc_nest_wrap(sums ? &batch.terms : &batch.results, loop);
    }
    batch.k = stc_nest_turns(&batch.terms) ? batch.k : 0;
    return batch;
}

static stc_status infer(stc_call *call) {
    call->outputs[0].type = ((const stc_batched_matmul_attributes *)call->attributes)->result;
    return STC_OK;
}

typedef struct factor {
    stc_value value;
    bool transposed;
} factor;

static factor transposed(factor x) {
    return (factor){x.value, !x.transposed};
}

static stc_value product(stc_graph *graph, factor a, factor b, stc_type result) {
    stc_batched_matmul_attributes attributes = {a.transposed, b.transposed, result};
    return STC_APPLY(graph, &stc_op_batched_matmul, &attributes, a.value, b.value);
}

// The gradient of x is left times right, in the layout in which x is stored.
static stc_value gradient_of(stc_graph *graph, factor x, factor left, factor right) {
    stc_type type = stc_value_type(graph, x.value);
    return x.transposed ? product(graph, transposed(right), transposed(left), type)
                        : product(graph, left, right, type);
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    const stc_batched_matmul_attributes *attributes = backward->attributes;
    factor a = {backward->inputs[0], attributes->transposes_a};
    factor b = {backward->inputs[1], attributes->transposes_b};
    factor dy = {backward->output_gradients[0], false};
    if (backward->wanted[0])
        backward->input_gradients[0] = gradient_of(graph, a, dy, transposed(b));
    if (backward->wanted[1])
        backward->input_gradients[1] = gradient_of(graph, b, transposed(a), dy);
}

static double cost(const stc_call *call) {
    stc_matmul_batch batch = stc_matmul_batch_of(call);
    return 2 * (double)stc_type_elements(call->outputs[0].type) * (double)batch.k *
           (double)stc_nest_turns(&batch.terms);
}

static double dot(const stc_call *call, const stc_matmul_batch *batch, stc_offsets matrix,
                  int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t term = 0, terms = stc_nest_turns(&batch->terms); term < terms; term++) {
        stc_offsets at = stc_nest_at(&batch->terms, term);
        for (int64_t i = 0; i < batch->k; i++) {
            int64_t in_a = batch->transposes_a ? i * batch->m + row : row * batch->k + i;
            int64_t in_b = batch->transposes_b ? column * batch->k + i : i * batch->n + column;
            sum += stc_tensor_get(&call->inputs[0], matrix.a + at.a + in_a) *
                   stc_tensor_get(&call->inputs[1], matrix.b + at.b + in_b);
        }
    }
    return sum;
}

static stc_status multiply(const stc_call *call) {
    stc_matmul_batch batch = stc_matmul_batch_of(call);
    for (int64_t turn = 0, turns = stc_nest_turns(&batch.results); turn < turns; turn++) {
        stc_offsets matrix = stc_nest_at(&batch.results, turn);
        for (int64_t i = 0; i < batch.m * batch.n; i++)
            stc_tensor_set(&call->outputs[0], matrix.y + i,
                           dot(call, &batch, matrix, i / batch.n, i % batch.n));
    }
    return STC_OK;
}

const stc_op stc_op_batched_matmul = {
    .name = "batched_matmul",
    .attributes_size = sizeof(stc_batched_matmul_attributes),
    .compared_size = 2 * sizeof(bool),
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = multiply,
};

// ---- Recording ----

// Both have two axes or more.
static stc_status find_result(const stc_type *a, const stc_type *b, stc_type *out_result) {
    STC_REQUIRE(stc_dtype_is_real(a->dtype) && a->dtype == b->dtype,
                "the operands must have one real dtype");
    STC_REQUIRE(size_from_end(a, 1) == size_from_end(b, 2),
                "a has %" PRId64 " columns, but b has %" PRId64 " rows", size_from_end(a, 1),
                size_from_end(b, 2));
    stc_type y = a->axes > b->axes ? *a : *b;
    y.shape[y.axes - 2] = size_from_end(a, 2);
    y.shape[y.axes - 1] = size_from_end(b, 1);
    for (int back = 3; back <= y.axes; back++) {
        int64_t of_a = size_from_end(a, back), of_b = size_from_end(b, back);
        STC_REQUIRE(of_a == of_b || of_a == 1 || of_b == 1,
                    "the leading axes do not broadcast: axis %d is %" PRId64 " in a and %" PRId64
                    " in b",
                    -back, of_a, of_b);
        y.shape[y.axes - back] = of_a == 1 ? of_b : of_a;
    }
    *out_result = y;
    return STC_OK;
}

// A transpose that nothing else reads is then never made.
static factor factor_of(const stc_graph *graph, stc_value x) {
    stc_value stored = stc_untransposed(graph, x);
    return stored.id ? (factor){stored, true} : (factor){x, false};
}

// One matrix that all of a meets is a plain matmul, which is faster and can be divided among ranks.
static stc_value multiply_matrices(stc_graph *graph, stc_value a, stc_value b) {
    stc_type a_type = stc_value_type(graph, a), b_type = stc_value_type(graph, b), result = {0};
    if (!stc_graph_ok(graph) || !stc_graph_keep(graph, find_result(&a_type, &b_type, &result)))
        return STC_ABSENT;
    factor left = factor_of(graph, a), right = factor_of(graph, b);
    if (b_type.axes == 2 && !left.transposed)
        return (right.transposed ? stc_linear : stc_matmul)(graph, a, right.value, STC_ABSENT);
    return product(graph, left, right, result);
}

static stc_value without_axis(stc_graph *graph, stc_value x, int back) {
    if (!x.id)
        return x;
    stc_type type = stc_value_type(graph, x);
    type.shape[type.axes - back] = type.shape[type.axes - 1];
    type.shape[--type.axes] = 0;
    return stc_reshape(graph, x, type);
}

stc_value stc_batched_matmul(stc_graph *graph, stc_value a, stc_value b) {
    STC_NAME_OP(graph, "batched_matmul", a, b);
    stc_type a_type = stc_value_type(graph, a), b_type = stc_value_type(graph, b);
    if (!a.id || !b.id)
        return stc_graph_fail(graph, "input %d is absent", a.id != 0);
    if (!a_type.axes || !b_type.axes)
        return stc_graph_fail(graph, "each operand needs an axis; stc_multiply takes scalars");
    if (a_type.axes == 1)
        a = stc_reshape(graph, a, STC_TYPE(a_type.dtype, 1, a_type.shape[0]));
    if (b_type.axes == 1)
        b = stc_reshape(graph, b, STC_TYPE(b_type.dtype, b_type.shape[0], 1));
    stc_value y = multiply_matrices(graph, a, b);
    y = a_type.axes == 1 ? without_axis(graph, y, 2) : y;
    return b_type.axes == 1 ? without_axis(graph, y, 1) : y;
}
