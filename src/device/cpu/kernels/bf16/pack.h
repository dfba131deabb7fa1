// Copies a bf16 operand into the order in which the register tile reads it.
//
// Both operands are packed alike. A line is a row of a or a column of b, and a panel holds 16
// lines: a vector for each pair of steps of k, with a 32-bit lane for each line. vdpbf16ps adds the
// product of the lanes' upper halves first, and rounds after each. So the earlier step goes there,
// which makes a sum the same chain as in f32, however k is cut into pairs and blocks.
#ifndef STC_DEVICE_CPU_KERNELS_BF16_PACK_H
#define STC_DEVICE_CPU_KERNELS_BF16_PACK_H

#include "device/cpu/kernels/bf16/blocks.h"

#include <immintrin.h>

#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { PANEL = STC_BF16_PANEL };

// What completes an odd k. The product is -0, which changes no sum, not even the sign of a zero.
enum { A_PADDING = INT16_MIN, B_PADDING = 0 };

// Step p of line i is data[i * line_stride + p * step_stride]. One of the strides is 1.
typedef struct operand {
    const uint16_t *data;
    int64_t lines, steps, line_stride, step_stride;
} operand;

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
    for (int p = 0; p < PANEL; p++)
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

INLINE __m512i pair_up(__m256i earlier, __m256i later) {
    return _mm512_slli_epi32(_mm512_cvtepu16_epi32(earlier), 16) | _mm512_cvtepu16_epi32(later);
}

// Takes a few steps at a time, so that both the reads and the writes run along memory.
static void pack_across_lines(operand x, __m256i padding, __m512i *packed) {
    enum { STEPS = 8 };
    const int64_t stride = x.step_stride, pairs = stc_divide_up(x.steps, 2);
    for (int64_t first = 0; first < x.steps; first += STEPS) {
        const int64_t steps = stc_min(STEPS, x.steps - first);
        for (int64_t line = 0; line < x.lines; line += PANEL) {
            const uint16_t *from = x.data + first * stride + line;
            __m512i *to = packed + line / PANEL * pairs + first / 2;
            __mmask16 lanes = (__mmask16)lanes_below(x.lines - line);
            UNROLLED
            for (int64_t p = 0; p < STEPS; p += 2)
                if (p < steps)
                    to[p / 2] = pair_up(
                        _mm256_maskz_loadu_epi16(lanes, from + p * stride),
                        p + 1 < steps ? _mm256_maskz_loadu_epi16(lanes, from + (p + 1) * stride)
                                      : padding);
        }
    }
}

static void pack(operand x, int16_t padding, __m512i *packed) {
    if (x.step_stride == 1)
        pack_along_lines(x, _mm512_set1_epi16(padding), packed);
    else
        pack_across_lines(x, _mm256_set1_epi16(padding), packed);
}

#endif
