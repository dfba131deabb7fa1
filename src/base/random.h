// The constants of stc_random_bits, for kernels that compute it on vectors:
//
//     x = index + low half of key
//     x = (x ^ x >> 16) * STC_RANDOM_FIRST
//     x ^= high half of key
//     x = (x ^ x >> 15) * STC_RANDOM_SECOND
//     x = (x ^ x >> 15) * STC_RANDOM_FIRST
//     x ^= x >> 16
#ifndef STC_BASE_RANDOM_H
#define STC_BASE_RANDOM_H

#include <stagecoach/random.h>

// Multipliers with low avalanche bias, found by Chris Wellons's hash prospector.
#define STC_RANDOM_FIRST 0x7feb352dU
#define STC_RANDOM_SECOND 0x846ca68bU

// Dropout keeps an element whose bits are at least this. `rate` is in [0, 1).
static inline uint32_t stc_dropout_threshold(double rate) {
    return (uint32_t)(rate * 4294967296.0);
}

#endif
