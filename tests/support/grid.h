// A plain build takes every case of a grid. A sanitized one is as many times slower as its stride,
// and takes that share of them:
//
//     for (int variant = 0; variant < 84; variant = grid_next(variant))
#ifndef TESTS_SUPPORT_GRID_H
#define TESTS_SUPPORT_GRID_H

#include <stdint.h>

#if defined(__SANITIZE_THREAD__)
enum { GRID_STRIDE = 7, RACE_STRIDE = GRID_STRIDE };
#elif defined(__SANITIZE_ADDRESS__)
enum { GRID_STRIDE = 3, RACE_STRIDE = 1 };
#else
enum { GRID_STRIDE = 1, RACE_STRIDE = 1 };
#endif

// Cases are spread by the golden ratio. With even gaps, an option that is drawn as `variant % 3`
// could be the same in all of them.
static inline int grid_next_of(int index, uint32_t stride) {
    do
        index++;
    while ((uint32_t)index * 0x9e3779b9U > UINT32_MAX / stride);
    return index;
}

static inline int grid_next(int index) {
    return grid_next_of(index, GRID_STRIDE);
}

// For cases that could each leak or overrun in a way of their own, and race in the same.
static inline int grid_next_for_races(int index) {
    return grid_next_of(index, RACE_STRIDE);
}

#endif
