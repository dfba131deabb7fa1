#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/rig.h"
#include "device/cpu/kernels/sliced_matmul.h"

typedef struct shape {
    int64_t m, n, rest;
    int slices, parts;
} shape;

// Empty ones, thin ones, a slice deeper than a k-block, and several cells down and across.
static const shape shapes[] = {{0, 5, 3, 2, 1},   {4, 0, 3, 2, 1},     {5, 19, 0, 4, 3},
                               {1, 1, 1, 8, 1},   {2, 37, 7, 8, 3},    {1, 1100, 33, 4, 1},
                               {13, 35, 9, 1, 3}, {23, 50, 5, 2, 3},   {11, 21, 777, 2, 1},
                               {70, 1, 3, 4, 1},  {390, 197, 3, 8, 1}, {400, 17, 41, 4, 3}};

// How a case varies. Each shape meets every orientation with every format of b.
enum { ORIENTATIONS = 4, FORMATS = 3, VARIANTS = ORIENTATIONS * FORMATS };

typedef struct operand {
    stc_cpu_operand stored;
    const float *values; // with the same strides
} operand;

static operand random_operand(test_rig *rig, int64_t rows, int64_t columns, bool transposed,
                              stc_cpu_format format) {
    int64_t count = rows * columns;
    stc_cpu_array wide = {STC_CPU_F32, random_floats(rig, count, -1, 1)}, stored = wide;
    if (format != STC_CPU_F32) {
        int64_t doubles = (count + 3) / 4;
        uint16_t *narrow = (uint16_t *)zero_doubles(rig, doubles);
        stored = (stc_cpu_array){format, narrow + (rig->threads == 2 ? 0 : 4 * doubles - count)};
        stc_cpu_convert(&rig->cpu, count, wide, stored);
        stc_cpu_convert(&rig->cpu, count, stored, wide);
    }
    return (operand){{stored, transposed ? 1 : columns, transposed ? rows : 1}, wide.data};
}

static float element(operand x, int64_t row, int64_t column) {
    return x.values[row * x.stored.row_stride + column * x.stored.column_stride];
}

static float expected_output(const test_rig *rig, shape size, operand a, operand b, int64_t i,
                             int64_t j) {
    float sums[8] = {0};
    for (int64_t k = 0; k < size.parts * size.rest * size.slices; k++) {
        float *sum = &sums[k / size.rest % size.slices], x = element(a, i, k), y = element(b, k, j);
        *sum = rig->cpu.isa->fused ? fmaf(x, y, *sum) : x * y + *sum;
    }
    for (int width = 1; width < size.slices; width *= 2)
        for (int slice = 0; slice < size.slices; slice += 2 * width)
            sums[slice] += sums[slice + width];
    return sums[0];
}

static void check_tree(test_rig *rig) {
    shape size = shapes[rig->index / VARIANTS];
    int64_t k = size.parts * size.rest * size.slices, count = size.m * size.n;
    stc_cpu_format format = (stc_cpu_format)(rig->index / ORIENTATIONS % FORMATS);
    bool both_bf16 = format == STC_CPU_BF16 && stc_cpu_multiplies_bf16(rig->cpu.isa);
    operand a = random_operand(rig, size.m, k, rig->index & 1, both_bf16 ? format : STC_CPU_F32);
    operand b = random_operand(rig, k, size.n, rig->index & 2, format);
    float *c = blank_floats(rig, count);
    const float *before = NULL;
    stc_cpu_sliced_matmul matmul = {
        size.m,
        size.n,
        k,
        size.slices,
        size.parts,
        a.stored,
        b.stored,
        .addend = make_addend(rig, rig->index % ADDEND_KINDS, count, c, &before),
        .c = {STC_CPU_F32, c}};
    provide_workspace(rig, stc_cpu_sliced_matmul_workspace(rig->cpu.isa, &matmul));
    stc_cpu_multiply_sliced(&rig->cpu, &matmul);
    for (int64_t at = 0; at < count && rig->threads == 1; at += 1 + count / 2000)
        expect_near(rig, "c", at, c[at],
                    before[at] + expected_output(rig, size, a, b, at / size.n, at % size.n), 0);
    if (!both_bf16 || matmul.addend)
        return;
    stc_cpu_array rounded = {STC_CPU_BF16, zero_doubles(rig, count)};
    stc_cpu_array direct = matmul.c = (stc_cpu_array){STC_CPU_BF16, zero_doubles(rig, count)};
    provide_workspace(rig, stc_cpu_sliced_matmul_workspace(rig->cpu.isa, &matmul));
    stc_cpu_multiply_sliced(&rig->cpu, &matmul);
    stc_cpu_convert(&rig->cpu, count, (stc_cpu_array){STC_CPU_F32, c}, rounded);
    expect_same_bits(rig, "the rounded c", (count + 1) / 2, direct.data, rounded.data);
}

Test(sliced_matmul, each_output_is_its_addend_plus_a_tree_of_chains) {
    on_every_cpu(COUNT_OF(shapes) * VARIANTS, check_tree);
}
