// Trials of tables, norms, RoPE and matmuls.
#include "device/cuda/kernels/families.h"

#include "ops/ops.h"

#include <math.h>

// ---- Tables ----

static void look_up(suite *s, stc_tensor table, stc_tensor indices, int64_t padding, bool faults) {
    stc_embedding_attributes attributes = {.padding = padding, .table = table.type};
    int64_t count = stc_type_elements(indices.type);
    stc_tensor dy = numbers(s, STC_TYPE(table.type.dtype, count, table.type.shape[1]));
    TRIAL(s, &stc_op_embedding, &attributes, {table, indices}, .faults = faults);
    TRIAL(s, &stc_op_embedding_gradient, &attributes, {dy, indices}, F32_NOISE,
          1 + sqrt((double)count), .faults = faults);
}

static void use_table(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor table = numbers(s, MATRIX(dtype, m));
    const int64_t counts[] = {0, 1, 9, s->large ? 8200 : 530};
    for (int i = 0; i < STC_COUNT(counts); i++)
        look_up(s, table, integers(s, STC_TYPE(i % 2 ? STC_I32 : STC_I64, counts[i]), m.rows),
                i == 2 ? 1 : -1, false);

    stc_tensor places = zeros(s, STC_TYPE(STC_I32, m.rows));
    for (int64_t i = 0; i < m.rows; i++)
        stc_tensor_set(&places, i, i % 3 == 1 ? STC_IGNORE : (double)(m.rows - 1 - i));
    TRIAL(s, &stc_op_store_rows, .inputs = {table, places, numbers(s, table.type)});
}

void try_tables(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, use_table, {3, 0}, {1, 1}, {3, 8}, {700, 6}, {40, 19});
    if (s->large)
        EACH_SIZE(s, dtype, use_table, {3000, 256});

    // Padding repeats one index, in runs that do and do not end where a chunk does.
    stc_tensor table = numbers(s, STC_TYPE(dtype, 5, 12));
    for (int64_t padding = -1; padding < 3; padding += 3) {
        look_up(s, table, CYCLE(s, STC_TYPE(STC_I32, 256), 2, 4), padding, false);
        look_up(s, table, CYCLE(s, STC_TYPE(STC_I32, 254), 2, 4), padding, false);
        look_up(s, table, CYCLE(s, STC_TYPE(STC_I32, 333), 2, 2, 0, 2, 2, 3, 2), padding, false);
    }

    look_up(s, table, CYCLE(s, STC_TYPE(STC_I32, 3), 4, 5, 0), -1, true);
    look_up(s, table, CYCLE(s, STC_TYPE(STC_I32, 3), 4, 0, -1), -1, true);
    look_up(s, table, CYCLE(s, STC_TYPE(STC_I64, 2), 0x1p32, 1), -1, true);
    TRIAL(s, &stc_op_store_rows, .faults = true,
          .inputs = {table, CYCLE(s, STC_TYPE(STC_I32, 2), 1, 5),
                     numbers(s, STC_TYPE(dtype, 2, 12))});
}

// ---- Norms ----

static void try_norm(suite *s, stc_type type) {
    stc_tensor x = spread(s, type, 0.5, 2), dy = numbers(s, type);
    stc_tensor gain = numbers(s, STC_TYPE(type.dtype, stc_type_columns(type)));
    for (int centered = 0; centered < 2; centered++) {
        stc_norm_attributes attributes = {.centered = centered, .epsilon = 0.01};
        stc_tensor bias = centered ? numbers(s, gain.type) : (stc_tensor){0};
        trial forward = {&stc_op_norm, &attributes, {x, gain, bias}, F32_NOISE, .unit = 2};
        run_trial(s, &forward);
        stc_tensor statistics = reference_call(s, &forward).outputs[1];
        for (; attributes.sums <= 1 + centered; attributes.sums++)
            TRIAL(s, &stc_op_norm_gradient, &attributes, {dy, x, statistics, gain}, F32_NOISE,
                  .unit = attributes.sums ? 1 + sqrt(STC_NORM_CHUNK_ROWS) : 2);
    }
}

static void normalize(suite *s, stc_dtype dtype, matrix m) {
    try_norm(s, MATRIX(dtype, m));
}

void try_norms(suite *s, stc_dtype dtype) {
    try_norm(s, STC_TYPE(dtype, 3, STC_NORM_CHUNK_ROWS + 3, 24)); // each sequence ends a chunk
    EACH_SIZE(s, dtype, normalize, {0, 4}, {2, 1}, {16, 13}, {67, 8}, {17, 768}, {2, 1101});

    // The first rows that a block's registers cannot hold, and whose gradient takes it two turns.
    EACH_SIZE(s, dtype, normalize, {2, 16384 / stc_dtype_bytes(dtype) + 9});
    if (s->large)
        EACH_SIZE(s, dtype, normalize, {2048, 768}, {64, 16384});

    // The mean of the squares less the square of the mean would lose the variance here.
    stc_tensor x = spread(s, STC_TYPE(dtype, 2, 100), 1000, 4);
    TRIAL(s, &stc_op_norm, &(stc_norm_attributes){.centered = true, .epsilon = 1e-5},
          {x, numbers(s, STC_TYPE(dtype, 100))}, F32_NOISE, .unit = 250);
}

// ---- RoPE ----

// The rows are the heads, and the columns their size.
static void rotate(suite *s, stc_dtype dtype, matrix m) {
    stc_rope_attributes rope = {.head_size = (int)m.columns};
    for (int i = 0; i < rope.head_size / 2; i++)
        rope.frequencies[i] =
            (float)pow(1e4, -2.0 * i / rope.head_size) * (m.rows % 2 ? 1.0F : -1.0F);
    int64_t length = s->large ? 200 : 3;
    stc_tensor x = numbers(s, STC_TYPE(dtype, 2, length, m.rows * m.columns));
    TRIAL(s, &stc_op_rope, &rope, {x, integers(s, STC_TYPE(STC_I32, length), 50)}, F32_NOISE,
          .unit = 1);
    TRIAL(s, &stc_op_rope, &rope, {x, integers(s, STC_TYPE(STC_I32, 2, length), 1 << 20)},
          F32_NOISE, .unit = 1);
}

void try_rope(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, rotate, {0, 4}, {1, 2}, {3, 22}, {4, 64}, {9, 80}, {2, STC_MAX_ROPE_SIZE});
}

// ---- Matmuls ----

static void multiply(suite *s, stc_dtype dtype, int64_t rows, int64_t in, int64_t out) {
    stc_tensor x = numbers(s, STC_TYPE(dtype, rows, in)),
               dy = numbers(s, STC_TYPE(dtype, rows, out));
    stc_tensor bias = numbers(s, STC_TYPE(dtype, out));

    // Tensor cores cut their sums off where f32 would round them.
    double noise = (dtype == STC_F32 ? 2 : 16) * F32_NOISE;
    double unit = 1 + sqrt((double)in);
    for (stc_weight_layout layout = STC_IN_OUT; layout <= STC_OUT_IN; layout++) {
        stc_tensor weight =
            numbers(s, layout == STC_IN_OUT ? STC_TYPE(dtype, in, out) : STC_TYPE(dtype, out, in));
        TRIAL(s, &stc_op_linear, &layout, {x, weight}, noise, unit, .is_matmul = true);
        TRIAL(s, &stc_op_linear, &layout, {x, weight, bias}, noise, unit, .is_matmul = true);
        TRIAL(s, &stc_op_linear_add, &layout, {x, weight, [3] = dy}, noise, unit,
              .is_matmul = true);
        TRIAL(s, &stc_op_linear_add, &layout, {x, weight, bias, dy}, noise, unit,
              .is_matmul = true);
    }
    TRIAL(s, &stc_op_linear_gradient, NULL, {x, dy}, noise, 1 + sqrt((double)rows),
          .is_matmul = true);
}

void try_matmuls(suite *s, stc_dtype dtype) {
    const int64_t sizes[][3] = {{0, 3, 4}, {3, 0, 4},   {1, 1, 1},
                                {5, 7, 3}, {16, 32, 8}, {33, 35, 37}};
    for (int i = 0; i < STC_COUNT(sizes); i++)
        multiply(s, dtype, sizes[i][0], sizes[i][1], sizes[i][2]);
    if (s->large) {
        multiply(s, dtype, 128, 768, 256);
        multiply(s, dtype, 40, 64, 5027);
    }
}
