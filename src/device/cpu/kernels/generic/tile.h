// The register tile, on which the matmul and attention are built.
//
//                        b: panels of PANEL_COLUMNS
//                       ┌────┬────┬────┬──┐
//                 depth │    │    │    │  │
//            a          └────┴────┴────┴──┘
//     ┌─────────────┐   ┌─────────┬────┬──┐
//     │    strip    │   │  tile   │    │  │  up to TILE_ROWS
//     └─────────────┘   └─────────┴────┴──┘ c
//
// A tile of c, over up to TILE_PANELS, stays in registers for the whole depth. Each step loads one
// row of its panels, and multiplies it by one element of each row of the strip.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_TILE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_TILE_H

#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/lookahead.h"

enum {
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
    TILE_VECTORS = TILE_PANELS * PANEL_VECTORS,
    TILE_COLUMNS = TILE_VECTORS * LANES,

    // A block that is one vector wide, as LoRA's are, needs taller strips to keep the core busy.
    TALL_ROWS = 2 * TILE_ROWS,

    // Where a tile reads b faster than the processor unasked brings it from the second cache, it
    // prefetches a line of each panel itself, this far on.
    STEPS_AHEAD = 4,

    // The tile that packs b may be the first to ask for it, and each step lies in another row.
    COLD_STEPS_AHEAD = 16,
};

// Element (p, j) is at data[j / PANEL_COLUMNS * panel_stride + p * row_stride + j % PANEL_COLUMNS].
// The last panel is read at its full width.
typedef struct panels {
    const float *data;
    int64_t row_stride, panel_stride;
} panels;

// c (rows, columns) = addend + bias + a (rows, depth) b (depth, columns).
typedef struct block_matmul {
    int64_t rows, columns, depth;
    stc_matrix a;
    panels b;
    const float *bias;     // or NULL
    const float *addend;   // or NULL; it has the stride of c
    const float *residual; // or NULL; likewise, and it is added to the finished sums
    float *c;
    int64_t c_stride;

    // A block of one full strip can pack one of its operands on the way. Each may be NULL.
    float *a_copy; // (depth, TILE_ROWS), which the first tile writes and the others read
    float *b_copy; // if the block has only whole panels

    // With `b_copy` and only whole tiles, b may be bf16. Its strides still count floats.
    bool bf16_b;
} block_matmul;

// What is a constant wherever a tile is compiled. Its size has to be, so that sums are registers.
typedef struct tile_form {
    int rows, vectors;
    bool packs_a, packs_b; // each step stores what it has read to a packed copy
    bool bf16_b;
    bool prefetches_b;

    // Floats from one step to the next, or 0 to leave that to the block. A constant becomes part of
    // the addresses, which spares an addition in each step.
    int64_t a_step, b_step;
} tile_form;

typedef vector tile[TALL_ROWS][TILE_VECTORS];

// Hides how a pointer came by its value, and keeps loads from moving across. Otherwise compilers
// hold an address for each row and unrolled step, or load steps early, and run out of registers.
#define CONCEAL(pointer) __asm__ volatile("" : "+r"(pointer))

INLINE void load_tile(tile_form form, const float *from, int64_t stride, tile sums) {
    UNROLLED
    for (int i = 0; i < form.rows; i++) {
        CONCEAL(from);
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++)
            sums[i][j] = load(from + j * LANES);
        if (i + 1 < form.rows)
            from += stride;
    }
}

INLINE void add_to_tile(tile_form form, const float *from, int64_t stride, tile sums) {
    UNROLLED
    for (int i = 0; i < form.rows; i++) {
        CONCEAL(from);
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++)
            sums[i][j] += load(from + j * LANES);
        if (i + 1 < form.rows)
            from += stride;
    }
}

INLINE void start_tile(tile_form form, const block_matmul *block, int64_t corner, int64_t column,
                       tile sums) {
    static const float zeros[TILE_COLUMNS];
    if (!block->addend) {
        load_tile(form, block->bias ? block->bias + column : zeros, 0, sums);
        return;
    }
    load_tile(form, block->addend + corner, block->c_stride, sums);
    if (block->bias)
        add_to_tile(form, block->bias + column, 0, sums);
}

// Where a tile reads next, and how it moves. Each pointer into `a` serves three rows, which x86
// reaches in one instruction as the pointer plus 0, 1 or 2 strides.
typedef struct tile_cursor {
    const float *a[(TALL_ROWS + 2) / 3];
    const float *b[TILE_PANELS];
    float *a_copy, *b_copy[TILE_PANELS];
    int64_t a_row_stride, a_step, b_step;
} tile_cursor;

INLINE void prefetch_from(const float *array, int64_t index) {
    uintptr_t address = (uintptr_t)array + (uintptr_t)index * sizeof(float);
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

// Takes the step that lies `ahead` constant steps past the cursor.
INLINE void step_tile(tile_form form, tile_cursor *at, int64_t ahead, tile sums) {
    vector b_row[TILE_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < form.vectors; j++)
        b_row[j] = load_as(form.bf16_b ? STC_CPU_BF16 : STC_CPU_F32,
                           at->b[j / PANEL_VECTORS] + ahead * form.b_step,
                           j % PANEL_VECTORS * LANES, LANES);
    UNROLLED
    for (int64_t j = 0; j < form.vectors; j += PANEL_VECTORS)
        if (form.prefetches_b)
            prefetch_from(at->b[j / PANEL_VECTORS], (ahead + STEPS_AHEAD) * form.b_step);
    UNROLLED
    for (int64_t j = 0; j < form.vectors; j++)
        if (form.packs_b && j * LANES % LINE_FLOATS == 0)
            prefetch_from(at->b[j / PANEL_VECTORS],
                          COLD_STEPS_AHEAD * at->b_step +
                              (form.bf16_b ? 0 : j % PANEL_VECTORS * LANES));
    UNROLLED
    for (int i = 0; i < form.rows; i++) {
        const float *row = at->a[i / 3] + i % 3 * at->a_row_stride;
        vector factor = splat(row[ahead * form.a_step]);
        if (form.packs_a)
            at->a_copy[ahead * TILE_ROWS + i] = factor[0];
        UNROLLED
        for (int j = 0; j < form.vectors; j++)
            ACCUMULATE(sums[i][j], factor, b_row[j]);
    }
    UNROLLED
    for (int64_t j = 0; j < form.vectors; j++)
        if (form.packs_b)
            store(at->b_copy[j / PANEL_VECTORS] + ahead * PANEL_COLUMNS + j % PANEL_VECTORS * LANES,
                  b_row[j]);
}

INLINE void move_cursor(tile_form form, int64_t a_floats, int64_t b_floats, tile_cursor *at) {
    UNROLLED
    for (int i = 0; i < form.rows; i += 3) {
        at->a[i / 3] += a_floats;
        CONCEAL(at->a[i / 3]);
    }
    UNROLLED
    for (int j = 0; j < form.vectors; j += PANEL_VECTORS) {
        at->b[j / PANEL_VECTORS] += b_floats;
        CONCEAL(at->b[j / PANEL_VECTORS]);
    }
}

INLINE void take_steps(tile_form form, int64_t steps, tile_cursor *at, tile sums) {
    UNROLLED
    for (int64_t step = 0; step < steps; step++) {
        if (form.a_step == 1)
            CONCEAL(at->a_row_stride); // or each sum of it and a step would take a register
        step_tile(form, at, step, sums);
        move_cursor(form, form.a_step ? 0 : at->a_step, form.b_step ? 0 : at->b_step, at);
    }
    move_cursor(form, steps * form.a_step, steps * form.b_step, at);
    if (form.packs_a)
        at->a_copy += steps * TILE_ROWS;
    UNROLLED
    for (int j = 0; j < form.vectors; j += PANEL_VECTORS)
        if (form.packs_b)
            at->b_copy[j / PANEL_VECTORS] += steps * PANEL_COLUMNS;
}

INLINE void store_tile(tile_form form, float *c, int64_t c_stride, tile sums) {
    UNROLLED
    for (int i = 0; i < form.rows; i++) {
        CONCEAL(c);
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++)
            store(c + j * LANES, sums[i][j]);
        if (i + 1 < form.rows)
            c += c_stride;
    }
}

INLINE tile_cursor cursor_at(tile_form form, const block_matmul *block, int64_t row,
                             int64_t column) {
    tile_cursor at = {.a_copy = block->a_copy,
                      .a_row_stride = form.a_step > 1 || form.packs_a ? 1 : block->a.row_stride,
                      .a_step = block->a.column_stride,
                      .b_step = block->b.row_stride};
    UNROLLED
    for (int i = 0; i < form.rows; i += 3)
        at.a[i / 3] = block->a.data + (row + i) * at.a_row_stride;
    UNROLLED
    for (int j = 0; j < form.vectors; j += PANEL_VECTORS) {
        int64_t panel = column / PANEL_COLUMNS + j / PANEL_VECTORS;
        at.b[j / PANEL_VECTORS] = block->b.data + panel * block->b.panel_stride;
        if (form.packs_b)
            at.b_copy[j / PANEL_VECTORS] = block->b_copy + panel * PANEL_COLUMNS * block->depth;
    }
    return at;
}

// The tile of c at (`row`, `column`).
INLINE void multiply_tile(tile_form form, const block_matmul *block, int64_t row, int64_t column,
                          lookahead *ahead) {
    const int64_t corner = row * block->c_stride + column;
    tile_cursor at = cursor_at(form, block, row, column);
    for (int64_t turn = ahead->turns_per_tile; turn > 0; turn--)
        lookahead_step(ahead);
    tile sums;
    start_tile(form, block, corner, column, sums);
    int64_t left = block->depth;
    for (; left >= STEPS_PER_PREFETCH; left -= STEPS_PER_PREFETCH) {
        lookahead_step(ahead);
        take_steps(form, STEPS_PER_PREFETCH, &at, sums);
    }
    NOT_UNROLLED
    for (; left > 0; left--)
        take_steps(form, 1, &at, sums);
    if (block->residual)
        add_to_tile(form, block->residual + corner, block->c_stride, sums);
    store_tile(form, block->c + corner, block->c_stride, sums);
}

// The tiles of a strip from `column` on, of which there is at least one. Each form is a function of
// its own, so that no other competes with it for registers.
typedef void tile_function(const block_matmul *block, int64_t row, int64_t column,
                           lookahead *ahead);

INLINE void multiply_tiles(tile_form form, const block_matmul *block, int64_t row, int64_t column,
                           lookahead *ahead) {
    const int64_t width = (int64_t)form.vectors * LANES;
    do {
        multiply_tile(form, block, row, column, ahead);
        column += width;
    } while (form.vectors == TILE_VECTORS && !form.packs_a && column + width <= block->columns);
}

// A form over TILE_PANELS, and over the panel and the vector that may be left at the end of a
// strip.
typedef struct tile_functions {
    tile_function *whole, *single, *narrow;
} tile_functions;

#define DEFINE_TILE(name, ...)                                                                     \
    __attribute__((noinline)) static void name(const block_matmul *block, int64_t row,             \
                                               int64_t column, lookahead *ahead) {                 \
        multiply_tiles((tile_form){__VA_ARGS__}, block, row, column, ahead);                       \
    }
#define DEFINE_TILES(name, ...)                                                                    \
    DEFINE_TILE(name##_whole, .vectors = TILE_VECTORS, __VA_ARGS__)                                \
    DEFINE_TILE(name##_single, .vectors = PANEL_VECTORS, __VA_ARGS__)                              \
    DEFINE_TILE(name##_narrow, .vectors = 1, __VA_ARGS__)                                          \
    static const tile_functions name = {                                                           \
        name##_whole, TILE_PANELS > 1 ? name##_single : name##_whole, name##_narrow};

// Full strips have forms for the operands that the matmul gives them. The tile leaves the store
// unit idle, so packing costs next to nothing.
#define ROW_MAJOR .a_step = 1, .b_step = PANEL_COLUMNS
#define PACKED .a_step = TILE_ROWS, .b_step = PANEL_COLUMNS
#define WHOLE_TILE .rows = TILE_ROWS, .vectors = TILE_VECTORS
DEFINE_TILES(row_major_tiles, .rows = TILE_ROWS, ROW_MAJOR)
DEFINE_TILES(packed_tiles, .rows = TILE_ROWS, PACKED)
DEFINE_TILES(packing_tiles, .rows = TILE_ROWS, .packs_b = true)
DEFINE_TILES(full_tiles, .rows = TILE_ROWS)
DEFINE_TILES(lower_tiles, .rows = TILE_ROWS - 1)
DEFINE_TILES(tiles_of_4, .rows = 4)
DEFINE_TILES(tiles_of_3, .rows = 3)
DEFINE_TILES(tiles_of_2, .rows = 2)
DEFINE_TILES(tiles_of_1, .rows = 1)
DEFINE_TILE(row_major_tile_prefetching, WHOLE_TILE, ROW_MAJOR, .prefetches_b = true)
DEFINE_TILE(packed_tile_prefetching, WHOLE_TILE, PACKED, .prefetches_b = true)
DEFINE_TILE(tile_packing_a, WHOLE_TILE, .packs_a = true, .b_step = PANEL_COLUMNS)
DEFINE_TILE(tile_widening_b, WHOLE_TILE, .packs_b = true, .bf16_b = true)
DEFINE_TILE(tall_row_major_tile, .rows = TALL_ROWS, .vectors = 1, ROW_MAJOR)
DEFINE_TILE(tall_tile, .rows = TALL_ROWS, .vectors = 1)

#ifndef TILE_PREFETCHES_B
#define TILE_PREFETCHES_B false
#endif

INLINE tile_functions tiles_for(const block_matmul *block, int64_t height) {
    _Static_assert(TILE_ROWS >= 4 && TILE_ROWS <= 6 && TILE_PANELS <= 2, "each needs its form");
    if (height < TILE_ROWS) {
        static const tile_functions *const low[] = {&tiles_of_1, &tiles_of_2, &tiles_of_3,
                                                    &tiles_of_4};
        return height == TILE_ROWS - 1 ? lower_tiles : *low[height - 1];
    }
    int64_t a_step = block->b.row_stride == PANEL_COLUMNS ? block->a.column_stride : 0;
    if (height == TALL_ROWS)
        return (tile_functions){.narrow = a_step == 1 ? tall_row_major_tile : tall_tile};
    if (block->b_copy)
        return block->bf16_b ? (tile_functions){.whole = tile_widening_b} : packing_tiles;
    if (a_step != 1 && a_step != TILE_ROWS)
        return full_tiles;
    tile_functions tiles = a_step == 1 ? row_major_tiles : packed_tiles;
    if (TILE_PREFETCHES_B)
        tiles.whole = a_step == 1 ? row_major_tile_prefetching : packed_tile_prefetching;
    return tiles;
}

// What is left of a strip after its whole panels. Unless that is one vector, it is computed in
// whole vectors, on a copy.
static void multiply_last_tile(const block_matmul *block, int64_t row, int64_t height,
                               lookahead *ahead) {
    int64_t panel = block->columns / PANEL_COLUMNS, column = panel * PANEL_COLUMNS;
    int64_t corner = row * block->c_stride + column, width = block->columns - column;
    tile_functions tiles = tiles_for(block, height);
    if (width == LANES) {
        tiles.narrow(block, row, column, ahead);
        return;
    }
    size_t bytes = (size_t)width * sizeof(float);
    float c[TALL_ROWS][PANEL_COLUMNS] = {{0}}, bias[PANEL_COLUMNS] = {0};
    block_matmul wide = *block;
    wide.columns = wide.c_stride = PANEL_COLUMNS;
    wide.a.data += row * block->a.row_stride;
    wide.b.data += panel * block->b.panel_stride;
    wide.c = (float *)c;
    wide.residual = NULL;
    if (block->bias)
        wide.bias = memcpy(bias, block->bias + column, bytes);
    if (block->addend) {
        for (int64_t i = 0; i < height; i++)
            memcpy(c[i], block->addend + corner + i * block->c_stride, bytes);
        wide.addend = wide.c;
    }
    (width < LANES ? tiles.narrow : tiles.single)(&wide, 0, 0, ahead);
    for (int64_t i = 0, at = corner; i < height; i++, at += block->c_stride)
        for (int64_t j = 0; j < width; j += LANES)
            store_sum_before(block->c + at, advance_optional(block->residual, at), j, width,
                             load(&c[i][j]));
}

// The last two strips share their rows, since a low one has too few sums to keep the core busy.
INLINE int64_t strip_height(int64_t rows_left, int64_t columns) {
    if (columns <= LANES && rows_left >= TALL_ROWS)
        return TALL_ROWS;
    if (rows_left <= TILE_ROWS)
        return rows_left;
    return stc_min((rows_left + 1) / 2, TILE_ROWS);
}

// The tiles of one strip, from a whole tile's `column` on.
INLINE void multiply_strip(const block_matmul *block, int64_t row, int64_t height, int64_t column,
                           lookahead *ahead) {
    tile_functions tiles = tiles_for(block, height);
    int64_t whole = block->columns / TILE_COLUMNS * TILE_COLUMNS;
    if (column < whole)
        tiles.whole(block, row, column, ahead);
    if (whole + PANEL_COLUMNS <= block->columns)
        tiles.single(block, row, whole, ahead);
    if (block->columns % PANEL_COLUMNS)
        multiply_last_tile(block, row, height, ahead);
}

static void multiply_block(const block_matmul *block, lookahead *ahead) {
    if (block->a_copy) {
        tile_packing_a(block, 0, 0, ahead);
        block_matmul rest = *block;
        rest.a = (stc_matrix){block->a_copy, 1, TILE_ROWS};
        multiply_strip(&rest, 0, TILE_ROWS, TILE_COLUMNS, ahead);
        return;
    }
    for (int64_t row = 0, height = 0; row < block->rows; row += height) {
        height = strip_height(block->rows - row, block->columns);
        multiply_strip(block, row, height, 0, ahead);
    }
}

#endif
