#include "base/random.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

uint64_t stc_random_derive(uint64_t key, uint64_t number) {
    return stc_derive_inline(key, number);
}

uint64_t stc_random_derive_name(uint64_t key, const char *name) {
    for (; *name; name++)
        key = stc_random_derive(key, (unsigned char)*name);
    return stc_random_derive(key, 0);
}

uint32_t stc_random_bits(uint64_t key, uint32_t index) {
    return stc_bits_inline(key, index);
}

double stc_random_uniform(uint64_t key, uint64_t index) {
    return (double)(stc_random_derive(key, index) >> 11) * 0x1p-53;
}

// ---- Normal numbers. No branch or call keeps their loop from being vectorized. ----

// For x = m * 2^e, with m within a factor of sqrt(2) of 1.
static inline float logarithm(float x) {
    const uint32_t root_of_a_half = 0x3f3504f3, fraction = 0x7fffff;
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    bits += (127U << 23) - root_of_a_half;
    float e = (float)((int32_t)(bits >> 23) - 127), m = 0;
    bits = (bits & fraction) + root_of_a_half;
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1), q = s * s; // log(m) = 2 atanh(s)
    return e * (float)M_LN2 +
           s * (2 + q * (2.F / 3 + q * (2.F / 5 + q * (2.F / 7 + q * (2.F / 9)))));
}

// Of a part of a whole turn, as the sine's series over a quarter turn to either side.
static inline float cosine(float turn) {
    float x = 2 * (float)M_PI * (fabsf(turn - 0.5F) - 0.25F), q = x * x;
    float high = 1.F / 5040 - q * (1.F / 362880 - q * (1.F / 39916800.F));
    return x - x * q * (1.F / 6 - q * (1.F / 120 - q * high));
}

// Box and Muller's transform. The radius is drawn from (0, 1], so its logarithm is finite.
void stc_random_normals(uint64_t key, uint64_t first, int64_t count, float *normals) {
    enum { RUN = 256 };
    float radii[RUN], turns[RUN];
    for (int64_t done = 0; done < count; done += RUN) {
        int64_t length = stc_min(RUN, count - done);
        for (int64_t i = 0; i < length; i++) {
            uint64_t bits = stc_derive_inline(key, first + (uint64_t)(done + i));
            radii[i] = (float)((int64_t)(bits >> 32) + 1) * 0x1p-32F;
            turns[i] = (float)(int32_t)(bits & 0xffffff) * 0x1p-24F;
        }
        for (int64_t i = 0; i < length; i++)
            normals[done + i] = sqrtf(-2 * logarithm(radii[i])) * cosine(turns[i]);
    }
}

float stc_random_normal(uint64_t key, uint64_t index) {
    float normal = 0;
    stc_random_normals(key, index, 1, &normal);
    return normal;
}
