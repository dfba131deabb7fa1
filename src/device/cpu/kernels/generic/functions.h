// The exponential and random bits, on vectors.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_FUNCTIONS_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_FUNCTIONS_H

#include "base/random.h"
#include "device/cpu/kernels/generic/vector.h"

// A polynomial, lowest power first. Ours are minimax fits, by Lawson's reweighted least squares.
INLINE vector evaluate(const float *coefficients, int count, vector x) {
    vector sum = splat(coefficients[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

// e^x for x up to 88, within 3e-7 of its value, and NaN for NaN. Below -64 it is 0: the true value,
// under 2e-28, would turn subnormal in the matmuls that follow, and subnormals slow some cores a
// hundredfold.
//
// It takes up to CHAINS vectors in place, a stage at a time. One vector's stages each wait for the
// last, and make too long a chain for a core to overlap it with the next vector's.
INLINE void exponentials(int count, vector *x) {
    static const float series[] = {1.0F,         0.999999702F,  0.499991477F,
                                   0.166676372F, 0.0418981165F, 0.00829029083F};
    const float cutoff = -64, log2_e = 1.44269504F;
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F; // n * ln2_high is exact

    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. With
    // the exponent's bias added too, a shift makes it 2^n.
    const vector rounder = splat(0x1.8p23F + 127);
    vector r[CHAINS], powers[CHAINS];
    UNROLLED
    for (int i = 0; i < count; i++) {
        vector bounded = at_least(splat(cutoff), x[i]);
        vector shifted = multiply_add(bounded, splat(log2_e), rounder);
        vector n = shifted - rounder;
        r[i] = multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), bounded));
        powers[i] = zero_where(x[i] < cutoff, (vector)((words)shifted << 23));
        x[i] = splat(series[5]);
    }
    UNROLLED
    for (int term = 4; term >= 0; term--) {
        UNROLLED
        for (int i = 0; i < count; i++)
            x[i] = multiply_add(x[i], r[i], splat(series[term]));
    }
    UNROLLED
    for (int i = 0; i < count; i++)
        x[i] *= powers[i];
}

INLINE vector exponential(vector x) {
    exponentials(1, &x);
    return x;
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
