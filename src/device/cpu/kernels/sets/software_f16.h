// Conversions of f16, for a set that has no instructions for them.
#ifndef STC_DEVICE_CPU_KERNELS_SETS_SOFTWARE_F16_H
#define STC_DEVICE_CPU_KERNELS_SETS_SOFTWARE_F16_H

#include "device/cpu/kernels/generic/vector.h"

enum {
    EXTRA_BITS = 13,           // that an f32's fraction has
    REBIAS = (127 - 15) << 23, // from an f16's exponent to an f32's
    F16_LEAST_NORMAL = 0x0400,
    F16_INFINITY = 0x7c00,
    F16_NAN = 0x7e00,
};

INLINE mask choose_bits(mask condition, mask then, mask otherwise) {
    return (mask)choose(condition, (vector)then, (vector)otherwise);
}

INLINE vector widen_f16(halves x) {
    words bits = __builtin_convertvector(x, words);
    mask magnitude = (mask)(bits & 0x7fff);
    // Infinity and NaN go from one highest exponent to the other, which is twice as far.
    mask normal = (magnitude << EXTRA_BITS) + REBIAS + (REBIAS & (magnitude >= F16_INFINITY));
    vector subnormal = __builtin_convertvector(magnitude, vector) * 0x1p-24F;
    mask wide = choose_bits(magnitude < F16_LEAST_NORMAL, (mask)subnormal, normal);
    return (vector)((words)wide | (bits & 0x8000) << 16);
}

INLINE halves narrow_f16(vector x) {
    mask magnitude = (mask)((words)x & 0x7fffffff);
    words nearly_half = (1 << (EXTRA_BITS - 1)) - 1 + ((words)x >> EXTRA_BITS & 1);
    mask normal = (mask)(((words)magnitude - REBIAS + nearly_half) >> EXTRA_BITS);
    // The last place of 0.5 is worth one subnormal f16, so this addition does the rounding.
    mask subnormal = (mask)((vector)magnitude + 0.5F) - (mask)splat(0.5F);
    mask narrow = choose_bits((vector)magnitude < 0x1p-14F, subnormal, normal);
    narrow = choose_bits(narrow > F16_INFINITY, (mask){0} + F16_INFINITY, narrow);
    narrow = choose_bits(magnitude > (mask)splat(INFINITY), (mask){0} + F16_NAN, narrow);
    return __builtin_convertvector((words)narrow | ((words)x >> 16 & 0x8000), halves);
}

#endif
