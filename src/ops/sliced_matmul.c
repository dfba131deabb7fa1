#include "ops/sliced_matmul.h"

#include "ops/pieces.h"
#include "ops/rules.h"

#include <stddef.h>

stc_matmul_sizes stc_sliced_matmul_sizes(const stc_call *call) {
    const stc_sliced_matmul *slices = call->attributes;
    stc_type a = call->inputs[0].type, b = call->inputs[1].type;
    return (stc_matmul_sizes){
        .rows = slices->transposes_a ? stc_type_columns(a) : stc_type_rows(a),
        .columns = slices->transposes_b ? stc_type_rows(b) : stc_type_columns(b),
        .inner = slices->transposes_a ? stc_type_rows(a) : stc_type_columns(a),
    };
}

static stc_status infer(stc_call *call) {
    const stc_sliced_matmul *slices = call->attributes;
    stc_matmul_sizes sizes = stc_sliced_matmul_sizes(call);
    stc_type b = call->inputs[1].type;
    STC_TRY(stc_require_real(call, 2));
    STC_REQUIRE(sizes.inner == (slices->transposes_b ? stc_type_columns(b) : stc_type_rows(b)),
                "the operands' inner sizes differ");
    STC_REQUIRE(sizes.rows % slices->row_slices == 0 &&
                    sizes.columns % slices->column_slices == 0 &&
                    sizes.inner % ((int64_t)slices->inner_parts * slices->inner_slices) == 0,
                "the slices must be equal");
    call->outputs[0].type =
        STC_TYPE(slices->widens ? stc_dtype_widened(b.dtype) : b.dtype, sizes.rows, sizes.columns);
    return STC_OK;
}

static double cost(const stc_call *call) {
    stc_matmul_sizes sizes = stc_sliced_matmul_sizes(call);
    return 2 * (double)sizes.rows * (double)sizes.columns * (double)sizes.inner;
}

typedef struct element {
    const stc_call *call;
    stc_matmul_sizes sizes;
    int64_t row, column;
} element;

static double product_of_slice(const void *context, int slice) {
    const element *e = context;
    const stc_sliced_matmul *slices = e->call->attributes;
    const stc_tensor *a = &e->call->inputs[0], *b = &e->call->inputs[1];
    int64_t inner = e->sizes.inner, rest = inner / slices->inner_parts / slices->inner_slices;
    double sum = 0;
    for (int64_t i = 0; i < slices->inner_parts * rest; i++) {
        int64_t k = (i / rest * slices->inner_slices + slice) * rest + i % rest;
        sum += stc_tensor_get(a, slices->transposes_a ? k * e->sizes.rows + e->row
                                                      : e->row * inner + k) *
               stc_tensor_get(b, slices->transposes_b ? e->column * inner + k
                                                      : k * e->sizes.columns + e->column);
    }
    return sum;
}

static stc_status multiply(const stc_call *call) {
    const stc_sliced_matmul *slices = call->attributes;
    element e = {.call = call, .sizes = stc_sliced_matmul_sizes(call)};
    for (e.row = 0; e.row < e.sizes.rows; e.row++)
        for (e.column = 0; e.column < e.sizes.columns; e.column++)
            stc_tensor_set(&call->outputs[0], e.row * e.sizes.columns + e.column,
                           stc_tree_sum(call->inputs[0].type.dtype, product_of_slice, &e, 0,
                                        slices->inner_slices));
    return STC_OK;
}

const stc_op stc_op_sliced_matmul = {
    .name = "sliced_matmul",
    .attributes_size = sizeof(stc_sliced_matmul),
    .compared_size = offsetof(stc_sliced_matmul, widens) + sizeof(bool),
    .infer = infer,
    .cost = cost,
    .kernel = multiply,
};
