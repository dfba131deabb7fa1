// The workings of stc_random_derive and stc_random_bits, for kernels to inline or to compute on
// vectors.
#ifndef STC_BASE_RANDOM_H
#define STC_BASE_RANDOM_H

#include <stagecoach/random.h>

#include "base/host_device.h"

// Multipliers with low avalanche bias, found by Chris Wellons's hash prospector.
#define STC_RANDOM_FIRST 0x7feb352dU
#define STC_RANDOM_SECOND 0x846ca68bU

// SplitMix64's finalizer: a bijection in which every input bit reaches every output bit.
STC_HOST_DEVICE uint64_t stc_scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

STC_HOST_DEVICE uint64_t stc_derive_inline(uint64_t key, uint64_t number) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    return stc_scramble(stc_scramble(key + golden_ratio) + number * golden_ratio);
}

STC_HOST_DEVICE uint32_t stc_bits_inline(uint64_t key, uint32_t index) {
    uint32_t x = index + (uint32_t)key;
    x = (x ^ x >> 16) * STC_RANDOM_FIRST;
    x ^= (uint32_t)(key >> 32);
    x = (x ^ x >> 15) * STC_RANDOM_SECOND;
    x = (x ^ x >> 15) * STC_RANDOM_FIRST;
    return x ^ x >> 16;
}

// The key whose bits at an index are those of `key` at that index plus `skipped`.
STC_HOST_DEVICE uint64_t stc_skip_bits(uint64_t key, uint32_t skipped) {
    return (key >> 32 << 32) | (uint32_t)((uint32_t)key + skipped);
}

// Dropout keeps an element whose bits are at least this. `rate` is in [0, 1).
static inline uint32_t stc_dropout_threshold(double rate) {
    return (uint32_t)(rate * 4294967296.0);
}

#endif
