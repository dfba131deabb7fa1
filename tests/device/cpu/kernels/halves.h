// What the 16-bit formats mean, worked out without any shifting or rounding of bits.
#ifndef STC_TESTS_DEVICE_CPU_KERNELS_HALVES_H
#define STC_TESTS_DEVICE_CPU_KERNELS_HALVES_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum { PATTERNS = 1 << 16, NEGATIVE = 0x8000 };

typedef struct ladder {
    int infinity; // its pattern, and the count of those below it
    // By pattern. Infinity's is the number that would come next, which places the last tie.
    double values[NEGATIVE];
} ladder;

// Counts up from zero. The step doubles with each power of two, from the second normal one on.
static inline void build_ladder(ladder *l, bool is_f16) {
    int per_power = is_f16 ? 1024 : 128;
    double step = is_f16 ? 0x1p-24 : 0x1p-133;
    l->infinity = NEGATIVE - per_power;
    l->values[0] = 0;
    for (int pattern = 1; pattern <= l->infinity; pattern++) {
        l->values[pattern] = l->values[pattern - 1] + step;
        if (pattern % per_power == 0 && pattern > per_power)
            step *= 2;
    }
}

static inline double value_of(const ladder *l, int pattern) {
    int rung = pattern % NEGATIVE;
    double magnitude = rung < l->infinity ? l->values[rung] : rung == l->infinity ? INFINITY : NAN;
    return pattern < NEGATIVE ? magnitude : -magnitude;
}

// Halfway from a finite pattern to the next, away from zero.
static inline double tie_after(const ladder *l, int pattern) {
    int rung = pattern % NEGATIVE;
    return copysign((l->values[rung] + l->values[rung + 1]) / 2, value_of(l, pattern));
}

static inline bool is_same_number(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

#endif
