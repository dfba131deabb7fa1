#include "base/random.h"

#include <math.h>

// SplitMix64's finalizer: a bijection in which every input bit reaches every output bit.
static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

uint64_t stc_random_derive(uint64_t key, uint64_t number) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    return scramble(scramble(key + golden_ratio) + number * golden_ratio);
}

uint64_t stc_random_derive_name(uint64_t key, const char *name) {
    for (; *name; name++)
        key = stc_random_derive(key, (unsigned char)*name);
    return stc_random_derive(key, 0);
}

uint32_t stc_random_bits(uint64_t key, uint32_t index) {
    uint32_t x = index + (uint32_t)key;
    x = (x ^ x >> 16) * STC_RANDOM_FIRST;
    x ^= (uint32_t)(key >> 32);
    x = (x ^ x >> 15) * STC_RANDOM_SECOND;
    x = (x ^ x >> 15) * STC_RANDOM_FIRST;
    return x ^ x >> 16;
}

double stc_random_uniform(uint64_t key, uint64_t index) {
    return (double)(stc_random_derive(key, index) >> 11) * 0x1p-53;
}

// Box and Muller's transform. The radius is drawn from (0, 1], so its logarithm is finite.
float stc_random_normal(uint64_t key, uint64_t index) {
    uint64_t bits = stc_random_derive(key, index);
    float radius = (float)((int64_t)(bits >> 32) + 1) * 0x1p-32F;
    float turn = (float)(int32_t)(bits & 0xffffff) * 0x1p-24F;
    return sqrtf(-2 * logf(radius)) * cosf(2 * (float)M_PI * turn);
}
