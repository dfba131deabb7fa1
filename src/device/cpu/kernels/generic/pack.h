// Copies operands into the order in which the register tile reads them.
//
// A prepacked b (k, n) is cut along k into k-blocks of equal depth. A k-block is a run of panels,
// and a panel is a run of rows of PANEL_COLUMNS floats, padded with zeros past column n. So every
// block that the matmul takes from it is one stretch of memory.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_PACK_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_PACK_H

#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/tile.h"

#ifndef MOST_DEPTH
#define MOST_DEPTH 384
// Two such blocks leave room in a cache of 512 KiB.
#define BLOCK_FLOATS ((int64_t)MOST_DEPTH * 96)
#endif

// The size of the fewest equal parts of `total` that are at most `most`, a multiple of `multiple`.
INLINE int64_t even_part(int64_t total, int64_t most, int64_t multiple) {
    int64_t parts = stc_max(stc_divide_up(total, most), 1);
    return stc_round_up(stc_divide_up(total, parts), multiple);
}

INLINE int64_t k_block_depth(int64_t k) {
    return even_part(k, MOST_DEPTH, SQUARE);
}

// Where the block that starts at (`first`, `column`) lies in a prepacked b, in a k-block `depth`
// deep.
INLINE int64_t prepacked_offset(int64_t n, int64_t first, int64_t depth, int64_t column) {
    return first * stc_round_up(n, PANEL_COLUMNS) + column * depth;
}

INLINE stc_matrix submatrix(stc_matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

// to (columns, rows) = the transpose of from (rows, columns).
static void transpose(int64_t rows, int64_t columns, const float *from, int64_t from_stride,
                      float *to, int64_t to_stride) {
    int64_t whole_rows = rows - rows % SQUARE, whole_columns = columns - columns % SQUARE;
    for (int64_t first = 0; first < whole_rows; first += LINE_FLOATS) // whole lines of `to`
        for (int64_t j = 0; j < whole_columns; j += SQUARE)
            for (int64_t i = first; i < stc_min(first + LINE_FLOATS, whole_rows); i += SQUARE)
                transpose_square(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                                 to_stride);
    for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; i++)
        for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; j++)
            to[j * to_stride + i] = from[i * from_stride + j];
}

// Takes a few rows at a time, so that both the reads and the writes run along cache lines.
static void pack_rows(int64_t depth, int64_t columns, const float *from, int64_t stride,
                      float *packed) {
    enum { ROWS_TOGETHER = 4 };
    for (int64_t first = 0; first < depth; first += ROWS_TOGETHER) {
        int64_t last = stc_min(first + ROWS_TOGETHER, depth);
        for (int64_t column = 0; column < columns; column += PANEL_COLUMNS) {
            for (int64_t p = first; p < last; p++) {
                float *to = packed + column * depth + p * PANEL_COLUMNS;
                UNROLLED
                for (int64_t j = 0; j < PANEL_COLUMNS; j += LANES)
                    store(to + j, load_before(from + p * stride, column + j, columns));
            }
        }
    }
}

static void pack_columns(int64_t depth, int64_t columns, const float *from, int64_t stride,
                         float *packed) {
    for (int64_t column = 0; column < columns; column += PANEL_COLUMNS) {
        int64_t width = stc_min(PANEL_COLUMNS, columns - column);
        float *panel = packed + column * depth;
        if (width < PANEL_COLUMNS)
            memset(panel, 0, (size_t)depth * PANEL_COLUMNS * sizeof(float));
        transpose(width, depth, from + column * stride, stride, panel, PANEL_COLUMNS);
    }
}

INLINE panels packed_panels(const float *packed, int64_t depth) {
    return (panels){packed, PANEL_COLUMNS, depth * PANEL_COLUMNS};
}

// Lays b (depth, columns) out as a run of panels.
static panels pack_panels(int64_t depth, int64_t columns, stc_matrix b, float *packed) {
    if (b.column_stride == 1)
        pack_rows(depth, columns, b.data, b.row_stride, packed);
    else
        pack_columns(depth, columns, b.data, b.column_stride, packed);
    return packed_panels(packed, depth);
}

// ---- A b that is not f32. `corner` is the index of its first element. ----

// As load_before, within the `count` elements from `first` on.
INLINE vector decode_before(stc_cpu_format format, const void *array, int64_t first, int64_t index,
                            int64_t count) {
    if (__builtin_expect(index + LANES <= count, 1))
        return load_stored(format, array, first + index, LANES);
    return index < count ? load_stored(format, array, first + index, count - index) : splat(0);
}

INLINE void decode_rows(stc_cpu_format format, int64_t depth, int64_t columns, stc_matrix b,
                        int64_t corner, float *packed) {
    for (int64_t p = 0; p < depth; p++) {
        for (int64_t column = 0; column < columns; column += PANEL_COLUMNS) {
            float *to = packed + column * depth + p * PANEL_COLUMNS;
            UNROLLED
            for (int64_t j = 0; j < PANEL_COLUMNS; j += LANES)
                store(to + j, decode_before(format, b.data, corner + p * b.row_stride, column + j,
                                            columns));
        }
    }
}

enum {
    STAGED_COLUMNS = PANEL_COLUMNS < (int)LINE_FLOATS ? PANEL_COLUMNS : (int)LINE_FLOATS,
    STAGED_STEPS = 64
};

// A patch at a time is decoded into the first cache, and transposed from there.
INLINE void decode_columns(stc_cpu_format format, int64_t depth, int64_t columns, stc_matrix b,
                           int64_t corner, float *packed) {
    _Alignas(LINE_BYTES) float staged[STAGED_COLUMNS][STAGED_STEPS];
    for (int64_t column = 0; column < stc_round_up(columns, PANEL_COLUMNS);
         column += STAGED_COLUMNS) {
        int64_t in_panel = column % PANEL_COLUMNS;
        float *to = packed + (column - in_panel) * depth + in_panel;
        for (int64_t first = 0; first < depth; first += STAGED_STEPS) {
            int64_t steps = stc_min(STAGED_STEPS, depth - first);
            for (int64_t j = 0; j < STAGED_COLUMNS; j++) {
                int64_t start = corner + (column + j) * b.column_stride + first;
                for (int64_t p = 0; p < steps; p += LANES)
                    store(&staged[j][p], decode_before(format, b.data, start, p,
                                                       column + j < columns ? steps : 0));
            }
            transpose(STAGED_COLUMNS, steps, &staged[0][0], STAGED_STEPS,
                      to + first * PANEL_COLUMNS, PANEL_COLUMNS);
        }
    }
}

// Two steps of bf16 are transposed as one float, which halves that work, and are parted afterwards.
static void widen_column_pairs(int64_t depth, int64_t columns, const float *from, int64_t stride,
                               float *packed) {
    _Alignas(LINE_BYTES) float staged[STAGED_STEPS / 2 * PANEL_COLUMNS];
    for (int64_t column = 0; column < columns; column += PANEL_COLUMNS) {
        for (int64_t first = 0; first < depth / 2; first += STAGED_STEPS / 2) {
            int64_t pairs = stc_min(STAGED_STEPS / 2, depth / 2 - first);
            transpose(PANEL_COLUMNS, pairs, from + column * stride + first, stride, staged,
                      PANEL_COLUMNS);
            for (int64_t p = 0; p < pairs; p++, packed += 2 * (int64_t)PANEL_COLUMNS) {
                UNROLLED
                for (int64_t j = 0; j < PANEL_COLUMNS; j += LANES) {
                    words pair = (words)load(staged + p * PANEL_COLUMNS + j);
                    store(packed + j, (vector)(pair << 16));
                    store(packed + PANEL_COLUMNS + j, (vector)(pair & 0xffff0000U));
                }
            }
        }
    }
}

// Whether b is bf16 whose rows, or columns if it is transposed, all start where a float could.
INLINE bool is_in_pairs(stc_cpu_format format, stc_matrix b) {
    return format == STC_CPU_BF16 && b.row_stride * b.column_stride % 2 == 0 &&
           (uintptr_t)b.data % sizeof(float) == 0;
}

// As pack_panels.
static panels decode_panels(stc_cpu_format format, int64_t depth, int64_t columns, stc_matrix b,
                            int64_t corner, float *packed) {
    if (b.column_stride == 1)
        WITH_FORMAT(format, decode_rows, depth, columns, b, corner, packed);
    else if (is_in_pairs(format, b) && depth % 2 == 0 && columns % PANEL_COLUMNS == 0)
        widen_column_pairs(depth, columns, b.data + corner / 2, b.column_stride / 2, packed);
    else
        WITH_FORMAT(format, decode_columns, depth, columns, b, corner, packed);
    return packed_panels(packed, depth);
}

// ---- Prepacking ----

static void prepack_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_prepack_args *args = context;
    int64_t most_depth = k_block_depth(args->k);
    // A transposed b is read one panel at a time, from end to end of its rows.
    int64_t most_columns = args->b.column_stride == 1 ? range.end - range.begin : PANEL_COLUMNS;
    for (int64_t column = range.begin; column < range.end; column += most_columns) {
        for (int64_t first = 0; first < args->k; first += most_depth) {
            int64_t depth = stc_min(most_depth, args->k - first);
            pack_panels(depth, stc_min(most_columns, range.end - column),
                        submatrix(args->b, first, column),
                        args->packed + prepacked_offset(args->n, first, depth, column));
        }
    }
}

#endif
