#include "device/cpu/kernels/rig.h"

static const struct {
    int64_t rows, columns;
    float offset; // of the inputs, whose spread is about 1
} shapes[] = {{0, 9, 0},  {2, 1, 0},    {5, 3, 0},     {3, 64, 0},
              {7, 77, 1}, {2, 2500, 0}, {301, 259, 0}, {4, 384, 100}};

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
    stc_cpu_norm_input_gradient(&rig->cpu, norm, dy, addend, dx);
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
    stc_cpu_norm_input_gradient(&rig->cpu, norm, dy, addend ? start : NULL, dy);
    expect_same_bits(rig, "dx over dy", count, dy, dx);
}

Test(norm, the_input_gradient_agrees_with_double_precision_also_in_place) {
    on_every_cpu(VARIANTS * COUNT_OF(shapes), check_input_gradient);
}

static void check_gain_gradient(test_rig *rig) {
    example made = make_example(rig);
    int64_t rows = made.norm.rows, columns = made.norm.columns;
    stc_cpu_normalize(&rig->cpu, &made.norm, blank_floats(rig, rows * columns));
    made.norm.gain = made.norm.bias = NULL;
    const float *dy = random_floats(rig, rows * columns, -1, 1), *start = NULL;
    float *dgain = blank_floats(rig, columns);
    const float *addend = make_addend(rig, rig->index % ADDEND_KINDS, columns, dgain, &start);
    stc_cpu_norm_gain_gradient(&rig->cpu, &made.norm, dy, addend, dgain);
    for (int64_t j = 0; j < columns; j++) {
        double sum = start[j];
        for (int64_t i = 0; i < rows; i++)
            sum += dy[i * columns + j] * made.z[i * columns + j];
        expect_near(rig, "dgain", j, dgain[j], sum, made.tolerance * (double)rows / 2);
    }
}

Test(norm, the_gain_gradient_agrees_with_double_precision_and_reads_no_gain) {
    on_every_cpu(VARIANTS * COUNT_OF(shapes), check_gain_gradient);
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
