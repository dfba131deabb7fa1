// Copies a bf16 operand into the order in which the register tile reads it.
//
// Both operands are packed alike. A line is a row of a or a column of b, and a panel holds 16
// lines: a vector for each pair of steps of k, with a 32-bit lane for each line. vdpbf16ps adds the
// product of the lanes' upper halves first, and rounds after each. So the earlier step goes there,
// which makes a sum the same chain as in f32, however k is cut into pairs and blocks.
#ifndef STC_DEVICE_CPU_KERNELS_BF16_PACK_H
#define STC_DEVICE_CPU_KERNELS_BF16_PACK_H

#include "device/cpu/kernels/bf16/blocks.h"
#include "device/cpu/kernels/unrolling.h"

#include <immintrin.h>

enum { PANEL = STC_BF16_PANEL };

// What completes an odd k. The product is -0, which changes no sum, not even the sign of a zero.
enum { A_PADDING = INT16_MIN, B_PADDING = 0 };

// Step p of line i is data[i * line_stride + p * step_stride]. One of the strides is 1.
typedef struct operand {
    const uint16_t *data;
    int64_t lines, steps, line_stride, step_stride;
} operand;

// Addresses are integers, because a prefetch may step outside an array and a pointer may not.
INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

INLINE void prefetch_element(const uint16_t *array, int64_t index) {
    prefetch((uintptr_t)array + (uintptr_t)index * sizeof *array);
}

// The lanes below `count`, of up to 32.
INLINE uint32_t lanes_below(int64_t count) {
    return (uint32_t)(((uint64_t)1 << stc_max(0, stc_min(count, 32))) - 1);
}

INLINE void transpose_lanes(__m512i x[PANEL]) {
    __m512i t[PANEL];
    UNROLLED
    for (int i = 0; i < PANEL; i += 4) {
        __m512i low = _mm512_unpacklo_epi32(x[i], x[i + 1]);
        __m512i high = _mm512_unpackhi_epi32(x[i], x[i + 1]);
        __m512i next_low = _mm512_unpacklo_epi32(x[i + 2], x[i + 3]);
        __m512i next_high = _mm512_unpackhi_epi32(x[i + 2], x[i + 3]);
        t[i] = _mm512_unpacklo_epi64(low, next_low);
        t[i + 1] = _mm512_unpackhi_epi64(low, next_low);
        t[i + 2] = _mm512_unpacklo_epi64(high, next_high);
        t[i + 3] = _mm512_unpackhi_epi64(high, next_high);
    }
    // Each quarter of a vector is now in order, and the quarters are transposed in turn.
    enum { EVEN = 0x88, ODD = 0xdd };
    UNROLLED
    for (int i = 0; i < 4; i++) {
        __m512i even = _mm512_shuffle_i32x4(t[i], t[i + 4], EVEN);
        __m512i odd = _mm512_shuffle_i32x4(t[i], t[i + 4], ODD);
        __m512i next_even = _mm512_shuffle_i32x4(t[i + 8], t[i + 12], EVEN);
        __m512i next_odd = _mm512_shuffle_i32x4(t[i + 8], t[i + 12], ODD);
        x[i] = _mm512_shuffle_i32x4(even, next_even, EVEN);
        x[i + 4] = _mm512_shuffle_i32x4(odd, next_odd, EVEN);
        x[i + 8] = _mm512_shuffle_i32x4(even, next_even, ODD);
        x[i + 12] = _mm512_shuffle_i32x4(odd, next_odd, ODD);
    }
}

// Up to 32 steps of up to 16 lines, whose steps lie side by side.
INLINE void pack_square(const uint16_t *from, int64_t stride, int64_t lines, int64_t steps,
                        __m512i padding, __m512i *to) {
    __m512i x[PANEL];
    UNROLLED
    for (int i = 0; i < PANEL; i++)
        x[i] = i < lines ? _mm512_mask_loadu_epi16(padding, lanes_below(steps), from + i * stride)
                         : padding;
    transpose_lanes(x);
    UNROLLED
    for (int64_t p = 0; p < PANEL; p++)
        if (2 * p < steps)
            to[p] = _mm512_rol_epi32(x[p], 16);
}

static void pack_along_lines(operand x, __m512i padding, __m512i *packed) {
    enum { STEPS = 2 * PANEL };
    for (int64_t line = 0; line < x.lines; line += PANEL, packed += stc_divide_up(x.steps, 2)) {
        const uint16_t *from = x.data + line * x.line_stride;
        int64_t lines = x.lines - line, p = 0;
        for (; lines >= PANEL && p + STEPS <= x.steps; p += STEPS)
            pack_square(from + p, x.line_stride, PANEL, STEPS, padding, packed + p / 2);
        for (; p < x.steps; p += STEPS)
            pack_square(from + p, x.line_stride, lines, x.steps - p, padding, packed + p / 2);
    }
}

// Two steps of up to 32 lines, which lie side by side, to two panels that are `pairs` apart.
INLINE void pack_pair(__m512i earlier, __m512i later, int64_t lines, int64_t pairs, __m512i *to) {
    // Unpacking stays within each quarter of a vector, so the eighths are first dealt out to them.
    const __m512i dealt = _mm512_set_epi64(7, 3, 6, 2, 5, 1, 4, 0);
    earlier = _mm512_permutexvar_epi64(dealt, earlier);
    later = _mm512_permutexvar_epi64(dealt, later);
    to[0] = _mm512_unpacklo_epi16(later, earlier);
    if (lines > PANEL)
        to[pairs] = _mm512_unpackhi_epi16(later, earlier);
}

// Takes some steps at a time, so that both the reads and the writes run along memory.
static void pack_across_lines(operand x, __m512i padding, __m512i *packed) {
    enum { STEPS = 8, LINES = 2 * PANEL };
    const int64_t stride = x.step_stride, pairs = stc_divide_up(x.steps, 2);
    for (int64_t first = 0; first < x.steps; first += STEPS) {
        const int64_t steps = stc_min(STEPS, x.steps - first);
        for (int64_t line = 0; line < x.lines; line += LINES) {
            const uint16_t *from = x.data + first * stride + line;
            __m512i *to = packed + line / PANEL * pairs + first / 2;
            const int64_t lines = x.lines - line;
            const __mmask32 lanes = lanes_below(lines);
            int64_t p = 0;
            for (; p + 1 < steps; p += 2) {
                prefetch_element(from, (p + STEPS) * stride);
                prefetch_element(from, (p + STEPS + 1) * stride);
                pack_pair(_mm512_maskz_loadu_epi16(lanes, from + p * stride),
                          _mm512_maskz_loadu_epi16(lanes, from + (p + 1) * stride), lines, pairs,
                          to++);
            }
            if (p < steps)
                pack_pair(_mm512_maskz_loadu_epi16(lanes, from + p * stride), padding, lines, pairs,
                          to);
        }
    }
}

static void pack(operand x, int16_t padding, __m512i *packed) {
    if (x.step_stride == 1)
        pack_along_lines(x, _mm512_set1_epi16(padding), packed);
    else
        pack_across_lines(x, _mm512_set1_epi16(padding), packed);
}

#endif
