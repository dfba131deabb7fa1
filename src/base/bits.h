// Sets of small numbers, with a bit for each.
#ifndef STC_BASE_BITS_H
#define STC_BASE_BITS_H

#include "base/heap.h"

// An empty set for numbers below `count`, or NULL.
static inline uint64_t *stc_new_bits(stc_heap *heap, int64_t count) {
    return STC_NEW(heap, uint64_t, count / 64 + 1);
}

static inline bool stc_bit(const uint64_t *bits, int64_t number) {
    return bits[number / 64] >> number % 64 & 1U;
}

// Gives whether it was set already.
static inline bool stc_set_bit(uint64_t *bits, int64_t number) {
    bool was_set = stc_bit(bits, number);
    bits[number / 64] |= (uint64_t)1 << number % 64;
    return was_set;
}

#endif
