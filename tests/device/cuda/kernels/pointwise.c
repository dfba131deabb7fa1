// Trials of the ops that work element by element, or down columns.
#include "device/cuda/kernels/families.h"

#include "graph/keys.h"
#include "graph/sum.h"
#include "ops/ops.h"
#include "ops/storage/decode.h"
#include "ops/storage/format.h"

#include <math.h>

// Each result is one operation, rounded once, so it has the reference's bits.
static void combine(suite *s, stc_dtype dtype, matrix m) {
    stc_dtype wide = stc_dtype_widened(dtype);
    stc_tensor a = numbers(s, MATRIX(dtype, m));
    stc_tensor others[] = {numbers(s, a.type), numbers(s, STC_TYPE(dtype, m.columns)),
                           numbers(s, STC_SCALAR(dtype))};
    for (int i = 0; i < STC_COUNT(others); i++) {
        TRIAL(s, &stc_op_add, .inputs = {a, others[i]});
        TRIAL(s, &stc_op_multiply, .inputs = {a, others[i]});
    }
    TRIAL(s, &stc_op_accumulate, .inputs = {others[0], a});
    if (wide != dtype)
        TRIAL(s, &stc_op_accumulate, .inputs = {numbers(s, MATRIX(wide, m)), a});
    if (stc_dtype_is_real(dtype))
        TRIAL(s, &stc_op_scale, .inputs = {a, numbers(s, STC_TYPE(wide, m.columns))},
              .noise = F32_NOISE);
}

void try_arithmetic(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, combine, {0, 5}, {5, 0}, {1, 1}, {3, 7}, {5, 16}, {9, 61});
    if (stc_dtype_widened(dtype) == STC_F32)
        EACH_SIZE(s, dtype, combine, {2, 1031});
    if (s->large)
        EACH_SIZE(s, dtype, combine, {1024, 768});
    try_other_dtypes(s, dtype, try_arithmetic);
}

// Ties, the ends of each range, and a number that two roundings would take the wrong way.
static stc_tensor hard_numbers(suite *s, stc_type type) {
    return CYCLE(s, type, 0, -0.0, 1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11,
                 1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-11 + 0x1p-40, 65504, 65519, -65520, 0x1p-25,
                 0x3p-25, 0x1p-130, 3.4e38, 1e300, INFINITY, -INFINITY, NAN);
}

void try_casts(suite *s, stc_dtype dtype) {
    const stc_dtype reals[] = {STC_F32, STC_BF16, STC_F16, STC_F64};
    const int64_t counts[] = {0, 1, 7, 264, 8003};
    for (const stc_dtype *to = reals; to < reals + STC_COUNT(reals); to++) {
        for (int i = 0; i < STC_COUNT(counts); i++)
            TRIAL(s, &stc_op_cast, to, {numbers(s, STC_TYPE(dtype, counts[i]))});
        if (stc_dtype_is_real(dtype))
            TRIAL(s, &stc_op_cast, to, {hard_numbers(s, STC_TYPE(dtype, 41))});
    }
    for (stc_dtype to = STC_I32; !stc_dtype_is_real(dtype) && to <= STC_U8; to++)
        TRIAL(s, &stc_op_cast, &to, {CYCLE(s, STC_TYPE(dtype, 9), 0, 7, -1, 300, 0x1p40 + 5)});
    try_other_dtypes(s, dtype, try_casts);
}

void try_decoding(suite *s, stc_dtype dtype) {
    const int64_t counts[] = {0, 1, 63, 264, s->large ? 4096 * 4096 : 8003};
    for (stc_storage_format format = 0; stc_storage_format_name(format); format++) {
        for (int i = 0; i < STC_COUNT(counts); i++) {
            stc_decode_attributes weight = {format, STC_TYPE(dtype, counts[i])};
            stc_tensor stored = zeros(s, stc_stored_type(format, weight.type));
            stc_status_free(stc_storage_encode(
                format, numbers(s, STC_TYPE(STC_F32, counts[i])).data, counts[i], stored.data));
            if (stored.type.dtype == STC_U8) // so that it is only misaligned by whole words
                stored.type = STC_TYPE(STC_I32, stc_type_bytes(stored.type) / 4);
            TRIAL(s, &stc_op_decode, &weight, {stored});
        }
    }
}

static void activate(suite *s, stc_tensor x) {
    for (stc_activation f = STC_RELU; f <= STC_TANH; f++) {
        TRIAL(s, &stc_op_activation, &f, {x}, F32_NOISE, .unit = 0.1);
        TRIAL(s, &stc_op_activation_gradient, &f, {numbers(s, x.type), x}, F32_NOISE, .unit = 1);
    }
    stc_tensor up = spread(s, x.type, 0, 0.3);
    TRIAL(s, &stc_op_swiglu, NULL, {x, up}, F32_NOISE, .unit = 0.1);
    TRIAL(s, &stc_op_swiglu_gradient, NULL, {spread(s, x.type, 0, 0.3), x, up}, F32_NOISE,
          .unit = 0.1);
}

void try_activations(suite *s, stc_dtype dtype) {
    const int64_t counts[] = {0, 1, 13, s->large ? 500000 : 2051};
    for (int i = 0; i < STC_COUNT(counts); i++)
        activate(s, spread(s, STC_TYPE(dtype, counts[i]), 0, 3));
    double huge = dtype == STC_F16 ? 65504 : 1e30;
    activate(s, CYCLE(s, STC_TYPE(dtype, 19), 0, 1e-6, 20, -20, 90, -90, 700, -700, huge, -huge));

    // A NaN must reach the loss, or a step that has overflowed would not be skipped.
    for (stc_activation f = STC_RELU; f <= STC_TANH; f++)
        TRIAL(s, &stc_op_activation, &f, {CYCLE(s, STC_TYPE(dtype, 9), NAN, 1)}, F32_NOISE);
    stc_type type = STC_TYPE(dtype, 9);
    TRIAL(s, &stc_op_swiglu, NULL, {CYCLE(s, type, NAN, 1), CYCLE(s, type, 1, 1, NAN)}, F32_NOISE);
}

static void drop(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor x = numbers(s, STC_TYPE(dtype, 2 * m.rows, m.columns));
    stc_tensor keys = random_bits(s, STC_TYPE(STC_I64, m.rows));
    TRIAL(s, &stc_op_dropout, &(double){0.1}, {x, keys}, .noise = F32_NOISE);
    TRIAL(s, &stc_op_dropout, &(double){0.75}, {x, keys});
    stc_key_attributes attributes = {m.columns, UINT64_MAX - (uint64_t)m.rows};
    TRIAL(s, &stc_op_random_keys, &attributes, {CYCLE(s, STC_TYPE(STC_I64, 3), -7, 11, 300)});
    stc_tensor seed = CYCLE(s, STC_TYPE(STC_I64, 3), -7, 11, 300);
    stc_tensor origins = CYCLE(s, STC_TYPE(STC_I32, 1, m.rows, 2), 0, 5, -3, 70000, 9, 0);
    stc_token_key_attributes by_token = {77, .columns = 99991}, by_head = {78, .heads = 3};
    TRIAL(s, &stc_op_token_keys, &by_token, {seed, origins});
    TRIAL(s, &stc_op_token_keys, &by_head, {seed, origins});
    TRIAL(s, &stc_op_spread_keys, &(stc_spread_key_attributes){m.columns, 9999991}, {keys});
    TRIAL(s, &stc_op_spread_keys, &(stc_spread_key_attributes){m.columns, 0}, {keys});
}

void try_dropout(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, drop, {2, 0}, {1, 1}, {3, 5}, {4, 16}, {3, 1027});
    if (s->large)
        EACH_SIZE(s, dtype, drop, {4, 128 * 768L});
}

// The reference adds one long chain in f64, so in f64 its own error counts, and grows with the
// terms.
static void sum_to(suite *s, stc_tensor x, stc_type type, int64_t terms) {
    double growth = 1 + sqrt((double)terms);
    TRIAL(s, &stc_op_sum_rows, &type, {x}, type.dtype == STC_F64 ? 0x1p-51 * growth : F32_NOISE,
          .unit = growth);
}

static void sum(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor x = numbers(s, MATRIX(dtype, m));
    if (dtype == STC_U8) // which must not overflow
        x = CYCLE(s, x.type, m.rows * m.columns < 200, 0, 0);
    sum_to(s, x, STC_TYPE(dtype, m.columns), m.rows);
    sum_to(s, x, STC_SCALAR(stc_dtype_widened(dtype)), m.rows * m.columns);
}

void try_sums(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, sum, {0, 5}, {5, 0}, {1, 1}, {33, 7}, {3, 523}, {255, 33}, {257, 65});
    if (dtype == STC_F32) // more chunks than a warp has lanes
        EACH_SIZE(s, dtype, sum, {4300, 3});
    if (s->large)
        EACH_SIZE(s, dtype, sum, {4096, 768}, {200000, 9});
    try_other_dtypes(s, dtype, try_sums);
}
