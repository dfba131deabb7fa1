#include "base/random.h"
#include "device/cpu/kernels/rig.h"

static const struct {
    int64_t rows, columns;
} shapes[] = {{0, 5}, {5, 0}, {1, 1}, {9, 3}, {3, 37}, {1, 70001}, {521, 131}, {3, 2077}};

static void check_combine(test_rig *rig) {
    stc_cpu_operator op = rig->index % 2;
    int64_t rows = shapes[rig->index / 2].rows, columns = shapes[rig->index / 2].columns;
    int64_t count = rows * columns;
    float *a = random_floats(rig, count, -1, 1), *b = random_floats(rig, columns, -1, 1);
    float *y = blank_floats(rig, count), *expected = blank_floats(rig, count);
    for (int64_t i = 0; i < count; i++) {
        double left = a[i], right = b[i % columns];
        expected[i] = (float)(op == STC_CPU_ADD ? left + right : left * right);
    }
    stc_cpu_combine(&rig->cpu, op, rows, columns, a, b, y);
    expect_same_bits(rig, "y", count, y, expected);
    float *input = rows == 1 ? b : a;
    stc_cpu_combine(&rig->cpu, op, rows, columns, a, b, input);
    expect_same_bits(rig, "y over an input", count, input, expected);
}

Test(elementwise, a_row_combines_exactly_with_every_row_also_in_place) {
    on_every_cpu(2 * COUNT_OF(shapes), check_combine);
}

static void check_sum_rows(test_rig *rig) {
    int64_t rows = shapes[rig->index / ADDEND_KINDS].rows;
    int64_t columns = shapes[rig->index / ADDEND_KINDS].columns;
    const float *x = random_floats(rig, rows * columns, -1, 1), *start = NULL;
    float *y = blank_floats(rig, columns);
    const float *addend = make_addend(rig, rig->index % ADDEND_KINDS, columns, y, &start);
    stc_cpu_sum_rows(&rig->cpu, rows, columns, x, addend, y);
    for (int64_t j = 0; j < columns; j++) {
        double sum = start[j];
        for (int64_t i = 0; i < rows; i++)
            sum += x[i * columns + j];
        expect_near(rig, "y", j, y[j], sum, 2e-7 * (double)rows);
    }
}

Test(elementwise, rows_sum_onto_any_addend) {
    on_every_cpu(ADDEND_KINDS * COUNT_OF(shapes), check_sum_rows);
}

static void check_dropout(test_rig *rig) {
    static const double rates[] = {0.1, 0.75, 0, 0.5}; // thresholds on both sides of 2^31
    double rate = rates[rig->index % COUNT_OF(rates)];
    int64_t rows = shapes[rig->index / ADDEND_KINDS].rows;
    int64_t columns = shapes[rig->index / ADDEND_KINDS].columns, count = rows * columns;
    const uint64_t *keys = random_keys(rig, rows);
    float *x = random_floats(rig, count, 1, 2), *y = blank_floats(rig, count);
    const float *start = NULL;
    const float *addend = make_addend(rig, rig->index % ADDEND_KINDS, count, y, &start);
    stc_cpu_dropout(&rig->cpu, rows, columns, keys, rate, x, addend, y);
    for (int64_t i = 0; i < count && rig->threads == 1; i++) {
        uint32_t bits = stc_random_bits(keys[i / columns], (uint32_t)(i % columns));
        double kept = bits >= stc_dropout_threshold(rate) ? x[i] / (1 - rate) : 0;
        expect_near(rig, "y", i, y[i], start[i] + kept, 3e-7 * kept);
    }
    stc_cpu_dropout(&rig->cpu, rows, columns, keys, rate, x, addend ? start : NULL, x);
    expect_same_bits(rig, "y over x", count, x, y);
}

Test(elementwise, dropout_keeps_what_the_scalar_generator_keeps) {
    on_every_cpu(ADDEND_KINDS * COUNT_OF(shapes), check_dropout);
}
