// The register tile, on which the product and attention are built.
//
//                        b: panels of TILE_COLUMNS
//                       ┌────┬────┬────┬──┐
//                 depth │    │    │    │  │
//            a          └────┴────┴────┴──┘
//     ┌─────────────┐   ┌────┬────┬────┬──┐
//     │    strip    │   │tile│    │    │  │  up to TILE_ROWS
//     └─────────────┘   └────┴────┴────┴──┘ c
//
// A tile of c stays in registers for the whole depth. Each step loads one row of the panel, and
// multiplies it by one element of each row of the strip.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_TILE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_TILE_H

#include "device/cpu/kernels/generic/lookahead.h"

enum { TILE_COLUMNS = TILE_VECTORS * LANES, STEPS_PER_PREFETCH = 4 };

// Element (p, j) is at data[j / TILE_COLUMNS * panel_stride + p * row_stride + j % TILE_COLUMNS].
// The last panel is read at its full width.
typedef struct panels {
    const float *data;
    int64_t row_stride, panel_stride;
} panels;

// c (rows, columns) = addend + bias + a (rows, depth) b (depth, columns).
typedef struct block_product {
    int64_t rows, columns, depth;
    stc_matrix a;
    panels b;
    const float *bias;   // or NULL
    const float *addend; // or NULL; it has the stride of c
    float *c;
    int64_t c_stride;
} block_product;

typedef vector tile[TILE_ROWS][TILE_VECTORS];

INLINE void start_tile(int rows, const block_product *strip, int64_t column, tile sums) {
    UNROLLED
    for (int64_t j = 0; j < TILE_VECTORS; j++) {
        int64_t at = column + j * LANES;
        vector bias = strip->bias ? load(strip->bias + at) : splat(0);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            sums[i][j] = strip->addend ? load(strip->addend + i * strip->c_stride + at) : bias;
            if (strip->addend && strip->bias)
                sums[i][j] += bias;
        }
    }
}

// Where a tile reads next. Each pointer into `a` serves three rows, which x86 reaches in one
// instruction as the pointer plus 0, 1 or 2 strides.
typedef struct tile_cursor {
    const float *a[(TILE_ROWS + 2) / 3];
    const float *b;
    float *b_copy;
} tile_cursor;

// Hides how a pointer came by its value. Otherwise compilers keep an address for each row and
// unrolled step, and run out of registers.
#define CONCEAL(pointer) __asm__("" : "+r"(pointer))

INLINE void step_tile(int rows, bool packs, stc_matrix a, int64_t b_step, tile_cursor *at,
                      tile sums) {
    vector b_row[TILE_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < TILE_VECTORS; j++)
        b_row[j] = load(at->b + j * LANES);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        vector factor = splat(at->a[i / 3][i % 3 * a.row_stride]);
        UNROLLED
        for (int j = 0; j < TILE_VECTORS; j++)
            ACCUMULATE(sums[i][j], factor, b_row[j]);
    }
    if (packs) {
        UNROLLED
        for (int64_t j = 0; j < TILE_VECTORS; j++)
            store(at->b_copy + j * LANES, b_row[j]);
        at->b_copy += TILE_COLUMNS;
    }
    at->b += b_step;
    CONCEAL(at->b);
    UNROLLED
    for (int i = 0; i < rows; i += 3) {
        at->a[i / 3] += a.column_stride;
        CONCEAL(at->a[i / 3]);
    }
}

INLINE void store_tile(int rows, float *c, int64_t c_stride, tile sums) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < TILE_VECTORS; j++)
            store(c + i * c_stride + j * LANES, sums[i][j]);
    }
}

// The whole tiles of a strip. `rows` is a constant, so that the sums are registers, and so is
// `packs`, which has each row of b stored to `packed` as it passes.
INLINE void multiply_tiles_of(int rows, bool packs, const block_product *strip, float *packed,
                              lookahead *ahead) {
    const stc_matrix a = strip->a;
    const int64_t b_step = strip->b.row_stride;
    for (int64_t panel = 0; panel < strip->columns / TILE_COLUMNS; panel++) {
        tile_cursor at = {.b = strip->b.data + panel * strip->b.panel_stride};
        if (packs)
            at.b_copy = packed + panel * strip->depth * TILE_COLUMNS;
        UNROLLED
        for (int i = 0; i < rows; i += 3)
            at.a[i / 3] = a.data + i * a.row_stride;
        tile sums;
        start_tile(rows, strip, panel * TILE_COLUMNS, sums);
        int64_t left = strip->depth;
        for (; left >= STEPS_PER_PREFETCH; left -= STEPS_PER_PREFETCH) {
            lookahead_step(ahead);
            UNROLLED
            for (int step = 0; step < STEPS_PER_PREFETCH; step++)
                step_tile(rows, packs, a, b_step, &at, sums);
        }
        _Pragma("GCC unroll 1") for (; left > 0; left--)
            step_tile(rows, packs, a, b_step, &at, sums);
        store_tile(rows, strip->c + panel * TILE_COLUMNS, strip->c_stride, sums);
    }
}

static void multiply_tiles(const block_product *strip, lookahead *ahead) {
    _Static_assert(TILE_ROWS <= 8, "each height needs a case");
#define HEIGHT(rows)                                                                               \
    case rows:                                                                                     \
        if ((rows) <= TILE_ROWS)                                                                   \
            multiply_tiles_of(rows, false, strip, NULL, ahead);                                    \
        break
    switch (strip->rows) {
        HEIGHT(1);
        HEIGHT(2);
        HEIGHT(3);
        HEIGHT(4);
        HEIGHT(5);
        HEIGHT(6);
        HEIGHT(7);
        HEIGHT(8);
    }
#undef HEIGHT
}

// For a strip of full height and whole panels. The tile leaves the store unit idle, so packing b
// here costs next to nothing.
static void multiply_and_pack(const block_product *strip, float *packed, lookahead *ahead) {
    multiply_tiles_of(TILE_ROWS, true, strip, packed, ahead);
}

// The last, narrow tile of a strip is computed at full width, on a copy.
static void multiply_narrow_tile(const block_product *strip, lookahead *ahead) {
    int64_t panel = strip->columns / TILE_COLUMNS, column = panel * TILE_COLUMNS;
    size_t bytes = (size_t)(strip->columns - column) * sizeof(float);
    float c[TILE_ROWS][TILE_COLUMNS] = {{0}}, bias[TILE_COLUMNS] = {0};
    block_product wide = *strip;
    wide.columns = wide.c_stride = TILE_COLUMNS;
    wide.b.data += panel * strip->b.panel_stride;
    wide.c = (float *)c;
    if (strip->bias)
        wide.bias = memcpy(bias, strip->bias + column, bytes);
    if (strip->addend) {
        for (int64_t i = 0; i < strip->rows; i++)
            memcpy(c[i], strip->addend + i * strip->c_stride + column, bytes);
        wide.addend = wide.c;
    }
    multiply_tiles(&wide, ahead);
    for (int64_t i = 0; i < strip->rows; i++)
        memcpy(strip->c + i * strip->c_stride + column, c[i], bytes);
}

// `strip` has 1 to TILE_ROWS rows.
INLINE void multiply_strip(const block_product *strip, lookahead *ahead) {
    multiply_tiles(strip, ahead);
    if (strip->columns % TILE_COLUMNS)
        multiply_narrow_tile(strip, ahead);
}

// The last two strips share their rows, since a low one has too few sums to keep the core busy.
INLINE int64_t strip_height(int64_t rows_left) {
    if (rows_left <= TILE_ROWS)
        return rows_left;
    return stc_min((rows_left + 1) / 2, TILE_ROWS);
}

static void multiply_block(block_product block, lookahead *ahead) {
    for (int64_t left = block.rows; left > 0;) {
        block.rows = strip_height(left);
        multiply_strip(&block, ahead);
        left -= block.rows;
        if (left > 0) {
            block.a.data += block.rows * block.a.row_stride;
            block.addend = advance_optional(block.addend, block.rows * block.c_stride);
            block.c += block.rows * block.c_stride;
        }
    }
}

#endif
