// Activation functions. The product's epilogue and the separate kernel run this same code.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ACTIVATION_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ACTIVATION_H

#include "device/cpu/kernels/generic/functions.h"

// x g(x), for a gate g.
INLINE curve gated(vector x, curve gate) {
    return (curve){x * gate.value, multiply_add(x, gate.slope, gate.value)};
}

// (1 + tanh u) / 2 is the logistic function of 2u, where u = sqrt(2 / pi) (x + 0.044715 x^3).
INLINE curve gelu_tanh_gate(vector x) {
    const float linear = 1.59576912F, cubic = linear * 0.044715F;
    // The gate is flat long before |x| = 100. Left to overflow, x^2 would make its slope 0 * inf.
    vector minus_square = at_least(splat(-1e4F), -x * x);
    curve gate = logistic(x * multiply_add(minus_square, splat(-cubic), splat(linear)));
    gate.slope *= multiply_add(minus_square, splat(-3 * cubic), splat(linear));
    return gate;
}

INLINE curve activation_curve(stc_cpu_activation f, vector x) {
    switch (f) {
    case STC_CPU_GELU:
        return gated(x, normal_distribution(x));
    case STC_CPU_GELU_TANH:
        return gated(x, gelu_tanh_gate(x));
    case STC_CPU_SILU:
        return gated(x, logistic(x));
    case STC_CPU_SIGMOID:
        return logistic(x);
    case STC_CPU_TANH:
        return hyperbolic_tangent(x);
    case STC_CPU_RELU:
        break;
    }
    vector positive = at_least(splat(0), x);
    return (curve){positive, choose(x > 0.0F, splat(1), positive)};
}

// `f` is a constant, so that each activation gets loops of its own.
INLINE void activate_with(stc_cpu_activation f, int64_t count, const float *x, const float *dy,
                          float *output) {
    if (!dy) {
        for (int64_t i = 0; i < count; i += LANES)
            store_before(output, i, count, activation_curve(f, load_before(x, i, count)).value);
        return;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vector slope = activation_curve(f, load_before(x, i, count)).slope;
        store_before(output, i, count, load_before(dy, i, count) * slope);
    }
}

// output = f(x) if dy is NULL, and dy * f'(x) otherwise.
static void activate(stc_cpu_activation f, int64_t count, const float *x, const float *dy,
                     float *output) {
#define CASE(constant)                                                                             \
    case constant:                                                                                 \
        activate_with(constant, count, x, dy, output);                                             \
        break
    switch (f) {
        CASE(STC_CPU_RELU);
        CASE(STC_CPU_GELU);
        CASE(STC_CPU_GELU_TANH);
        CASE(STC_CPU_SILU);
        CASE(STC_CPU_SIGMOID);
        CASE(STC_CPU_TANH);
    }
#undef CASE
}

static void activation_routine(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_activation_job *job = context;
    activate(job->f, range.end - range.begin, job->x + range.begin,
             advance_optional(job->dy, range.begin), job->output + range.begin);
}

#endif
