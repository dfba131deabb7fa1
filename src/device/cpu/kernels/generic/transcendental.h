// exp, log and pow over the whole range of f32, with subnormal numbers, infinities and NaN as the C
// library has them. The series are Taylor's, cut where the rest is below 1e-8.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_TRANSCENDENTAL_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_TRANSCENDENTAL_H

#include "device/cpu/kernels/generic/functions.h"

#include <math.h>

#define LN2_HIGH 0.693359375F // times any exponent it is exact
#define LN2_LOW (-2.12194440e-4F)
#define LOG2_E 1.44269504F

INLINE vector magnitude(vector x) {
    return (vector)((words)x & 0x7fffffffU);
}

INLINE mask lanes_with_nan(vector x) {
    return (mask)magnitude(x) > 0x7f800000;
}

// A NaN stays one.
INLINE vector within(float bound, vector x) {
    return -at_least(splat(-bound), -at_least(splat(-bound), x));
}

// To the nearest integer, for |x| below 2^22.
INLINE vector to_integer(vector x) {
    return (x + 0x1.8p23F) - 0x1.8p23F;
}

// 2^n e^r, for |r| up to about ln 2 / 2. In two steps, n may go beyond the exponents of f32.
INLINE vector scaled_exponential(vector n, vector r) {
    static const float series[] = {1.0F / 2,   1.0F / 6,   1.0F / 24,
                                   1.0F / 120, 1.0F / 720, 1.0F / 5040};
    words both = (words)(n + (0x1.8p23F + 2 * 127)) & 0x3ffU; // the sum of two biased exponents
    words first = both >> 1;
    vector y = 1.0F + multiply_add(r * r, evaluate(series, 6, r), r);
    return y * (vector)(first << 23) * (vector)((both - first) << 23);
}

INLINE vector full_exponential(vector x) {
    x = within(110, x);
    vector n = to_integer(x * LOG2_E);
    return scaled_exponential(
        n, multiply_add(n, splat(-LN2_LOW), multiply_add(n, splat(-LN2_HIGH), x)));
}

// A positive and finite x is 2^exponent e^rest, with |rest| up to ln 2 / 2.
typedef struct split_logarithm {
    vector exponent, rest;
} split_logarithm;

// With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2s is f - sf.
INLINE split_logarithm split(vector x) {
    static const float series[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
    const uint32_t root_of_half = 0x3f3504f3;
    mask subnormal = x < 0x1p-126F;
    words bits = (words)choose(subnormal, x * 0x1p23F, x) - root_of_half;
    vector exponent = __builtin_convertvector(((mask)bits >> 23) - (subnormal & 23), vector);
    vector f = (vector)((bits & 0x7fffffU) + root_of_half) - 1.0F;
    vector s = f / (2.0F + f), square = s * s;
    return (split_logarithm){exponent,
                             multiply_add(s, square * evaluate(series, 4, square) - f, f)};
}

INLINE vector full_logarithm(vector x) {
    split_logarithm l = split(x);
    vector y =
        multiply_add(l.exponent, splat(LN2_HIGH), multiply_add(l.exponent, splat(LN2_LOW), l.rest));
    y = choose(x == 0.0F, splat(-INFINITY), choose(x < 0.0F, splat(NAN), y));
    return choose(x < INFINITY, y, x);
}

// For a finite x above -1. The second term is what rounding takes from 1 + x.
INLINE vector logarithm_of_one_plus(vector x) {
    vector sum = 1.0F + x;
    return full_logarithm(sum) + (x - (sum - 1.0F)) / sum;
}

// x^p, for a finite p that is not 0. The upper bits of p times the exponent of x are exact, so the
// error grows with p and not with the result.
INLINE vector raise_to(vector x, float p) {
    const float most = 160; // beyond which any power of 2 is 0 or infinite
    vector size = magnitude(x), upper = (vector)((words)splat(p) & 0xfffff000U);
    split_logarithm l = split(size);
    vector exact = upper * l.exponent, low = (p - upper) * l.exponent, rest = p * l.rest;
    vector bits = exact + multiply_add(rest, splat(LOG2_E), low);
    vector n = to_integer(within(most, bits));
    vector r = multiply_add((exact - n) + low, splat(LN2_HIGH + LN2_LOW), rest);
    vector y = scaled_exponential(n, zero_where(magnitude(bits) > most, r));
    y = choose(size == 0.0F, splat(p > 0 ? 0 : INFINITY), y);
    y = choose(size == INFINITY, splat(p > 0 ? INFINITY : 0), y);

    int32_t truncated = fabsf(p) < 0x1p24F ? (int32_t)p : 0;
    bool whole = fabsf(p) >= 0x1p24F || (float)truncated == p;
    if (!whole)
        y = choose((x < 0.0F) & (size < INFINITY), splat(NAN), y);
    else if (truncated % 2)
        y = (vector)((words)y | ((words)x & 0x80000000U));
    return choose(lanes_with_nan(x), x, y);
}

#endif
