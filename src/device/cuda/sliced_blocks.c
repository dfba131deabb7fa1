#include "device/cuda/sliced_blocks.h"

#include "base/integer.h"

static int64_t set_aside(stc_sliced_blocks *blocks, int64_t count, int64_t bytes) {
    int64_t offset = blocks->workspace_bytes;
    blocks->workspace_bytes = stc_size_add(
        offset, stc_round_up(stc_size_multiply(count, bytes), STC_BLAS_WORKSPACE_ALIGNMENT));
    return offset;
}

static stc_sliced_operand operand_of(const stc_call *call, stc_sliced_blocks *blocks, int slices,
                                     int64_t outer, int64_t padded_outer, bool inner_is_last) {
    const stc_sliced_matmul *s = call->attributes;
    int64_t inner = stc_sliced_matmul_sizes(call).inner / s->inner_slices;
    stc_sliced_operand x = {slices, outer, padded_outer, inner_is_last,
                            .is_padded = padded_outer != outer || blocks->shape.k != inner};
    bool is_dense = inner_is_last ? s->inner_slices == 1
                                  : slices == 1 && (s->inner_slices == 1 || s->inner_parts == 1);
    x.is_copied = x.is_padded || !is_dense;
    x.block_bytes = padded_outer * blocks->shape.k * stc_dtype_bytes(blocks->shape.dtype);
    if (x.is_copied)
        x.offset = set_aside(blocks, (int64_t)slices * s->inner_slices, x.block_bytes);
    return x;
}

// Rows are padded with zeros to cuBLASLt's alignment, which also aligns each block.
stc_sliced_blocks stc_sliced_blocks_of(const stc_call *call) {
    const stc_sliced_matmul *s = call->attributes;
    stc_matmul_sizes sizes = stc_sliced_matmul_sizes(call);
    stc_dtype dtype = call->inputs[0].type.dtype;
    int64_t multiple = STC_BLAS_ALIGNMENT / stc_dtype_bytes(dtype);
    int64_t rows = sizes.rows / s->row_slices, columns = sizes.columns / s->column_slices;
    stc_blas_shape shape = {
        .m = stc_round_up(rows, s->transposes_a ? multiple : 1),
        .n = stc_round_up(columns, multiple),
        .k = stc_round_up(sizes.inner / s->inner_slices,
                          s->transposes_a && !s->transposes_b ? 1 : multiple),
        .dtype = dtype,
        .c_dtype = STC_F32,
        .a_transposed = s->transposes_a,
        .b_transposed = s->transposes_b,
    };
    stc_sliced_blocks blocks = {shape, .workspace_bytes = stc_blas_workspace_bytes(&shape)};
    blocks.a = operand_of(call, &blocks, s->row_slices, rows, shape.m, !s->transposes_a);
    blocks.b = operand_of(call, &blocks, s->column_slices, columns, shape.n, s->transposes_b);
    blocks.products = set_aside(&blocks, s->inner_slices * (int64_t)sizeof(float),
                                stc_size_multiply(shape.m, shape.n));
    blocks.workspace_bytes += STC_BLAS_WORKSPACE_ALIGNMENT; // to align its start
    return blocks;
}
