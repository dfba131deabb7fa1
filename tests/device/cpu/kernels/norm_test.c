#include "device/cpu/kernels/rig.h"

static const struct {
    int64_t rows, columns;
    float offset; // of the inputs, whose spread is about 1
} shapes[] = {{0, 9, 0},    {2, 1, 0},     {5, 3, 0},     {3, 64, 0},  {7, 77, 1},
              {2, 2500, 0}, {301, 259, 0}, {4, 384, 100}, {39, 130, 0}};

enum { VARIANTS = 2 * ADDEND_KINDS };

// A norm, and the statistics and normalized rows that it should find.
typedef struct example {
    stc_cpu_norm norm;
    double *inverse_deviation, *z;
    double tolerance; // for a result near 1: rounding the mean costs more as the offset grows
} example;

static example make_example(test_rig *rig) {
    int64_t rows = shapes[rig->index / VARIANTS].rows;
    int64_t columns = shapes[rig->index / VARIANTS].columns;
    float offset = shapes[rig->index / VARIANTS].offset;
    example made = {.norm = {rows, columns, .centered = rig->index % 2, .epsilon = 0.01F}};
    const float *x = made.norm.x = random_floats(rig, rows * columns, offset - 2, offset + 2);
    made.norm.gain = random_floats(rig, columns, -1, 1);
    made.norm.bias = rig->index % 3 ? random_floats(rig, columns, -1, 1) : NULL;
    made.norm.statistics = blank_floats(rig, 2 * rows);
    made.inverse_deviation = zero_doubles(rig, rows);
    made.z = zero_doubles(rig, rows * columns);
    made.tolerance = 1e-6 + 2e-7 * offset;
    for (int64_t i = 0; i < rows; i++, x += columns) {
        double mean = 0, variance = 0;
        for (int64_t j = 0; j < columns && made.norm.centered; j++)
            mean += x[j] / (double)columns;
        for (int64_t j = 0; j < columns; j++)
            variance += (x[j] - mean) * (x[j] - mean) / (double)columns;
        made.inverse_deviation[i] = 1 / sqrt(variance + made.norm.epsilon);
        for (int64_t j = 0; j < columns; j++)
            made.z[i * columns + j] = (x[j] - mean) * made.inverse_deviation[i];
    }
    return made;
}

static void check_forward(test_rig *rig) {
    example made = make_example(rig);
    const stc_cpu_norm *norm = &made.norm;
    float *y = blank_floats(rig, norm->rows * norm->columns);
    stc_cpu_normalize(&rig->cpu, norm, y);
    for (int64_t i = 0; i < norm->rows; i++) {
        double inverse = made.inverse_deviation[i];
        double mean = norm->x[i * norm->columns] - made.z[i * norm->columns] / inverse;
        expect_near(rig, "mean", i, norm->statistics[2 * i], mean, made.tolerance);
        expect_near(rig, "inverse", i, norm->statistics[2 * i + 1], inverse, 1e-6 * inverse);
        for (int64_t j = 0, at = i * norm->columns; j < norm->columns; j++, at++) {
            double expected = made.z[at] * norm->gain[j] + (norm->bias ? norm->bias[j] : 0);
            expect_near(rig, "y", at, y[at], expected, made.tolerance);
        }
    }
}

Test(norm, layer_norm_and_rms_norm_agree_with_double_precision) {
    on_every_cpu(VARIANTS * COUNT_OF(shapes), check_forward);
}

static void check_input_gradient(test_rig *rig) {
    example made = make_example(rig);
    const stc_cpu_norm *norm = &made.norm;
    int64_t columns = norm->columns, count = norm->rows * columns;
    stc_cpu_normalize(&rig->cpu, norm, blank_floats(rig, count));
    float *dy = random_floats(rig, count, -1, 1), *dx = blank_floats(rig, count);
    const float *start = NULL;
    const float *addend = make_addend(rig, rig->index % ADDEND_KINDS, count, dx, &start);
    stc_cpu_norm_sums sums = {.chunks = stc_cut_into_chunks(1, norm->rows, 1)};
    stc_cpu_norm_gradient(&rig->cpu, norm, dy, addend, dx, sums);
    for (int64_t i = 0; i < norm->rows; i++) {
        double mean = 0, moment = 0, inverse = made.inverse_deviation[i];
        for (int64_t j = 0, at = i * columns; j < columns; j++, at++) {
            double g = (double)dy[at] * norm->gain[j];
            mean += norm->centered ? g / (double)columns : 0;
            moment += g * made.z[at] / (double)columns;
        }
        for (int64_t j = 0, at = i * columns; j < columns; j++, at++) {
            double expected =
                ((double)dy[at] * norm->gain[j] - mean - made.z[at] * moment) * inverse;
            expect_near(rig, "dx", at, dx[at], start[at] + expected,
                        made.tolerance * fmax(inverse, 1));
        }
    }
    sums.gain = blank_floats(rig, count);
    stc_cpu_norm_gradient(&rig->cpu, norm, dy, addend ? start : NULL, dy, sums);
    expect_same_bits(rig, "dx over dy, with sums", count, dy, dx);
}

Test(norm, the_input_gradient_agrees_with_double_precision_also_in_place) {
    on_every_cpu(VARIANTS * COUNT_OF(shapes), check_input_gradient);
}

static void check_sums(test_rig *rig) {
    enum { CHUNK_ROWS = 4 };
    example made = make_example(rig);
    int64_t rows = made.norm.rows, columns = made.norm.columns;
    int64_t count = (rows + CHUNK_ROWS - 1) / CHUNK_ROWS * columns;
    stc_cpu_normalize(&rig->cpu, &made.norm, blank_floats(rig, rows * columns));
    const float *dy = random_floats(rig, rows * columns, -1, 1);
    stc_cpu_norm_sums sums = {stc_cut_into_chunks(1, rows, CHUNK_ROWS), blank_floats(rig, count),
                              made.norm.bias ? blank_floats(rig, count) : NULL};
    stc_cpu_norm_gradient(&rig->cpu, &made.norm, dy, NULL, blank_floats(rig, rows * columns), sums);
    double *gain = zero_doubles(rig, count), *bias = zero_doubles(rig, count);
    for (int64_t at = 0; at < rows * columns; at++) {
        int64_t sum = at / columns / CHUNK_ROWS * columns + at % columns;
        gain[sum] += dy[at] * made.z[at];
        bias[sum] += dy[at];
    }
    for (int64_t i = 0; i < count; i++) {
        expect_near(rig, "gain", i, sums.gain[i], gain[i], made.tolerance * CHUNK_ROWS / 2);
        if (sums.bias)
            expect_near(rig, "bias", i, sums.bias[i], bias[i], 1e-6);
    }
}

Test(norm, the_sums_for_the_gain_and_the_bias_agree_with_double_precision) {
    on_every_cpu(VARIANTS * COUNT_OF(shapes), check_sums);
}

static void check_nan(test_rig *rig) {
    const int64_t columns = 19;
    float *x = random_floats(rig, 2 * columns, -1, 1), *y = blank_floats(rig, 2 * columns);
    x[columns - 1] = NAN;
    stc_cpu_norm norm = {2, columns, .centered = rig->index, .epsilon = 1e-5F, .x = x};
    norm.gain = random_floats(rig, columns, 1, 1);
    norm.statistics = blank_floats(rig, 4);
    stc_cpu_normalize(&rig->cpu, &norm, y);
    for (int64_t j = 0; j < columns; j++) {
        expect_nan(rig, "y", j, y[j]);
        expect_near(rig, "y", columns + j, y[columns + j], 0, sqrt((double)columns));
    }
}

Test(norm, a_nan_fills_its_row_and_no_other) {
    on_every_cpu(2, check_nan);
}
