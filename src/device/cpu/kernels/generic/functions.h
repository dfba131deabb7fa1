// Transcendental functions and random bits on vectors. Each gives NaN for NaN.
//
// The polynomials are minimax fits, found by Lawson's reweighted least squares, lowest power first.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_FUNCTIONS_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_FUNCTIONS_H

#include "base/random.h"
#include "device/cpu/kernels/generic/vector.h"

INLINE vector evaluate(const float *coefficients, int count, vector x) {
    vector sum = splat(coefficients[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

// e^x for x up to 88, within 2e-7 of its value. Below -64 it is 0: the true value, under 2e-28,
// would turn subnormal in the products that follow, and subnormals slow some cores a hundredfold.
INLINE vector exponential(vector x) {
    static const float series[] = {1.0F,         0.999999702F,  0.499991477F,
                                   0.166676372F, 0.0418981165F, 0.00829029083F};
    const float cutoff = -64, log2_e = 1.44269504F;
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F; // n * ln2_high is exact

    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. With
    // the exponent's bias added too, a shift makes it 2^n.
    const vector rounder = splat(0x1.8p23F + 127);
    vector bounded = at_least(splat(cutoff), x);
    vector shifted = multiply_add(bounded, splat(log2_e), rounder);
    vector n = shifted - rounder;
    vector r = multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), bounded));
    vector power = (vector)((words)shifted << 23);
    return evaluate(series, 6, r) * zero_where(x < cutoff, power);
}

// A function's value and derivative. Whichever goes unused is optimized away.
typedef struct curve {
    vector value, slope;
} curve;

// 1 / (1 + e^-x), by way of e^-|x|, which cannot overflow.
INLINE curve logistic(vector x) {
    vector small = exponential(negative_magnitude(x));
    vector upper = 1.0F / (1.0F + small), lower = small * upper;
    return (curve){choose(x < 0.0F, lower, upper), lower * upper};
}

INLINE curve hyperbolic_tangent(vector x) {
    static const float series[] = {-0.333331436F, 0.13325879F, -0.0530454516F, 0.0172413923F};
    vector negative = negative_magnitude(x);
    vector small = exponential(negative + negative);
    vector inverse = 1.0F / (1.0F + small);
    vector far = (1.0F - small) * inverse; // cancels near 0, where the series takes over
    vector square = x * x;
    vector near = multiply_add(x * square, evaluate(series, 4, square), x);
    return (curve){choose(negative > -0.5F, near, choose(x < 0.0F, -far, far)),
                   4.0F * small * inverse * inverse};
}

// The standard normal distribution and its density. The tail beyond |x| is e^(-x^2 / 2) times a
// smooth function of t = 1 / (1 + |x| / 4), so one exponential serves both.
INLINE curve normal_distribution(vector x) {
    static const float series[] = {0.0989534855F, 0.110502906F, 0.0326504782F, 0.263320327F,
                                   -0.245500013F, 0.328427255F, -0.0883544087F};
    const float peak = 0.398942280F; // 1 / sqrt(2 pi)
    vector bell = exponential(-0.5F * x * x);
    vector t = 1.0F / multiply_add(negative_magnitude(x), splat(-0.25F), splat(1));
    vector tail = evaluate(series, 7, t) * t * bell;
    return (curve){choose(x < 0.0F, tail, 1.0F - tail), peak * bell};
}

// The two halves of a random key in each lane.
typedef struct random_keys {
    words low, high;
} random_keys;

// Which lanes dropout drops: those where stc_random_bits(key, index) is below the threshold.
INLINE mask is_dropped(random_keys keys, words index, uint32_t threshold) {
    words x = index + keys.low;
    x = (x ^ x >> 16) * STC_RANDOM_FIRST;
    x ^= keys.high;
    x = (x ^ x >> 15) * STC_RANDOM_SECOND;
    x = (x ^ x >> 15) * STC_RANDOM_FIRST;
    return (x ^ x >> 16) < threshold;
}

INLINE vector dropout_gain(double rate) {
    return splat((float)(1 / (1 - rate)));
}

#endif
