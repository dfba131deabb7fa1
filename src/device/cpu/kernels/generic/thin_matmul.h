// The matmul for a few rows, as in generation. Each weight is used too briefly to pay for packing,
// so b is read once, where it lies and in the order of its addresses, while the stretch that comes
// next is prefetched. Every output is the same chain of multiply-adds as in the packed matmul.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_THIN_MATMUL_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_THIN_MATMUL_H

#include "device/cpu/kernels/generic/convert.h"
#include "device/cpu/kernels/generic/matmul.h"

enum {
    ROWS_AT_ONCE = 8,   // of a row-major b
    STEPS_AT_ONCE = 16, // of k in a transposed b: whole vectors and squares in every set
    STREAMS = 4,        // of prefetches into a transposed b
};

INLINE void prefetch_element(stc_cpu_format format, const void *array, int64_t index) {
    uintptr_t address = (uintptr_t)array + (uintptr_t)stored_bytes(format, index);
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

// c += a b, over `depth` rows of b from `first` on and one vector of its columns.
INLINE void add_rows_of_b(stc_cpu_format format, const stc_cpu_matmul *matmul, int64_t first,
                          int64_t depth, int64_t column, int64_t width) {
    const int64_t stride = matmul->b.row_stride;
    vector b[ROWS_AT_ONCE] = {0};
    for (int64_t p = 0; p < depth; p++)
        b[p] = load_stored(format, matmul->b.data, (first + p) * stride + column, width);
    for (int64_t row = 0; row < matmul->m; row++) {
        const float *a = matmul->a.data + row * matmul->a.row_stride + first;
        float *c = matmul->c + row * matmul->n + column;
        vector sum = load_before(c, 0, width);
        for (int64_t p = 0; p < depth; p++)
            sum = multiply_add(splat(a[p]), b[p], sum);
        store_before(c, 0, width, sum);
    }
}

INLINE void multiply_row_major(stc_cpu_format format, const stc_cpu_matmul *matmul,
                               stc_range columns) {
    for (int64_t first = 0; first < matmul->k; first += ROWS_AT_ONCE) {
        int64_t depth = stc_min(ROWS_AT_ONCE, matmul->k - first), column = columns.begin;
        for (; depth == ROWS_AT_ONCE && column + LINE_FLOATS <= columns.end;
             column += LINE_FLOATS) {
            UNROLLED
            for (int64_t p = 0; p < ROWS_AT_ONCE; p++)
                prefetch_element(format, matmul->b.data,
                                 (first + ROWS_AT_ONCE + p) * matmul->b.row_stride + column);
            for (int64_t j = 0; j < LINE_FLOATS; j += LANES)
                add_rows_of_b(format, matmul, first, ROWS_AT_ONCE, column + j, LANES);
        }
        for (; column < columns.end; column += LANES)
            add_rows_of_b(format, matmul, first, depth, column,
                          stc_min(LANES, columns.end - column));
    }
}

// How far the next panel of a transposed b has been prefetched. Its columns are cut into STREAMS
// runs that advance together, because one stream alone leaves the memory partly idle.
typedef struct panel_cursor {
    int64_t line; // where the first run's current column starts
    int64_t step; // of k, within that column
} panel_cursor;

// Prefetches as much as step `p` uses. Between the multiply-adds that is free; a burst would stall.
INLINE void prefetch_for_step(stc_cpu_format format, const stc_cpu_matmul *matmul, int64_t p,
                              panel_cursor *at) {
    const int64_t stride = matmul->b.column_stride;
    for (int64_t piece = p * PANEL_COLUMNS / LINE_FLOATS;
         piece < (p + 1) * PANEL_COLUMNS / LINE_FLOATS; piece++) {
        int64_t run = piece % STREAMS * (PANEL_COLUMNS / STREAMS) * stride;
        prefetch_element(format, matmul->b.data, at->line + run + at->step);
        if (piece % STREAMS == STREAMS - 1 && (at->step += LINE_FLOATS) >= matmul->k)
            *at = (panel_cursor){.line = at->line + stride};
    }
}

// c += a b, over `depth` steps from `first` on and one panel of a transposed b.
INLINE void add_columns_of_b(stc_cpu_format format, const stc_cpu_matmul *matmul, int64_t first,
                             int64_t depth, int64_t column, int64_t width, panel_cursor *next) {
    float staged[PANEL_COLUMNS][STEPS_AT_ONCE], panel[STEPS_AT_ONCE][PANEL_COLUMNS];
    const float *from = (const float *)staged;
    int64_t stride = matmul->b.column_stride, corner = column * stride + first;
    bool is_whole = depth == STEPS_AT_ONCE && width == PANEL_COLUMNS;
    if (format == STC_CPU_F32 && is_whole) {
        from = matmul->b.data + corner;
    } else {
        if (!is_whole)
            memset(staged, 0, sizeof staged);
        for (int64_t j = 0; j < width; j++)
            for (int64_t p = 0; p < depth; p += LANES)
                store(&staged[j][p], load_stored(format, matmul->b.data, corner + j * stride + p,
                                                 stc_min(LANES, depth - p)));
        stride = STEPS_AT_ONCE;
    }
    for (int64_t j = 0; j < PANEL_COLUMNS; j += SQUARE)
        for (int64_t p = 0; p < STEPS_AT_ONCE; p += SQUARE)
            transpose_square(from + j * stride + p, stride, &panel[p][j], PANEL_COLUMNS);

    for (int64_t row = 0; row < matmul->m; row++) {
        const float *a = matmul->a.data + row * matmul->a.row_stride + first;
        float *c = matmul->c + row * matmul->n + column;
        vector sums[PANEL_VECTORS];
        UNROLLED
        for (int64_t j = 0; j < PANEL_VECTORS; j++)
            sums[j] = load_before(c, j * LANES, width);
        UNROLLED
        for (int64_t p = 0; p < STEPS_AT_ONCE; p++) {
            if (p >= depth)
                break;
            if (row == 0)
                prefetch_for_step(format, matmul, p, next);
            UNROLLED
            for (int64_t j = 0; j < PANEL_VECTORS; j++)
                sums[j] = multiply_add(splat(a[p]), load(&panel[p][j * LANES]), sums[j]);
        }
        UNROLLED
        for (int64_t j = 0; j < PANEL_VECTORS; j++)
            store_before(c, j * LANES, width, sums[j]);
    }
}

INLINE void multiply_transposed(stc_cpu_format format, const stc_cpu_matmul *matmul,
                                stc_range columns) {
    for (int64_t column = columns.begin; column < columns.end; column += PANEL_COLUMNS) {
        int64_t width = stc_min(PANEL_COLUMNS, columns.end - column), first = 0;
        panel_cursor next = {.line = (column + PANEL_COLUMNS) * matmul->b.column_stride};
        for (; width == PANEL_COLUMNS && first + STEPS_AT_ONCE <= matmul->k; first += STEPS_AT_ONCE)
            add_columns_of_b(format, matmul, first, STEPS_AT_ONCE, column, PANEL_COLUMNS, &next);
        for (; first < matmul->k; first += STEPS_AT_ONCE)
            add_columns_of_b(format, matmul, first, stc_min(STEPS_AT_ONCE, matmul->k - first),
                             column, width, &next);
    }
}

INLINE void multiply_thin(stc_cpu_format format, const stc_cpu_matmul *matmul, stc_range columns) {
    if (matmul->b.column_stride == 1)
        multiply_row_major(format, matmul, columns);
    else
        multiply_transposed(format, matmul, columns);
}

// c += a b in these columns, with no bias or epilogue.
static void add_thin_matmul(const stc_cpu_matmul *matmul, stc_range columns) {
    // A copy, which no store to c can alias, so that its members stay in registers.
    const stc_cpu_matmul own = *matmul;
    WITH_FORMAT(own.b_format, multiply_thin, &own, columns);
}

static void thin_matmul_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_matmul *matmul = context;
    for (int64_t row = 0; row < matmul->m; row++)
        start_row(matmul, row, range);
    add_thin_matmul(matmul, range);
    for (int64_t row = 0; row < matmul->m; row++)
        finish_row(matmul, row * matmul->n + range.begin, range.end - range.begin);
}

#endif
