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
        attributes.tree = (int)m.rows;
        TRIAL(s, &stc_op_reduce_pieces, &attributes, {make(s, MATRIX(dtype, m))}, adds ? noise : 0,
              .unit = 2);
    }
}

// The reference rounds as the kernel does within a tree, and any other grouping loses other ones.
// The rows are the trees, whose own sum is exact, and the columns their ranks.
static void add_trees(suite *s, stc_dtype dtype, matrix m) {
    double big = dtype == STC_F64 ? 0x1p43 : 0x1p14, one = 0x1p-10;
    stc_tensor others = zeros(s, STC_TYPE(dtype, m.rows * m.columns - 1, 37));
    stc_tensor own = CYCLE(s, STC_TYPE(dtype, 38), one, 0, 2 * one);
    for (int64_t at = 0; at < stc_type_elements(others.type); at++) {
        int64_t rank = at / 37 + 1, place = rank % m.columns, first = 1 + at % 37 % (m.columns - 2);
        stc_tensor_set(&others, at, place == first ? big : place == m.columns - 1 ? -big : one);
    }
    stc_reduce_attributes attributes = {STC_SUM, 0, 1, (int)m.columns};
    TRIAL(s, &stc_op_reduce_pieces, &attributes, {others, own}, 0x1p-23, .unit = 1);
}

void try_pieces(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, reduce, {2, 0}, {1, 9}, {2, 1}, {3, 16}, {5, 1029});
    if (stc_dtype_is_real(dtype))
        EACH_SIZE(s, dtype, add_trees, {1, 3}, {2, 4}, {1, 7}, {3, 8});
    if (s->large)
        EACH_SIZE(s, dtype, reduce, {8, 100000});
    try_other_dtypes(s, dtype, try_pieces);
}
