// A matmul whose bits stay the same however its slices are shared among ranks. Each of its three
// sizes is cut into equal slices. A block of the result is one matmul for each inner slice, with a
// result that is never rounded to 16 bits, and those are added as a balanced tree:
//
//     c = (a₀ b₀ + a₁ b₁) + (a₂ b₂ + a₃ b₃)
//
// So a rank that has half of the row or column slices gets those blocks of the same result, and one
// that has half of the inner slices gets a subtree of the same sum.
#ifndef STC_OPS_SLICED_MATMUL_H
#define STC_OPS_SLICED_MATMUL_H

#include <stagecoach/ext/op.h>

// Every count is at least 1.
typedef struct stc_sliced_matmul {
    int row_slices;
    int column_slices;
    int inner_slices; // a power of two, up to 8

    // The inner size is (parts, slices, rest), as that of a fused q, k and v is. The parts of a
    // slice are added in order.
    int inner_parts;

    // An operand is a matrix of its last axis by all the others, or else the transpose of that.
    bool transposes_a, transposes_b;

    bool widens; // the result of 16-bit operands is f32, and is otherwise rounded once
} stc_sliced_matmul;

extern const stc_op stc_op_sliced_matmul; // (a, b) → c (rows, columns). It has no gradient.

typedef struct stc_matmul_sizes {
    int64_t rows, columns, inner;
} stc_matmul_sizes;

stc_matmul_sizes stc_sliced_matmul_sizes(const stc_call *call);

// Whether the result is rounded to 16 bits. No device then takes in the accumulation that follows,
// so that fusion never changes a bit: it adds the finished tree, as the separate op would.
static inline bool stc_sliced_matmul_rounds(const stc_call *call) {
    stc_dtype dtype = call->inputs[0].type.dtype;
    return !((const stc_sliced_matmul *)call->attributes)->widens &&
           stc_dtype_widened(dtype) != dtype;
}

#endif
