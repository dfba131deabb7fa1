#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rig.h"
#include "ops/storage/blocks.h"

#include <float.h>

typedef struct shape {
    int64_t m, n, k;
} shape;

// Empty ones; then sizes just past a tile, a k-block, a block of b, and a block of packed rows;
// a square, which threads cut both ways; thin ones that threads share; LoRA's; and one whose packed
// rows fill the workspace.
static const shape shapes[] = {{0, 5, 3},       {4, 0, 3},      {5, 19, 0},     {1, 1, 1},
                               {1, 333, 70},    {70, 1, 9},     {13, 17, 5},    {64, 128, 32},
                               {11, 35, 777},   {13, 200, 523}, {9, 283, 270},  {1100, 37, 21},
                               {125, 130, 120}, {1, 1100, 96},  {8, 531, 131},  {31, 16, 600},
                               {16, 80, 45},    {20, 48, 16},   {343, 70, 576}, {29, 8, 33}};

enum { ORIENTATIONS = 4 };

// Its rows, or its columns if `transposed`, are padded with NaN, except after the last.
static stc_matrix random_matrix(test_rig *rig, int64_t rows, int64_t columns, bool transposed) {
    int64_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    int64_t stride = length + rig->index % 3;
    int64_t count = lines && length ? (lines - 1) * stride + length : 0;
    float *data = random_floats(rig, count, -1, 1);
    for (int64_t line = 0; line + 1 < lines && length > 0; line++)
        for (int64_t i = length; i < stride; i++)
            data[line * stride + i] = NAN;
    return transposed ? (stc_matrix){data, 1, stride} : (stc_matrix){data, stride, 1};
}

static stc_cpu_matmul make_matmul(test_rig *rig, shape size, int orientation) {
    stc_cpu_matmul matmul = {.m = size.m, .n = size.n, .k = size.k};
    matmul.a = random_matrix(rig, size.m, size.k, orientation & 1);
    matmul.b = random_matrix(rig, size.k, size.n, orientation & 2);
    matmul.c = blank_floats(rig, size.m * size.n);
    provide_workspace(rig, stc_cpu_matmul_workspace(rig->cpu.isa, size.m, size.n, size.k));
    return matmul;
}

// Holds c against the chain that kernels.h promises, to the bit, and against double precision.
static void expect_chain(const test_rig *rig, const stc_cpu_matmul *matmul, const float *start) {
    stc_matrix a = matmul->a, b = matmul->b;
    for (int64_t at = 0; at < matmul->m * matmul->n && rig->threads == 1; at++) {
        int64_t i = at / matmul->n, j = at % matmul->n;
        float chain = (start ? start[at] : 0) + (matmul->bias ? matmul->bias[j] : 0);
        double exact = chain;
        for (int64_t p = 0; p < matmul->k; p++) {
            float left = a.data[i * a.row_stride + p * a.column_stride];
            float right = b.data[p * b.row_stride + j * b.column_stride];
            chain = rig->cpu.isa->fused ? fmaf(left, right, chain) : left * right + chain;
            exact += (double)left * right;
        }
        expect_near(rig, "c against the chain", at, matmul->c[at], chain, 0);
        expect_near(rig, "c", at, matmul->c[at], exact, 2 * FLT_EPSILON * (double)matmul->k);
    }
}

static void check_chain(test_rig *rig) {
    shape size = shapes[rig->index / ORIENTATIONS];
    stc_cpu_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS);
    stc_cpu_multiply(&rig->cpu, &matmul);
    expect_chain(rig, &matmul, NULL);
}

Test(matmul, each_output_is_one_chain_of_multiply_adds_in_every_orientation) {
    on_every_cpu(ORIENTATIONS * COUNT_OF(shapes), check_chain);
}

static void check_edges(test_rig *rig) {
    shape size = {1 + rig->index % 17, 1 + rig->index % 131, 1 + rig->index % 11};
    stc_cpu_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS);
    stc_cpu_multiply(&rig->cpu, &matmul);
    expect_chain(rig, &matmul, NULL);
}

Test(matmul, tiles_of_every_height_and_width_are_right) {
    on_every_cpu(2 * 17 * ORIENTATIONS, check_edges);
}

enum { STARTS = 2 * ADDEND_KINDS };

static void check_start(test_rig *rig) {
    shape size = shapes[rig->index / STARTS];
    stc_cpu_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS);
    const float *start = NULL;
    matmul.addend = make_addend(rig, rig->index % ADDEND_KINDS, size.m * size.n, matmul.c, &start);
    matmul.bias = rig->index % 2 ? random_floats(rig, size.n, -1, 1) : NULL;
    stc_cpu_multiply(&rig->cpu, &matmul);
    expect_chain(rig, &matmul, start);
}

Test(matmul, the_chain_starts_from_the_addend_plus_the_bias) {
    on_every_cpu(STARTS * COUNT_OF(shapes), check_start);
}

static void check_kept_pack(test_rig *rig) {
    shape size = shapes[rig->index / ORIENTATIONS];
    stc_cpu_matmul matmul = make_matmul(rig, size, rig->index % ORIENTATIONS);
    stc_cpu_multiply(&rig->cpu, &matmul);

    int64_t bytes = stc_cpu_prepack_bytes(rig->cpu.isa, size.k, size.n);
    float *packed = blank_floats(rig, (bytes + 63) / 64 * 16);
    stc_cpu_prepack(&rig->cpu, size.k, size.n, matmul.b, packed);
    stc_cpu_matmul prepacked = matmul;
    prepacked.b.data = NULL;
    prepacked.prepacked_b = packed;
    prepacked.c = blank_floats(rig, size.m * size.n);
    stc_cpu_multiply(&rig->cpu, &prepacked);
    expect_same_bits(rig, "c", size.m * size.n, prepacked.c, matmul.c);
}

Test(matmul, a_prepacked_b_replaces_b_and_changes_no_bit) {
    on_every_cpu(ORIENTATIONS * COUNT_OF(shapes), check_kept_pack);
}

// Random blocks, which the values are made to agree with.
static void *quantized_blocks(test_rig *rig, stc_cpu_format format, int64_t count, float *values) {
    static const float nf4[] = STC_NF4_VALUES;
    int64_t bytes = format == STC_CPU_NF4 ? sizeof(stc_nf4_block) : sizeof(stc_int8_block);
    void *blocks = random_floats(
        rig, (count + STC_QUANTIZED_BLOCK - 1) / STC_QUANTIZED_BLOCK * bytes / 4, -1, 1);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = i / STC_QUANTIZED_BLOCK, at = i % STC_QUANTIZED_BLOCK;
        if (format == STC_CPU_NF4) {
            const stc_nf4_block *block = (const stc_nf4_block *)blocks + index;
            values[i] = nf4[block->codes[at / 2] >> (at % 2 ? 0 : 4) & 0xf] * block->absmax;
        } else {
            const stc_int8_block *block = (const stc_int8_block *)blocks + index;
            values[i] = stc_int8_value(block->codes[at], block->absmax);
        }
    }
    return blocks;
}

static const shape stored_shapes[] = {{1, 1, 1},     {3, 37, 19},    {1, 531, 131},
                                      {2, 64, 128},  {13, 17, 5},    {64, 128, 32},
                                      {9, 283, 270}, {25, 320, 300}, {30, 16, 70}};

static void check_stored_b(test_rig *rig) {
    shape size = stored_shapes[rig->index / 8];
    stc_cpu_matmul wide = make_matmul(rig, size, rig->index & 4 ? 2 : 0), stored = wide;
    int64_t count = (size.k - 1) * wide.b.row_stride + (size.n - 1) * wide.b.column_stride + 1;
    stc_cpu_array b = {STC_CPU_F32, (float *)wide.b.data};
    stc_cpu_array kept = {(stc_cpu_format)(STC_CPU_BF16 + rig->index % 4), NULL};
    if (kept.format == STC_CPU_NF4 || kept.format == STC_CPU_INT8) {
        kept.data = quantized_blocks(rig, kept.format, count, b.data);
        float *decoded = blank_floats(rig, count);
        stc_cpu_convert(&rig->cpu, count, kept, (stc_cpu_array){STC_CPU_F32, decoded});
        expect_same_bits(rig, "b", count, decoded, b.data);
    } else {
        kept.data = blank_floats(rig, (count + 1) / 2);
        stc_cpu_convert(&rig->cpu, count, b, kept);
        stc_cpu_convert(&rig->cpu, count, kept, b);
    }
    stored.b.data = kept.data;
    stored.b_format = kept.format;
    stored.c = blank_floats(rig, size.m * size.n);
    stc_cpu_multiply(&rig->cpu, &wide);
    stc_cpu_multiply(&rig->cpu, &stored);
    expect_same_bits(rig, "c", size.m * size.n, stored.c, wide.c);
}

Test(matmul, a_16_bit_or_quantized_b_is_read_as_if_it_had_been_decoded) {
    on_every_cpu(8 * COUNT_OF(stored_shapes), check_stored_b);
}

static void check_epilogues(test_rig *rig) {
    shape size = shapes[rig->index % COUNT_OF(shapes)];
    int64_t count = size.m * size.n;
    stc_cpu_activation f = (rig->index + rig->index / COUNT_OF(shapes)) % (STC_CPU_TANH + 1);
    stc_cpu_matmul plain = make_matmul(rig, size, rig->index % ORIENTATIONS);
    plain.bias = random_floats(rig, size.n, -1, 1);
    plain.activation = f;
    plain.operand = random_floats(rig, count, -3, 3);
    float *activated = blank_floats(rig, count), *gradient = blank_floats(rig, count);
    stc_cpu_multiply(&rig->cpu, &plain);
    stc_cpu_activate(&rig->cpu, f, count, plain.c, activated);
    stc_cpu_activate_gradient(&rig->cpu, f, count, plain.c, plain.operand, gradient);

    stc_cpu_matmul fused = plain;
    fused.c = blank_floats(rig, count);
    fused.activated = blank_floats(rig, count);
    fused.epilogue = STC_CPU_ACTIVATE;
    stc_cpu_multiply(&rig->cpu, &fused);
    expect_same_bits(rig, "c", count, fused.c, plain.c);
    expect_same_bits(rig, "activated", count, fused.activated, activated);

    fused.activated = fused.c;
    stc_cpu_multiply(&rig->cpu, &fused);
    expect_same_bits(rig, "activated over c", count, fused.c, activated);

    fused.epilogue = STC_CPU_ACTIVATE_GRADIENT;
    stc_cpu_multiply(&rig->cpu, &fused);
    expect_same_bits(rig, "gradient", count, fused.c, gradient);

    fused.epilogue = STC_CPU_ADD_RESIDUAL;
    stc_cpu_multiply(&rig->cpu, &fused);
    stc_cpu_combine(&rig->cpu, STC_CPU_ADD, 1, count, plain.c, plain.operand, plain.c);
    expect_same_bits(rig, "residual", count, fused.c, plain.c);
}

Test(matmul, an_epilogue_gives_the_bits_of_the_separate_kernel) {
    on_every_cpu(2 * COUNT_OF(shapes), check_epilogues);
}

static void check_nan(test_rig *rig) {
    const shape size = {9, 37, 12};
    stc_cpu_matmul matmul = make_matmul(rig, size, rig->index);
    ((float *)matmul.a.data)[(size.m - 1) * matmul.a.row_stride] = NAN;
    ((float *)matmul.b.data)[(size.n - 1) * matmul.b.column_stride] = NAN;
    stc_cpu_multiply(&rig->cpu, &matmul);
    for (int64_t at = 0; at < size.m * size.n; at++) {
        if (at / size.n == size.m - 1 || at % size.n == size.n - 1)
            expect_nan(rig, "c", at, matmul.c[at]);
        else
            expect_near(rig, "c", at, matmul.c[at], 0, (double)size.k);
    }
}

Test(matmul, a_nan_fills_its_row_or_column_and_no_other) {
    on_every_cpu(ORIENTATIONS, check_nan);
}
