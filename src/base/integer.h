// Arithmetic on sizes.
#ifndef STC_BASE_INTEGER_H
#define STC_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t stc_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t stc_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t stc_divide_up(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t stc_round_up(int64_t a, int64_t multiple) {
    return stc_divide_up(a, multiple) * multiple;
}

// With a of 0 it is b.
static inline int64_t stc_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// Sums and products of sizes stop at this, which no machine has, instead of overflowing.
#define STC_TOO_MANY (INT64_MAX / 4)

static inline int64_t stc_size_add(int64_t a, int64_t b) {
    return stc_min(a + b, STC_TOO_MANY);
}

static inline int64_t stc_size_multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? STC_TOO_MANY : stc_min(product, STC_TOO_MANY);
}

#endif
