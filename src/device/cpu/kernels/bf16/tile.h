// The register tile of the bf16 matmul: half a panel of a by up to three panels of b, summed in
// f32. Each step takes a pair of k, with 24 instructions for 11 loads.
#ifndef STC_DEVICE_CPU_KERNELS_BF16_TILE_H
#define STC_DEVICE_CPU_KERNELS_BF16_TILE_H

#include "device/cpu/kernels/bf16/pack.h"

enum { TILE_ROWS = PANEL / 2, TILE_VECTORS = STC_BF16_TILE_COLUMNS / PANEL, STEPS_PER_TURN = 4 };

#if defined(__AVX512BF16__) // and not an emulation of them
// The intrinsics' types differ among compilers, and GCC would move the sums between registers.
#define ADD_PRODUCTS(sum, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

INLINE __m256i narrow(__m512 x) {
    return (__m256i)_mm512_cvtneps_pbh(x);
}
#endif

// Cache lines that will be needed soon. Each turn of a tile asks for a few, so that their transfer
// hides behind the arithmetic.
typedef struct prefetches {
    const uintptr_t *next, *end;
    int64_t per_turn;
} prefetches;

// Rows of sums in memory, or with no data none.
typedef struct sums_array {
    void *data;
    int64_t stride;
    bool is_bf16;
} sums_array;

// to (rows, columns) = from + bias + a b + residual, for up to TILE_ROWS rows.
typedef struct strip {
    int64_t rows, columns, pairs;
    const int32_t *a; // the lane of the first row, in its panel
    const __m512i *b;
    sums_array from, to;
    const uint16_t *bias, *residual; // or NULL
    int64_t residual_stride;
    bool rounds_twice;
    prefetches ahead;
} strip;

// Where a tile lies in its strip. Its rows and vectors are constants wherever it is compiled, so
// that its sums are registers.
typedef struct tile {
    int rows, vectors;
    int64_t column;
    __mmask16 last_lanes; // those of its last vector that are in the strip
} tile;

typedef uint32_t words __attribute__((vector_size(64)));
typedef __m512 tile_sums[TILE_ROWS][TILE_VECTORS];

INLINE __mmask16 lanes_of(tile t, int64_t vector) {
    return vector + 1 < t.vectors ? 0xffff : t.last_lanes;
}

INLINE __m512 widen(__m256i x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16));
}

// Vector j of a tile's row, which begins at element `first` of an array.
INLINE __m512 load_vector(tile t, bool is_bf16, const void *array, int64_t first, int64_t j) {
    if (!is_bf16)
        return _mm512_maskz_loadu_ps(lanes_of(t, j), (const float *)array + first + j * PANEL);
    return widen(
        _mm256_maskz_loadu_epi16(lanes_of(t, j), (const uint16_t *)array + first + j * PANEL));
}

// Loads the sums from rows of an array, or adds those to them. A row past `rows` reads the last.
INLINE void read_tile(tile t, bool adds, bool is_bf16, const void *array, int64_t stride,
                      int64_t rows, tile_sums sums) {
    int64_t first = t.column;
    UNROLLED
    for (int i = 0; i < t.rows; i++) {
        UNROLLED
        for (int j = 0; j < t.vectors; j++) {
            __m512 x = load_vector(t, is_bf16, array, first, j);
            if (adds)
                x = _mm512_add_ps(sums[i][j], x);
            sums[i][j] = x;
        }
        first += i + 1 < rows ? stride : 0;
    }
}

INLINE void write_tile(tile t, bool is_bf16, void *array, int64_t stride, int64_t rows,
                       tile_sums sums) {
    UNROLLED
    for (int64_t i = 0; i < t.rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < t.vectors; j++) {
            int64_t at = i * stride + t.column + j * PANEL;
            if (i < rows && is_bf16)
                _mm256_mask_storeu_epi16((uint16_t *)array + at, lanes_of(t, j),
                                         narrow(sums[i][j]));
            else if (i < rows)
                _mm512_mask_storeu_ps((float *)array + at, lanes_of(t, j), sums[i][j]);
        }
    }
}

INLINE void start_tile(const strip *s, tile t, tile_sums sums) {
    static const float zeros[STC_BF16_TILE_COLUMNS];
    if (s->from.data && s->from.is_bf16)
        read_tile(t, false, true, s->from.data, s->from.stride, s->rows, sums);
    else if (s->from.data)
        read_tile(t, false, false, s->from.data, s->from.stride, s->rows, sums);
    else if (s->bias)
        read_tile(t, false, true, s->bias, 0, 1, sums);
    else
        read_tile((tile){t.rows, t.vectors, 0, t.last_lanes}, false, false, zeros, 0, 1, sums);
    if (s->from.data && s->bias)
        read_tile(t, true, true, s->bias, 0, 1, sums);
}

// Stores rounded sums plus the residual, as a separate addition would. That keeps a subnormal
// result, so it is rounded by hand. A NaN among them has no low bits that could carry.
INLINE void add_to_rounded_tile(const strip *s, tile t, tile_sums sums) {
    const uint16_t *residual = s->residual;
    uint16_t *to = s->to.data;
    const int64_t rows = s->rows, stride = s->residual_stride;
    UNROLLED
    for (int64_t i = 0; i < t.rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < t.vectors; j++) {
            if (i >= rows)
                continue;
            int64_t first = i * stride + t.column;
            words x = (words)(widen(narrow(sums[i][j])) + load_vector(t, true, residual, first, j));
            x = (x + 0x7fff + (x >> 16 & 1)) >> 16;
            _mm256_mask_storeu_epi16(to + first + j * PANEL, lanes_of(t, j),
                                     _mm512_cvtepi32_epi16((__m512i)x));
        }
    }
}

INLINE void finish_tile(const strip *s, tile t, tile_sums sums) {
    if (s->rounds_twice) {
        add_to_rounded_tile(s, t, sums);
        return;
    }
    if (s->residual)
        read_tile(t, true, true, s->residual, s->residual_stride, s->rows, sums);
    if (s->to.is_bf16)
        write_tile(t, true, s->to.data, s->to.stride, s->rows, sums);
    else
        write_tile(t, false, s->to.data, s->to.stride, s->rows, sums);
}

INLINE void step_tile(tile t, const int32_t *a, const __m512i *b, int64_t pairs, tile_sums sums) {
    __m512i b_row[TILE_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < t.vectors; j++)
        b_row[j] = b[j * pairs];
    UNROLLED
    for (int i = 0; i < t.rows; i++) {
        __m512i factor = _mm512_set1_epi32(a[i]);
        UNROLLED
        for (int j = 0; j < t.vectors; j++)
            ADD_PRODUCTS(sums[i][j], factor, b_row[j]);
    }
}

INLINE void multiply_tile(int rows, int vectors, strip *s, int64_t column) {
    int64_t last = column + (int64_t)(vectors - 1) * PANEL;
    const tile t = {rows, vectors, column, (__mmask16)lanes_below(s->columns - last)};
    tile_sums sums;
    start_tile(s, t, sums);

    const int64_t pairs = s->pairs;
    const int32_t *a = s->a;
    const __m512i *b = s->b + column / PANEL * pairs;
    prefetches ahead = s->ahead;
    int64_t left = pairs;
    for (; left >= STEPS_PER_TURN; left -= STEPS_PER_TURN) {
        for (int64_t i = stc_min(ahead.per_turn, ahead.end - ahead.next); i > 0; i--)
            prefetch(*ahead.next++);
        UNROLLED
        for (int step = 0; step < STEPS_PER_TURN; step++, a += PANEL, b++)
            step_tile(t, a, b, pairs, sums);
    }
    for (; left > 0; left--, a += PANEL, b++)
        step_tile(t, a, b, pairs, sums);
    s->ahead.next = ahead.next;
    finish_tile(s, t, sums);
}

// Each form is a function of its own, so that no outer loop competes with it for registers.
#define DEFINE_TILE(rows, vectors)                                                                 \
    __attribute__((noinline)) static void tile_##rows##_by_##vectors(strip *s, int64_t column) {   \
        multiply_tile(rows, vectors, s, column);                                                   \
    }
DEFINE_TILE(4, 1)
DEFINE_TILE(4, 2)
DEFINE_TILE(4, 3)
DEFINE_TILE(8, 1)
DEFINE_TILE(8, 2)
DEFINE_TILE(8, 3)

static void multiply_strip(strip *s) {
    static void (*const tiles[2][TILE_VECTORS])(strip *, int64_t) = {
        {tile_4_by_1, tile_4_by_2, tile_4_by_3}, {tile_8_by_1, tile_8_by_2, tile_8_by_3}};
    for (int64_t column = 0, vectors = 0; column < s->columns; column += vectors * PANEL) {
        // A tile of one vector has too few sums to keep the core busy, so four go as two and two.
        int64_t left = stc_divide_up(s->columns - column, PANEL);
        vectors = left == TILE_VECTORS + 1 ? 2 : stc_min(left, TILE_VECTORS);
        tiles[s->rows > TILE_ROWS / 2][vectors - 1](s, column);
    }
}

#endif
