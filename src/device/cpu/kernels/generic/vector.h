// The vectors that every kernel in this folder is written on. Arithmetic and comparison are the
// operators of GCC's and Clang's vector extension. A file in sets/ defines the rest, and then
// includes table.h, which compiles the kernels for it:
//
//     ISA, ISA_NAME               the name of its stc_isa, in C and in words
//     vector, LANES               a register of LANES floats
//     halves                      LANES 16-bit numbers
//     PANEL_VECTORS               the width of the panels that the matmul cuts b into
//     TILE_ROWS, TILE_PANELS      the shape of its register tile, which spans one panel or two
//     STEPS_PER_PREFETCH          the tile's steps between two turns of lookahead.h
//     TILE_PREFETCHES_B           optional: whether it must prefetch b from the second cache
//     MOST_DEPTH, BLOCK_FLOATS    optional: the most steps of k, and floats, in a block of b
//     splat(x)                    x in every lane
//     multiply_add(a, b, c)       a * b + c, rounded once if FUSED
//     ACCUMULATE(sum, a, b)       optional: multiply_add onto a sum, in the register tile
//     LOOK_UP(table, indices)     optional: each lane's entry of a table of 16 floats
//     EXTEND_HALVES(x)            optional: halves to 32-bit integers
//     TRUNCATE_WORDS(x)           optional: 32-bit integers below 2^16 to halves
//     square_root(x)
//     at_least(bound, x)          the larger of the two, and NaN where x is
//     sum_lanes(x)                with more than four lanes, by adding halves to each other
//     load_first, store_first     1 to LANES - 1 floats, and no byte beyond; other lanes load 0
//     widen_f16, narrow_f16       halves to a vector, and back to the nearest even
//     transpose_square            SQUARE x SQUARE floats, from memory to memory
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_VECTOR_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_VECTOR_H

#include "base/integer.h"
#include "device/cpu/kernels/isa.h"
#include "device/cpu/kernels/unrolling.h"

#include <string.h>

#ifndef ACCUMULATE
#define ACCUMULATE(sum, a, b) ((sum) = multiply_add(a, b, sum))
#endif

// Independent sums that a reduction keeps, so that it does not wait for its last addition.
enum { CHAINS = 4, CHAINED_LANES = CHAINS * LANES };

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

typedef int32_t mask __attribute__((vector_size(sizeof(vector)))); // each lane 0 or -1
typedef uint32_t words __attribute__((vector_size(sizeof(vector))));
typedef float unaligned_vector __attribute__((vector_size(sizeof(vector)), aligned(4)));

INLINE vector load(const float *from) {
    return *(const unaligned_vector *)from;
}

INLINE void store(float *to, vector x) {
    *(unaligned_vector *)to = x;
}

// The vector at `index` of an array that stops before `end`. Lanes past the end load 0 and are not
// stored, so one loop body serves the tail too, and gives it the same bits.
INLINE vector load_before(const float *array, int64_t index, int64_t end) {
    if (__builtin_expect(index + LANES <= end, 1))
        return load(array + index);
    return index < end ? load_first(array + index, (int)(end - index)) : splat(0);
}

INLINE void store_before(float *array, int64_t index, int64_t end, vector x) {
    if (__builtin_expect(index + LANES <= end, 1))
        store(array + index, x);
    else if (index < end)
        store_first(array + index, (int)(end - index), x);
}

// Stores addend + x, or x alone if `addend` is NULL.
INLINE void store_sum_before(float *array, const float *addend, int64_t index, int64_t end,
                             vector x) {
    store_before(array, index, end, addend ? load_before(addend, index, end) + x : x);
}

// Asks for the lines of `count` floats, a constant, to be brought into the second cache.
INLINE void prefetch_floats(const float *from, int count) {
    UNROLLED
    for (int i = 0; i < count; i += LINE_FLOATS)
        __builtin_prefetch(from + i, 0, 2);
}

INLINE const float *advance_optional(const float *array, int64_t count) {
    return array ? array + count : NULL;
}

INLINE vector choose(mask condition, vector then, vector otherwise) {
    return (vector)((condition & (mask)then) | (~condition & (mask)otherwise));
}

INLINE vector zero_where(mask condition, vector x) {
    return (vector)(~condition & (mask)x);
}

INLINE vector negative_magnitude(vector x) {
    return (vector)((words)x | 0x80000000U);
}

// 0, 1, 2, ...
INLINE words lane_numbers(void) {
    words numbers = {0};
    UNROLLED
    for (uint32_t i = 0; i < LANES; i++)
        numbers[i] = i;
    return numbers;
}

// The lanes numbered below `count`, which may be any number.
INLINE mask lanes_below(int64_t count) {
    return (mask)lane_numbers() < (int32_t)stc_max(0, stc_min(count, LANES));
}

// As load_before, but lanes past the end hold `filler`.
INLINE vector load_before_or(const float *array, int64_t index, int64_t end, vector filler) {
    if (__builtin_expect(index + LANES <= end, 1))
        return load(array + index);
    return choose(lanes_below(end - index), load_before(array, index, end), filler);
}

INLINE float sum_chains(const vector chains[CHAINS]) {
    return sum_lanes((chains[0] + chains[1]) + (chains[2] + chains[3]));
}

INLINE float dot(const float *a, const float *b, int64_t count) {
    vector sums[CHAINS] = {0};
    for (int64_t i = 0; i < count; i += CHAINED_LANES) {
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++) {
            int64_t at = i + j * LANES;
            sums[j] = multiply_add(load_before(a, at, count), load_before(b, at, count), sums[j]);
        }
    }
    return sum_chains(sums);
}

#endif
