// Trials of the ops that make, move and reduce pieces of tensors.
#include "device/cuda/kernels/families.h"

#include "graph/sum.h"
#include "ops/ops.h"
#include "ops/pieces.h"
#include "ops/slice.h"

#include <math.h>

static void move(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor x = random_bits(s, STC_TYPE(dtype, 6, m.rows, m.columns));
    double number = stc_dtype_is_real(dtype) ? -0.3 : 77;
    TRIAL(s, &stc_op_fill, .attributes = &(stc_fill_attributes){number, MATRIX(dtype, m)});
    for (int axis = 0; axis < 3; axis++) {
        int64_t size = x.type.shape[axis];
        stc_type other = x.type;
        other.shape[axis] = size / 2;
        TRIAL(s, &stc_op_slice, &(stc_slice_attributes){size / 4, size / 2, axis}, {x});
        TRIAL(s, &stc_op_concatenate, &axis, {x, random_bits(s, other)});
    }
    if (m.rows > 0)
        TRIAL(s, &stc_op_swap_blocks, &(stc_swap_attributes){3, 2 * m.rows}, {x});
}

void try_moves(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, move, {0, 3}, {1, 1}, {3, 6}, {2, 64}, {5, 77});
    if (s->large)
        EACH_SIZE(s, dtype, move, {256, 768});
    for (int64_t count = 0; dtype == STC_I32 && count < 5000; count = 45 * count + 1)
        TRIAL(s, &stc_op_range, .attributes = &count);
    try_other_dtypes(s, dtype, try_moves);
}

// The rows are the ranks.
static void reduce(suite *s, stc_dtype dtype, matrix m) {
    bool real = stc_dtype_is_real(dtype);
    const stc_reduction reductions[] = {STC_MINIMUM, STC_MAXIMUM, STC_SUM, STC_MEAN};
    for (int i = 0; i < STC_COUNT(reductions) - !real; i++) {
        bool adds = i >= 2;
        stc_tensor (*make)(suite *, stc_type) = real || adds ? numbers : random_bits;
        stc_tensor recv_buffer = make(s, STC_TYPE(dtype, m.rows - 1, m.columns));
        stc_tensor own = make(s, STC_TYPE(dtype, m.columns + 16));
        if (real) {
            stc_tensor_set(&own, 8, NAN);
            stc_tensor_set(&own, 9, -INFINITY);
        }
        stc_reduce_attributes attributes = {reductions[i], i % (int)m.rows, 7 + i % 2, 0};
        double noise = dtype == STC_F64 ? 0x1p-48 : F32_NOISE;
        TRIAL(s, &stc_op_reduce_pieces, &attributes, {recv_buffer, own}, adds ? noise : 0,
              .unit = 2);
    }
}

void try_pieces(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, reduce, {2, 0}, {1, 9}, {2, 1}, {3, 16}, {5, 1029});
    if (s->large)
        EACH_SIZE(s, dtype, reduce, {8, 100000});
    try_other_dtypes(s, dtype, try_pieces);
}
