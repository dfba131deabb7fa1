// Trials of permuting, gathering, scattering, constants and batched matmuls.
#include "device/cuda/kernels/families.h"

#include "device/cuda/kernels/indexing.h"
#include "ops/batched_matmul.h"
#include "ops/indexing/constant.h"

#include <math.h>

static void permute(suite *s, stc_dtype dtype, matrix m) {
    const stc_permutation orders[] = {
        {{0, 1, 3, 2}}, {{2, 1, 0, 3}}, {{3, 0, 2, 1}}, {{0, 1, 2, 3}}};
    stc_tensor x = random_bits(s, STC_TYPE(dtype, 2, 3, m.rows, m.columns));
    for (int i = 0; i < STC_COUNT(orders); i++)
        TRIAL(s, &stc_op_permute, &orders[i], {x});
}

void try_permutations(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, permute, {0, 3}, {1, 1}, {7, 8}, {33, 31});
    for (int64_t run = 2; run <= 4; run *= 2) // which is one unit of a tile, if it is aligned
        TRIAL(s, &stc_op_permute, &(stc_permutation){{1, 0, 2}},
              {random_bits(s, STC_TYPE(dtype, 9, 34, run))});
    if (s->large)
        EACH_SIZE(s, dtype, permute, {197, 768});
    try_other_dtypes(s, dtype, try_permutations);
}

// With no noise, the terms must be added in the reference's order.
static void gather_and_scatter(suite *s, stc_dtype dtype, int64_t size, stc_tensor indices,
                               bool faults) {
    stc_gather_attributes along = {1, size};
    stc_type terms = indices.type;
    terms.dtype = dtype;
    stc_type table = terms;
    table.shape[1] = size;
    stc_tensor (*make)(suite *, stc_type) = stc_dtype_is_real(dtype) ? numbers : random_bits;
    stc_tensor x = make(s, table), source = make(s, terms);
    TRIAL(s, &stc_op_gather, &along, {x, indices}, .faults = faults);
    if (stc_dtype_is_real(dtype))
        TRIAL(s, &stc_op_gather_gradient, &along, {source, indices}, .faults = faults);
    if (dtype != STC_U8)
        TRIAL(s, &stc_op_scatter_add, &along, {x, indices, source}, .faults = faults);
}

static void try_shape(suite *s, stc_dtype dtype, stc_gather_shape shape) {
    stc_type type =
        STC_TYPE(shape.count % 2 ? STC_I32 : STC_I64, shape.outer, shape.count, shape.inner);
    gather_and_scatter(s, dtype, shape.size, integers(s, type, shape.size), false);
}

void try_gathers(suite *s, stc_dtype dtype) {
    const stc_gather_shape shapes[] = {{2, 3, 0, 2},   {0, 3, 2, 1}, {1, 1, 1, 1},
                                       {5, 300, 1, 1}, {2, 4, 9, 3}, {3, 5, 70, 2}};
    for (int i = 0; i < STC_COUNT(shapes); i++)
        try_shape(s, dtype, shapes[i]);

    // So many outputs that a thread has several, and the last one fewer.
    int64_t many = STC_CUDA_SCATTER_THREADS / 4 + 1, count = STC_CUDA_FEW_TERMS + 1;
    if (dtype != STC_U8) {
        stc_tensor indices = CYCLE(s, STC_TYPE(STC_I32, 2, count, 2), 0, 1, (double)many - 1, 3, 2);
        gather_and_scatter(s, dtype, many, indices, false);
    }
    if (dtype == STC_BF16) {
        stc_tensor indices = integers(s, STC_TYPE(STC_I32, 2, count, 2), many);
        stc_tensor_set(&indices, 77, (double)many);
        gather_and_scatter(s, dtype, many, indices, true);
    }
    gather_and_scatter(s, dtype, 5, CYCLE(s, STC_TYPE(STC_I32, 1, 2, 2), 4, 0, 5, 0), true);
    gather_and_scatter(s, dtype, 5, CYCLE(s, STC_TYPE(STC_I32, 2, 1, 1), 4, -1), true);
    gather_and_scatter(s, dtype, 5, CYCLE(s, STC_TYPE(STC_I64, 1, 2, 1), 0x1p32, 1), true);
    if (s->large)
        try_shape(s, dtype, (stc_gather_shape){2, 512, 1024, 96});
    try_other_dtypes(s, dtype, try_gathers);
}

void try_constants(suite *s, stc_dtype dtype) {
    int64_t whole = STC_CUDA_LITERAL_BYTES / stc_dtype_bytes(dtype);
    const int64_t counts[] = {0, 1, whole, whole + 1, s->large ? 300 * whole : 2 * whole + 7};
    for (int i = 0; i < STC_COUNT(counts); i++) {
        stc_constant_attributes constant = {.tensor = random_bits(s, STC_TYPE(dtype, counts[i]))};
        TRIAL(s, &stc_op_constant, .attributes = &constant);
    }
    try_other_dtypes(s, dtype, try_constants);
}

// The leading axes of a, b and the result.
typedef struct leading {
    int64_t a[2], b[2], y[2];
} leading;

static void multiply(suite *s, stc_dtype dtype, leading l, int64_t m, int64_t n, int64_t k) {
    for (int form = 0; form < 4; form++) {
        bool ta = form & 1, tb = form & 2;
        stc_batched_matmul_attributes how = {ta, tb, STC_TYPE(dtype, l.y[0], l.y[1], m, n)};
        stc_tensor a = numbers(s, STC_TYPE(dtype, l.a[0], l.a[1], ta ? k : m, ta ? m : k));
        stc_tensor b = numbers(s, STC_TYPE(dtype, l.b[0], l.b[1], tb ? n : k, tb ? k : n));
        TRIAL(s, &stc_op_batched_matmul, &how, {a, b}, (dtype == STC_F32 ? 2 : 16) * F32_NOISE,
              1 + sqrt((double)(k * l.a[0] * l.a[1])), .is_matmul = true);
    }
}

void try_batched_matmuls(suite *s, stc_dtype dtype) {
    const leading all[] = {
        {{2, 3}, {2, 3}, {2, 3}}, {{2, 1}, {1, 3}, {2, 3}}, {{3, 2}, {3, 1}, {3, 2}},
        {{2, 3}, {2, 3}, {1, 3}}, {{2, 3}, {1, 3}, {2, 1}}, {{2, 3}, {2, 3}, {1, 1}},
        {{0, 3}, {0, 3}, {1, 3}}, {{0, 3}, {1, 3}, {0, 3}},
    };
    for (int i = 0; i < STC_COUNT(all); i++)
        multiply(s, dtype, all[i], 5, 7, 3);
    multiply(s, dtype, all[0], 16, 8, 24);
    multiply(s, dtype, all[0], 2, 3, 0);
    if (s->large) {
        multiply(s, dtype, all[3], 197, 197, 64);
        multiply(s, dtype, (leading){{1, 70000}, {1, 70000}, {1, 70000}}, 2, 3, 2);
    }
    if (dtype == STC_F32)
        try_batched_matmuls(s, STC_F64);
}
