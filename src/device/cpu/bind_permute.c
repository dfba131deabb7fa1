// The binding of the permutation, which transposes tiles that stay in the first cache.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "device/cpu/kernels/isa.h"
#include "ops/indexing/permute.h"

#include <string.h>

enum {
    TILE_SIDE = 32,    // runs; where a matrix is narrower, a tile is that much longer
    VECTOR_BYTES = 16, // which every processor has
};

// Strides are in bytes.
typedef struct tile {
    const char *x;
    char *y;
    int64_t x_stride, y_stride;
    int64_t rows, columns;
} tile;

static inline __attribute__((always_inline)) void
copy_line(char *y, int64_t y_step, const char *x, int64_t x_step, int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(y + i * y_step, x + i * x_step, (size_t)bytes);
}

// The inner loop follows y, unless that would make it very short.
static inline __attribute__((always_inline)) void copy_runs(tile t, int64_t bytes) {
    if (t.columns * bytes < VECTOR_BYTES)
        for (int64_t column = 0; column < t.columns; column++)
            copy_line(t.y + column * bytes, t.y_stride, t.x + column * t.x_stride, bytes, t.rows,
                      bytes);
    else
        for (int64_t row = 0; row < t.rows; row++)
            copy_line(t.y + row * t.y_stride, bytes, t.x + row * bytes, t.x_stride, t.columns,
                      bytes);
}

static tile part_of(tile t, int64_t bytes, stc_range rows, stc_range columns) {
    return (tile){t.x + columns.begin * t.x_stride + rows.begin * bytes,
                  t.y + rows.begin * t.y_stride + columns.begin * bytes,
                  t.x_stride,
                  t.y_stride,
                  rows.end - rows.begin,
                  columns.end - columns.begin};
}

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));

// The first or the second halves of two vectors, with their elements in turn.
static inline words interleave(words a, words b, int64_t bytes, bool second) {
    halves c = (halves)a, d = (halves)b;
    if (bytes == 4)
        return second ? (words){a[2], b[2], a[3], b[3]} : (words){a[0], b[0], a[1], b[1]};
    return (words)(second ? (halves){c[4], d[4], c[5], d[5], c[6], d[6], c[7], d[7]}
                          : (halves){c[0], d[0], c[1], d[1], c[2], d[2], c[3], d[3]});
}

// Each round of interleaving moves one bit of an element's row into its column.
static inline __attribute__((always_inline)) void transpose_square(tile t, int64_t bytes) {
    const int64_t side = VECTOR_BYTES / bytes;
    words lines[VECTOR_BYTES / 2], next[VECTOR_BYTES / 2];
    for (int64_t i = 0; i < side; i++)
        memcpy(&lines[i], t.x + i * t.x_stride, VECTOR_BYTES);
    for (int64_t done = 1; done < side; done *= 2) {
        for (int64_t i = 0; i < side; i++)
            next[i] = interleave(lines[i / 2], lines[i / 2 + side / 2], bytes, i % 2);
        for (int64_t i = 0; i < side; i++)
            lines[i] = next[i];
    }
    for (int64_t i = 0; i < side; i++)
        memcpy(t.y + i * t.y_stride, &lines[i], VECTOR_BYTES);
}

static inline __attribute__((always_inline)) void transpose_in_squares(tile t, int64_t bytes) {
    const int64_t side = VECTOR_BYTES / bytes;
    int64_t rows = t.rows / side * side, columns = t.columns / side * side;
    for (int64_t row = 0; row < rows; row += side)
        for (int64_t column = 0; column < columns; column += side)
            transpose_square(
                part_of(t, bytes, (stc_range){row, row + side}, (stc_range){column, column + side}),
                bytes);
    if (columns < t.columns)
        copy_runs(part_of(t, bytes, (stc_range){0, rows}, (stc_range){columns, t.columns}), bytes);
    if (rows < t.rows)
        copy_runs(part_of(t, bytes, (stc_range){rows, t.rows}, (stc_range){0, t.columns}), bytes);
}

// Each size that is spelled out gets loops of its own.
static void transpose_tile(tile t, int64_t bytes) {
    if (bytes == 1)
        copy_runs(t, 1);
    else if (bytes == 2)
        transpose_in_squares(t, 2);
    else if (bytes == 4)
        transpose_in_squares(t, 4);
    else if (bytes == 8)
        copy_runs(t, 8);
    else
        copy_runs(t, bytes);
}

typedef struct job {
    stc_transposition shape;
    int64_t rows, columns; // of a tile
    int64_t down, across;  // the tiles of a matrix
    const char *x;
    char *y;
} job;

static void tiles_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const job *j = context;
    const stc_transposition *s = &j->shape;
    int64_t bytes = s->run_bytes;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t band = unit / j->across;
        int64_t row = band % j->down * j->rows, column = unit % j->across * j->columns;
        stc_offsets at = stc_nest_at(&s->matrices, band / j->down);
        tile matrix = {j->x + at.a * bytes,
                       j->y + at.y * bytes,
                       s->x_stride * bytes,
                       s->y_stride * bytes,
                       s->rows,
                       s->columns};
        transpose_tile(part_of(matrix, bytes, (stc_range){row, stc_min(row + j->rows, s->rows)},
                               (stc_range){column, stc_min(column + j->columns, s->columns)}),
                       bytes);
    }
}

static stc_status permute(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    int64_t elements = stc_type_elements(call->inputs[0].type);
    if (!elements)
        return STC_OK;
    job j = {stc_transposition_of(call), .x = call->inputs[0].data, .y = call->outputs[0].data};
    j.rows = TILE_SIDE * stc_max(TILE_SIDE / j.shape.columns, 1);
    j.columns = TILE_SIDE * stc_max(TILE_SIDE / j.shape.rows, 1);
    j.down = stc_divide_up(j.shape.rows, j.rows);
    j.across = stc_divide_up(j.shape.columns, j.columns);
    int64_t tiles = stc_nest_turns(&j.shape.matrices) * j.down * j.across;
    stc_cpu_share(cpu, tiles_kernel, &j, tiles, stc_divide_up(elements, tiles), 1);
    return STC_OK;
}

const stc_binding stc_permute_bindings[] = {
    {.op = &stc_op_permute, .run = permute, .f32_input = -1},
    {0},
};
