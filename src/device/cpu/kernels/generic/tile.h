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

// Hides how a pointer came by its value, and keeps loads from moving across. Otherwise compilers
// hold an address for each row and unrolled step, or load steps early, and run out of registers.
#define CONCEAL(pointer) __asm__ volatile("" : "+r"(pointer))

INLINE void load_tile(int rows, const float *from, int64_t stride, tile sums) {
    UNROLLED
    for (int i = 0; i < rows; i++) {
        CONCEAL(from);
        UNROLLED
        for (int64_t j = 0; j < TILE_VECTORS; j++)
            sums[i][j] = load(from + j * LANES);
        if (i + 1 < rows)
            from += stride;
    }
}

INLINE void start_tile(int rows, const block_product *block, int64_t corner, int64_t column,
                       tile sums) {
    static const float zeros[TILE_COLUMNS];
    if (!block->addend) {
        load_tile(rows, block->bias ? block->bias + column : zeros, 0, sums);
        return;
    }
    load_tile(rows, block->addend + corner, block->c_stride, sums);
    if (!block->bias)
        return;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < TILE_VECTORS; j++)
            sums[i][j] += load(block->bias + column + j * LANES);
    }
}

// Where a tile reads next. Each pointer into `a` serves three rows, which x86 reaches in one
// instruction as the pointer plus 0, 1 or 2 strides.
typedef struct tile_cursor {
    const float *a[(TILE_ROWS + 2) / 3];
    const float *b;
    float *b_copy;
} tile_cursor;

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
        CONCEAL(c);
        UNROLLED
        for (int64_t j = 0; j < TILE_VECTORS; j++)
            store(c + j * LANES, sums[i][j]);
        if (i + 1 < rows)
            c += c_stride;
    }
}

// The tile of c at (`row`, `column`). `rows` is a constant, so that the sums are registers, and so
// is `packs`, which has each row of b stored to `packed` as it passes.
INLINE void multiply_tile(int rows, bool packs, const block_product *block, int64_t row,
                          int64_t column, float *packed, lookahead *ahead) {
    const stc_matrix a = block->a;
    const int64_t b_step = block->b.row_stride, corner = row * block->c_stride + column;
    tile_cursor at = {.b = block->b.data + column / TILE_COLUMNS * block->b.panel_stride,
                      .b_copy = packs ? packed + column * block->depth : NULL};
    UNROLLED
    for (int i = 0; i < rows; i += 3)
        at.a[i / 3] = a.data + (row + i) * a.row_stride;
    tile sums;
    start_tile(rows, block, corner, column, sums);
    int64_t left = block->depth;
    for (; left >= STEPS_PER_PREFETCH; left -= STEPS_PER_PREFETCH) {
        lookahead_step(ahead);
        UNROLLED
        for (int step = 0; step < STEPS_PER_PREFETCH; step++)
            step_tile(rows, packs, a, b_step, &at, sums);
    }
    NOT_UNROLLED
    for (; left > 0; left--)
        step_tile(rows, packs, a, b_step, &at, sums);
    store_tile(rows, block->c + corner, block->c_stride, sums);
}

INLINE void multiply_tiles_of(int rows, const block_product *block, stc_range range,
                              lookahead *ahead) {
    for (int64_t row = range.begin; row < range.end; row += rows)
        for (int64_t column = 0; column + TILE_COLUMNS <= block->columns; column += TILE_COLUMNS)
            multiply_tile(rows, false, block, row, column, NULL, ahead);
}

// The whole panels of a range of rows, in strips of `height`.
static void multiply_tiles(const block_product *block, stc_range range, int64_t height,
                           lookahead *ahead) {
    _Static_assert(TILE_ROWS <= 8, "each height needs a case");
#define HEIGHT(rows)                                                                               \
    case rows:                                                                                     \
        if ((rows) <= TILE_ROWS)                                                                   \
            multiply_tiles_of(rows, block, range, ahead);                                          \
        break
    switch (height) {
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
    for (int64_t column = 0; column < strip->columns; column += TILE_COLUMNS)
        multiply_tile(TILE_ROWS, true, strip, 0, column, packed, ahead);
}

// The last, narrow tile of a strip is computed at full width, on a copy.
static void multiply_narrow_tile(const block_product *block, int64_t row, int64_t height,
                                 lookahead *ahead) {
    int64_t panel = block->columns / TILE_COLUMNS, column = panel * TILE_COLUMNS;
    int64_t corner = row * block->c_stride + column;
    size_t bytes = (size_t)(block->columns - column) * sizeof(float);
    float c[TILE_ROWS][TILE_COLUMNS] = {{0}}, bias[TILE_COLUMNS] = {0};
    block_product wide = *block;
    wide.columns = wide.c_stride = TILE_COLUMNS;
    wide.a.data += row * block->a.row_stride;
    wide.b.data += panel * block->b.panel_stride;
    wide.c = (float *)c;
    if (block->bias)
        wide.bias = memcpy(bias, block->bias + column, bytes);
    if (block->addend) {
        for (int64_t i = 0; i < height; i++)
            memcpy(c[i], block->addend + corner + i * block->c_stride, bytes);
        wide.addend = wide.c;
    }
    multiply_tiles(&wide, (stc_range){0, height}, height, ahead);
    for (int64_t i = 0; i < height; i++)
        memcpy(block->c + corner + i * block->c_stride, c[i], bytes);
}

// The last two strips share their rows, since a low one has too few sums to keep the core busy.
INLINE int64_t strip_height(int64_t rows_left) {
    if (rows_left <= TILE_ROWS)
        return rows_left;
    return stc_min((rows_left + 1) / 2, TILE_ROWS);
}

// How many strips of TILE_ROWS come before those two.
INLINE int64_t full_strips(int64_t rows) {
    return rows % TILE_ROWS ? stc_max(rows / TILE_ROWS - 1, 0) : rows / TILE_ROWS;
}

static void multiply_block(const block_product *block, lookahead *ahead) {
    for (stc_range range = {0, 0}; range.end < block->rows;) {
        int64_t left = block->rows - range.end, height = strip_height(left);
        int64_t strips = stc_max(full_strips(left), 1);
        range = (stc_range){range.end, range.end + strips * height};
        multiply_tiles(block, range, height, ahead);
        for (int64_t row = range.begin; row < range.end && block->columns % TILE_COLUMNS;
             row += height)
            multiply_narrow_tile(block, row, height, ahead);
    }
}

#endif
