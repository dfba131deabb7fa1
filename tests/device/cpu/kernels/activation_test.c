#include "device/cpu/kernels/rig.h"

#include <float.h>

enum { ACTIVATIONS = STC_CPU_TANH + 1 };

static double reference(stc_cpu_activation f, double x) {
    switch (f) {
    case STC_CPU_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    case STC_CPU_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case STC_CPU_SILU:
        return x / (1 + exp(-x));
    case STC_CPU_SIGMOID:
        return 1 / (1 + exp(-x));
    case STC_CPU_TANH:
        return tanh(x);
    case STC_CPU_RELU:
        break;
    }
    return x > 0 ? x : 0;
}

static double reference_slope(stc_cpu_activation f, double x) {
    double step = 1e-6 * fabs(x);
    return (reference(f, x + step) - reference(f, x - step)) / (2 * step);
}

static const struct {
    int64_t count;
    float reach;
} samples[] = {{0, 1}, {1, 1}, {7, 3}, {17, 3}, {1001, 100}, {1001, 1e30F}, {40003, 8}};

static void check_values(test_rig *rig) {
    stc_cpu_activation f = rig->index % ACTIVATIONS;
    int64_t count = samples[rig->index / ACTIVATIONS].count;
    float reach = samples[rig->index / ACTIVATIONS].reach;
    const float *x = random_floats(rig, count, -reach, reach);
    const float *dy = random_floats(rig, count, -1, 1);
    float *y = blank_floats(rig, count), *dx = blank_floats(rig, count);
    stc_cpu_activate(&rig->cpu, f, count, x, y);
    stc_cpu_activate_gradient(&rig->cpu, f, count, dy, x, dx);
    for (int64_t i = 0; i < count && rig->threads == 1; i++) {
        double expected = reference(f, x[i]);
        expect_near(rig, "y", i, y[i], expected, 1e-7 + 3e-7 * fabs(expected));
        expect_near(rig, "dx", i, dx[i], dy[i] * reference_slope(f, x[i]), 5e-7);
    }
}

Test(activation, values_and_gradients_agree_with_double_precision) {
    on_every_cpu(ACTIVATIONS * COUNT_OF(samples), check_values);
}

static void check_in_place(test_rig *rig) {
    enum { COUNT = 77 };
    stc_cpu_activation f = rig->index;
    float *x = random_floats(rig, COUNT, -4, 4), *dy = random_floats(rig, COUNT, -1, 1);
    float *y = blank_floats(rig, COUNT), *dx = blank_floats(rig, COUNT);
    float *over_x = copied_floats(rig, COUNT, x);
    stc_cpu_activate(&rig->cpu, f, COUNT, x, y);
    stc_cpu_activate_gradient(&rig->cpu, f, COUNT, dy, x, dx);
    stc_cpu_activate_gradient(&rig->cpu, f, COUNT, dy, over_x, over_x);
    stc_cpu_activate_gradient(&rig->cpu, f, COUNT, dy, x, dy);
    stc_cpu_activate(&rig->cpu, f, COUNT, x, x);
    expect_same_bits(rig, "y over x", COUNT, x, y);
    expect_same_bits(rig, "dx over x", COUNT, over_x, dx);
    expect_same_bits(rig, "dx over dy", COUNT, dy, dx);
}

Test(activation, an_output_may_be_an_input) {
    on_every_cpu(ACTIVATIONS, check_in_place);
}

static void check_not_finite(test_rig *rig) {
    enum { COUNT = 21 };
    stc_cpu_activation f = rig->index;
    float *x = blank_floats(rig, COUNT), *y = blank_floats(rig, COUNT);
    float *dx = blank_floats(rig, COUNT);
    for (int i = 0; i < COUNT; i += 2)
        x[i] = NAN; // the rest keep a NaN with its sign and payload bits set
    x[0] = INFINITY;
    stc_cpu_activate(&rig->cpu, f, COUNT, x, y);
    stc_cpu_activate_gradient(&rig->cpu, f, COUNT, random_floats(rig, COUNT, 1, 1), x, dx);
    expect_near(rig, "y", 0, y[0], reference(f, INFINITY), 0);
    for (int i = 1; i < COUNT; i++) {
        expect_nan(rig, "y", i, y[i]);
        expect_nan(rig, "dx", i, dx[i]);
    }
}

Test(activation, infinity_and_nan_come_through) {
    on_every_cpu(ACTIVATIONS, check_not_finite);
}

static void check_far_left(test_rig *rig) {
    enum { COUNT = 5000 };
    const float *x = random_floats(rig, COUNT, -120, -4);
    float *y = blank_floats(rig, COUNT), *dx = blank_floats(rig, COUNT);
    stc_cpu_activate(&rig->cpu, rig->index, COUNT, x, y);
    stc_cpu_activate_gradient(&rig->cpu, rig->index, COUNT, random_floats(rig, COUNT, 1e-6F, 1e-6F),
                              x, dx);
    for (int i = 0; i < COUNT; i++)
        if (fpclassify(y[i]) == FP_SUBNORMAL || fpclassify(dx[i]) == FP_SUBNORMAL)
            cr_assert_fail("activation %d gives a subnormal number at %g", rig->index, x[i]);
}

Test(activation, very_negative_inputs_give_no_subnormal_numbers) {
    on_every_cpu(ACTIVATIONS, check_far_left);
}

static void check_small_tanh(test_rig *rig) {
    enum { COUNT = 500 };
    float reach = powf(10, (float)-rig->index);
    const float *x = random_floats(rig, COUNT, -reach, reach);
    float *y = blank_floats(rig, COUNT);
    stc_cpu_activate(&rig->cpu, STC_CPU_TANH, COUNT, x, y);
    for (int i = 0; i < COUNT; i++) {
        double expected = reference(STC_CPU_TANH, x[i]);
        expect_near(rig, "y", i, y[i], expected, 3 * FLT_EPSILON * fabs(expected));
    }
}

Test(activation, tanh_keeps_its_relative_precision_near_zero) {
    on_every_cpu(8, check_small_tanh);
}
