// Activation functions. The matmul's epilogue and the separate kernel run this same code.
//
// All but ReLU are built on one exponential, `decay`, whose exponent is never positive. So nothing
// overflows, and the value and the slope share it.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ACTIVATION_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ACTIVATION_H

#include "device/cpu/kernels/generic/functions.h"

// A function's value and derivative. Whichever goes unused is optimized away.
typedef struct curve {
    vector value, slope;
} curve;

// 1 / (1 + e^-u), where u has the sign of x and decay = e^-|u|.
INLINE curve logistic(vector x, vector decay) {
    vector upper = 1.0F / (1.0F + decay), lower = decay * upper;
    return (curve){choose(x < 0.0F, lower, upper), lower * upper};
}

// decay = e^-2|x|
INLINE curve hyperbolic_tangent(vector x, vector decay) {
    static const float series[] = {-0.333331436F, 0.13325879F, -0.0530454516F, 0.0172413923F};
    vector inverse = 1.0F / (1.0F + decay);
    vector far = (1.0F - decay) * inverse; // cancels near 0, where the series takes over
    vector square = x * x;
    vector near = multiply_add(x * square, evaluate(series, 4, square), x);
    return (curve){choose(square < 0.25F, near, choose(x < 0.0F, -far, far)),
                   4.0F * decay * inverse * inverse};
}

// The standard normal distribution, with decay = e^(-x^2 / 2). Its tail beyond |x| is that times a
// smooth function of t = 1 / (1 + |x| / 4).
INLINE curve normal_distribution(vector x, vector decay) {
    static const float series[] = {0.0989534855F, 0.110502906F, 0.0326504782F, 0.263320327F,
                                   -0.245500013F, 0.328427255F, -0.0883544087F};
    const float peak = 0.398942280F; // 1 / sqrt(2 pi)
    vector t = 1.0F / multiply_add(negative_magnitude(x), splat(-0.25F), splat(1));
    vector tail = evaluate(series, 7, t) * t * decay;
    return (curve){choose(x < 0.0F, tail, 1.0F - tail), peak * decay};
}

// GELU's (1 + tanh(u / 2)) / 2 is the logistic function of u = sqrt(8 / pi) (x + 0.044715 x^3).
INLINE curve gelu_cubic(vector x) {
    const float linear = 1.59576912F, cubic = linear * 0.044715F;
    // The gate is flat long before |x| = 100. Left to overflow, x^2 would make its slope 0 * inf.
    vector minus_square = at_least(splat(-1e4F), -x * x);
    return (curve){x * multiply_add(x * x, splat(cubic), splat(linear)),
                   multiply_add(minus_square, splat(-3 * cubic), splat(linear))};
}

// x g(x), for a gate g.
INLINE curve gated(vector x, curve gate) {
    return (curve){x * gate.value, multiply_add(x, gate.slope, gate.value)};
}

INLINE vector decay_exponent(stc_cpu_activation f, vector x) {
    if (f == STC_CPU_GELU)
        return -0.5F * x * x;
    if (f == STC_CPU_GELU_TANH)
        return negative_magnitude(gelu_cubic(x).value);
    return negative_magnitude(f == STC_CPU_TANH ? x + x : x);
}

INLINE curve activation_curve(stc_cpu_activation f, vector x, vector decay) {
    switch (f) {
    case STC_CPU_GELU:
        return gated(x, normal_distribution(x, decay));
    case STC_CPU_GELU_TANH: {
        curve gate = logistic(x, decay);
        return gated(x, (curve){gate.value, gate.slope * gelu_cubic(x).slope});
    }
    case STC_CPU_SILU:
        return gated(x, logistic(x, decay));
    case STC_CPU_SIGMOID:
        return logistic(x, decay);
    case STC_CPU_TANH:
        return hyperbolic_tangent(x, decay);
    case STC_CPU_RELU:
        break;
    }
    vector positive = at_least(splat(0), x);
    return (curve){positive, choose(x > 0.0F, splat(1), positive)};
}

// Does up to CHAINS vectors from `first` on, as far as they come before `end`.
INLINE void activate_vectors(stc_cpu_activation f, int vectors, int64_t first, int64_t end,
                             const float *x, const float *dy, float *output) {
    vector xs[CHAINS], decays[CHAINS];
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        xs[j] = load_before(x + first, j * LANES, end - first);
        decays[j] = decay_exponent(f, xs[j]);
    }
    exponentials(vectors, decays);
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        curve y = activation_curve(f, xs[j], decays[j]);
        store_before(output + first, j * LANES, end - first,
                     dy ? load_before(dy + first, j * LANES, end - first) * y.slope : y.value);
    }
}

// `f` is a constant, so that each activation gets loops of its own.
INLINE void activate_with(stc_cpu_activation f, int64_t count, const float *x, const float *dy,
                          float *output) {
    int64_t i = 0;
    for (; !dy && i + CHAINED_LANES <= count; i += CHAINED_LANES)
        activate_vectors(f, CHAINS, i, i + CHAINED_LANES, x, NULL, output);
    for (; dy && i + CHAINED_LANES <= count; i += CHAINED_LANES)
        activate_vectors(f, CHAINS, i, i + CHAINED_LANES, x, dy, output);
    for (; i < count; i += LANES)
        activate_vectors(f, 1, i, count, x, dy, output);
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

static void activation_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_activation_args *args = context;
    activate(args->f, range.end - range.begin, args->x + range.begin,
             advance_optional(args->dy, range.begin), args->output + range.begin);
}

// Like activate_vectors.
INLINE void swiglu_vectors(const stc_swiglu_args *args, int vectors, int64_t first, int64_t end) {
    vector gates[CHAINS], decays[CHAINS];
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        gates[j] = load_before(args->gate + first, j * LANES, end - first);
        decays[j] = decay_exponent(STC_CPU_SILU, gates[j]);
    }
    exponentials(vectors, decays);
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        curve gate = activation_curve(STC_CPU_SILU, gates[j], decays[j]);
        vector up = load_before(args->up + first, j * LANES, end - first);
        vector output = gate.value * up;
        if (args->dy) {
            vector dy = load_before(args->dy + first, j * LANES, end - first);
            store_before(args->dup + first, j * LANES, end - first, dy * gate.value);
            output = dy * up * gate.slope;
        }
        store_before(args->output + first, j * LANES, end - first, output);
    }
}

static void swiglu_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_swiglu_args args = *(const stc_swiglu_args *)context;
    int64_t i = range.begin;
    for (; i + CHAINED_LANES <= range.end; i += CHAINED_LANES)
        swiglu_vectors(&args, CHAINS, i, i + CHAINED_LANES);
    for (; i < range.end; i += LANES)
        swiglu_vectors(&args, 1, i, range.end);
}

#endif
