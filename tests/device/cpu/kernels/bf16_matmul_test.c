#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/rig.h"

#include <float.h>
#include <string.h>

typedef struct shape {
    int64_t m, n, k;
} shape;

// Empty ones; then sizes just past a tile, a block of b, a k-block, a block of rows, and a span of
// columns; thin ones; and a square, which threads cut both ways.
static const shape shapes[] = {{0, 5, 3},     {4, 0, 3},      {5, 19, 0},     {1, 1, 1},
                               {70, 1, 9},    {9, 49, 33},    {16, 64, 32},   {11, 203, 767},
                               {13, 35, 769}, {5, 200, 1571}, {345, 17, 768}, {1, 1100, 97},
                               {4, 531, 131}, {130, 150, 140}};

enum { ORIENTATIONS = 4, QUIET_NAN = 0x7fc0 };

static float widened(uint16_t x) {
    uint32_t bits = (uint32_t)x << 16;
    float wide = 0;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

static void convert(test_rig *rig, int64_t count, stc_cpu_format from, const void *x,
                    stc_cpu_format to, void *y) {
    stc_cpu_convert(&rig->cpu, count, (stc_cpu_array){from, (void *)x}, (stc_cpu_array){to, y});
}

// It ends where a guarded array ends, or with two threads begins where one begins. It is not
// compared across threads.
static uint16_t *random_bf16(test_rig *rig, int64_t count) {
    int64_t doubles = (count + 3) / 4;
    uint16_t *array = (uint16_t *)zero_doubles(rig, doubles);
    array += rig->threads == 2 ? 0 : 4 * doubles - count;
    convert(rig, count, STC_CPU_F32, random_floats(rig, count, -1, 1), STC_CPU_BF16, array);
    return array;
}

// Its rows, or its columns if `transposed`, are padded with NaN, except after the last.
static stc_bf16_matrix random_matrix(test_rig *rig, int64_t rows, int64_t columns,
                                     bool transposed) {
    int64_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    int64_t stride = length + rig->index % 3;
    uint16_t *data = random_bf16(rig, lines && length ? (lines - 1) * stride + length : 0);
    for (int64_t line = 0; line + 1 < lines && length > 0; line++)
        for (int64_t i = length; i < stride; i++)
            data[line * stride + i] = QUIET_NAN;
    return transposed ? (stc_bf16_matrix){data, 1, stride} : (stc_bf16_matrix){data, stride, 1};
}

static uint16_t *element(stc_bf16_matrix x, int64_t row, int64_t column) {
    return (uint16_t *)x.data + row * x.row_stride + column * x.column_stride;
}

static stc_cpu_bf16_matmul make_matmul(test_rig *rig, shape size, int orientation, bool narrow) {
    stc_cpu_bf16_matmul matmul = {.m = size.m, .n = size.n, .k = size.k};
    matmul.a = random_matrix(rig, size.m, size.k, orientation & 1);
    matmul.b = random_matrix(rig, size.k, size.n, orientation & 2);
    if (narrow)
        matmul.c = (stc_cpu_array){STC_CPU_BF16, random_bf16(rig, size.m * size.n)};
    else
        matmul.c = (stc_cpu_array){STC_CPU_F32, random_floats(rig, size.m * size.n, -1, 1)};
    provide_workspace(rig, stc_cpu_bf16_matmul_workspace(size.m, size.n, size.k, matmul.c.format));
    return matmul;
}

// What c holds now.
static float *read_c(test_rig *rig, const stc_cpu_bf16_matmul *matmul) {
    float *c = blank_floats(rig, matmul->m * matmul->n);
    convert(rig, matmul->m * matmul->n, matmul->c.format, matmul->c.data, STC_CPU_F32, c);
    return c;
}

static float rounded_like_c(test_rig *rig, const stc_cpu_bf16_matmul *matmul, float x) {
    uint16_t narrow = 0;
    convert(rig, 1, STC_CPU_F32, &x, STC_CPU_BF16, &narrow);
    return matmul->c.format == STC_CPU_F32 ? x : widened(narrow);
}

// Runs it, and holds every `gap`th output against the chain of multiply-adds, to the bit, and
// against double precision.
static void expect_chain(test_rig *rig, const stc_cpu_bf16_matmul *matmul, int64_t gap) {
    const float *start = read_c(rig, matmul);
    stc_cpu_multiply_bf16(&rig->cpu, matmul);
    const float *c = read_c(rig, matmul);
    for (int64_t at = 0; at < matmul->m * matmul->n && rig->threads == 1; at += gap) {
        int64_t i = at / matmul->n, j = at % matmul->n;
        float chain =
            (matmul->accumulates ? start[at] : 0) + (matmul->bias ? widened(matmul->bias[j]) : 0);
        double exact = chain;
        for (int64_t p = 0; p < matmul->k; p++) {
            float left = widened(*element(matmul->a, i, p));
            float right = widened(*element(matmul->b, p, j));
            chain += left * right; // the product is exact
            exact += (double)left * right;
        }
        float residual = matmul->residual ? widened(matmul->residual[at]) : 0;
        exact += residual;
        double rounding = matmul->c.format == STC_CPU_BF16 ? 0x1p-8 * fabs(exact) : 0;
        expect_near(rig, "c against the chain", at, c[at],
                    rounded_like_c(rig, matmul, chain + residual), 0);
        expect_near(rig, "c", at, c[at], exact,
                    rounding + 2 * FLT_EPSILON * (double)(matmul->k + 1));
    }
}

static void (*current_check)(test_rig *rig);

static void check_if_able(test_rig *rig) {
    if (stc_cpu_multiplies_bf16(rig->cpu.isa))
        current_check(rig);
}

static void where_bf16_is_multiplied(int cases, void (*check)(test_rig *rig)) {
    if (!stc_cpu_multiplies_bf16(stc_isa_at(0)))
        cr_skip_test("this processor widens bf16");
    current_check = check;
    on_every_cpu(cases, check_if_able);
}

static void check_chain(test_rig *rig) {
    int variant = rig->index % (2 * ORIENTATIONS);
    stc_cpu_bf16_matmul matmul = make_matmul(rig, shapes[rig->index / (2 * ORIENTATIONS)],
                                             variant % ORIENTATIONS, variant >= ORIENTATIONS);
    expect_chain(rig, &matmul, 1);
}

Test(bf16_matmul, each_output_is_the_chain_of_f32_in_every_orientation) {
    where_bf16_is_multiplied(2 * ORIENTATIONS * COUNT_OF(shapes), check_chain);
}

static void check_edges(test_rig *rig) {
    shape size = {1 + rig->index % 19, 1 + rig->index % 113, 1 + rig->index % 37};
    stc_cpu_bf16_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS, rig->index % 3);
    matmul.bias = random_bf16(rig, size.n);
    matmul.residual = random_bf16(rig, size.m * size.n);
    matmul.accumulates = rig->index % 5 < 2;
    expect_chain(rig, &matmul, 1);
}

Test(bf16_matmul, tiles_of_every_height_width_and_depth_are_right) {
    where_bf16_is_multiplied(2 * 113, check_edges);
}

enum { ADDITIONS = 16 };

static void check_additions(test_rig *rig) {
    static const shape sizes[] = {{5, 19, 0}, {9, 49, 33}, {11, 103, 1571}};
    shape size = sizes[rig->index / ADDITIONS];
    stc_cpu_bf16_matmul matmul = make_matmul(rig, size, rig->index % 3, rig->index & 1);
    matmul.accumulates = rig->index & 2;
    matmul.bias = rig->index & 4 ? random_bf16(rig, size.n) : NULL;
    matmul.residual = rig->index & 8 ? random_bf16(rig, size.m * size.n) : NULL;
    expect_chain(rig, &matmul, 1);
}

Test(bf16_matmul, the_chain_starts_from_c_plus_the_bias_and_ends_with_the_residual) {
    where_bf16_is_multiplied(3 * ADDITIONS, check_additions);
}

// Some outputs come to a subnormal number or to NaN.
static void check_rounding_twice(test_rig *rig) {
    shape size = shapes[rig->index / 2];
    int64_t count = size.m * size.n;
    stc_cpu_bf16_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS, true);
    uint16_t *residual = random_bf16(rig, count);
    for (int64_t p = 0; p < size.k && count; p++)
        *element(matmul.a, 0, p) = 0;
    for (int64_t j = 0; j < size.n && count; j += 2)
        residual[j] = j % 4 ? QUIET_NAN : 0x0003;
    stc_cpu_multiply_bf16(&rig->cpu, &matmul);
    uint16_t *sum = random_bf16(rig, count);
    convert(rig, count, STC_CPU_BF16, matmul.c.data, STC_CPU_BF16, sum);
    stc_cpu_accumulate(&rig->cpu, count, (stc_cpu_array){STC_CPU_BF16, residual},
                       (stc_cpu_array){STC_CPU_BF16, sum});

    matmul.residual = residual;
    matmul.rounds_twice = true;
    if (rig->index % 2)
        matmul.c.data = residual;
    stc_cpu_multiply_bf16(&rig->cpu, &matmul);
    const float *fused = read_c(rig, &matmul);
    matmul.c.data = sum;
    expect_same_bits(rig, "c", count, fused, read_c(rig, &matmul));
}

Test(bf16_matmul, rounding_twice_gives_the_bits_of_a_separate_addition) {
    where_bf16_is_multiplied(2 * COUNT_OF(shapes), check_rounding_twice);
}

// Two blocks of rows, two spans of columns and two k-blocks.
static void check_spans(test_rig *rig) {
    shape size = {700, 790, 769};
    stc_cpu_bf16_matmul matmul = make_matmul(rig, size, 2, true);
    matmul.bias = random_bf16(rig, size.n);
    expect_chain(rig, &matmul, 101);
}

Test(bf16_matmul, a_bf16_c_too_large_for_the_workspace_is_still_rounded_once) {
    where_bf16_is_multiplied(1, check_spans);
}

static void check_nan(test_rig *rig) {
    const shape size = {9, 37, 13};
    stc_cpu_bf16_matmul matmul = make_matmul(rig, size, rig->index, rig->index >= ORIENTATIONS);
    *element(matmul.a, size.m - 1, size.k - 1) = QUIET_NAN;
    *element(matmul.b, 0, size.n - 1) = QUIET_NAN;
    stc_cpu_multiply_bf16(&rig->cpu, &matmul);
    const float *c = read_c(rig, &matmul);
    for (int64_t at = 0; at < size.m * size.n; at++) {
        if (at / size.n == size.m - 1 || at % size.n == size.n - 1)
            expect_nan(rig, "c", at, c[at]);
        else
            expect_near(rig, "c", at, c[at], 0, (double)size.k);
    }
}

Test(bf16_matmul, a_nan_fills_its_row_or_column_and_no_other) {
    where_bf16_is_multiplied(2 * ORIENTATIONS, check_nan);
}

// Each is a, b and their product. An odd k is padded, which must change none of these.
static void check_special(test_rig *rig) {
    static const uint16_t cases[][3] = {
        {0x7f80, 0xc000, 0xff80}, // infinity times -2
        {0xc000, 0x7f80, 0xff80},
        {0x0040, 0x7e80, 0x0000}, // 2^-127 counts as 0, even times 2^126
        {0x8080, 0x3f00, 0x8000}, // and so does -2^-126 / 2, which keeps its sign
    };
    const uint16_t *own = cases[rig->index / ORIENTATIONS];
    stc_cpu_bf16_matmul matmul = make_matmul(rig, (shape){2, 2, 1}, rig->index, false);
    *element(matmul.a, 0, 0) = own[0];
    *element(matmul.b, 0, 0) = own[1];
    stc_cpu_multiply_bf16(&rig->cpu, &matmul);
    expect_same_bits(rig, "c", 1, matmul.c.data, &(float){widened(own[2])});
}

Test(bf16_matmul, infinity_stays_and_a_subnormal_number_counts_as_zero) {
    where_bf16_is_multiplied(4 * ORIENTATIONS, check_special);
}
