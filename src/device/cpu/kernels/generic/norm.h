// Layer norm and RMS norm. A row is read from memory once; further passes find it in the cache.
//
// A row's sums, divisions and square root each wait for the last. So short rows go through each
// pass a few at a time, and the core overlaps their waits. No row's result depends on the others.
// The last pass prefetches the next rows.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_NORM_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_NORM_H

#include "device/cpu/kernels/generic/vector.h"

#include <math.h>

enum { NORM_ROWS = 4, SHORT_ROW = 256 }; // a short row has at most so many columns

// A row whose statistics are known.
typedef struct norm_row {
    const float *x;
    vector mean, inverse_deviation;
} norm_row;

INLINE norm_row norm_row_at(const stc_cpu_norm *norm, int64_t row) {
    const float *statistics = norm->statistics + 2 * row;
    return (norm_row){norm->x + row * norm->columns, splat(statistics[0]), splat(statistics[1])};
}

INLINE vector load_normalized(const norm_row *row, int64_t index, int64_t end) {
    return (load_before_or(row->x, index, end, row->mean) - row->mean) * row->inverse_deviation;
}

// ---- Forward ----

// Adds up to CHAINS vectors of x - center, or of their squares.
INLINE void add_powers(bool squares, const float *x, int64_t count, vector center, vector *sums) {
    UNROLLED
    for (int64_t j = 0; j < CHAINS; j++) {
        vector difference = load_before_or(x, j * LANES, count, center) - center;
        sums[j] = squares ? multiply_add(difference, difference, sums[j]) : sums[j] + difference;
    }
}

INLINE float mean_power(bool squares, const float *x, int64_t count, vector center) {
    vector sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINED_LANES <= count; i += CHAINED_LANES)
        add_powers(squares, x + i, CHAINED_LANES, center, sums);
    if (i < count)
        add_powers(squares, x + i, count - i, center, sums);
    return sum_chains(sums) / (float)count;
}

// The variance takes a second pass, because the mean of squares less the square of the mean
// cancels.
INLINE void normalize_rows(int rows, const stc_cpu_norm *norm, int64_t first, float *y) {
    const int64_t columns = norm->columns;
    const float *x = norm->x + first * columns;
    float means[NORM_ROWS] = {0};
    norm_row sources[NORM_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++)
        means[r] = norm->centered ? mean_power(false, x + r * columns, columns, splat(0)) : 0;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        float variance = mean_power(true, x + r * columns, columns, splat(means[r]));
        norm->statistics[2 * (first + r)] = means[r];
        norm->statistics[2 * (first + r) + 1] = 1 / sqrtf(variance + norm->epsilon);
        sources[r] = norm_row_at(norm, first + r);
    }
    for (int64_t i = 0; i < columns; i += LANES) {
        vector bias = norm->bias ? load_before(norm->bias, i, columns) : splat(0);
        vector gain = load_before(norm->gain, i, columns);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            __builtin_prefetch(sources[r].x + rows * columns + i);
            __builtin_prefetch(y + (rows + r) * columns + i);
            store_before(y + r * columns, i, columns,
                         multiply_add(load_normalized(&sources[r], i, columns), gain, bias));
        }
    }
}

static void normalize_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_norm_args *args = context;
    const stc_cpu_norm norm = *args->norm;
    int64_t row = range.begin;
    for (; norm.columns <= SHORT_ROW && row + NORM_ROWS <= range.end; row += NORM_ROWS)
        normalize_rows(NORM_ROWS, &norm, row, args->output + row * norm.columns);
    for (; row < range.end; row++)
        normalize_rows(1, &norm, row, args->output + row * norm.columns);
}

// ---- Backward. With z the normalized x and g = dy * gain:
//
//     dx = (g - mean(g) - z * mean(g z)) / deviation
//
// RMS norm has no mean(g), since it subtracted no mean. ----

typedef struct norm_gradient_row {
    norm_row source;
    vector minus_mean, minus_moment; // -mean(g) and -mean(g z)
} norm_gradient_row;

// Adds up to CHAINS vectors of g and of g z, from `first` on.
INLINE void add_moments(const norm_row *source, const float *dy, const float *gain, int64_t first,
                        int64_t end, vector *sums, vector *moments) {
    UNROLLED
    for (int64_t j = 0; j < CHAINS; j++) {
        int64_t at = first + j * LANES;
        vector g = load_before(dy, at, end) * load_before(gain, at, end);
        sums[j] += g;
        moments[j] = multiply_add(g, load_normalized(source, at, end), moments[j]);
    }
}

INLINE norm_gradient_row norm_gradient_row_at(const stc_cpu_norm *norm, int64_t row,
                                              const float *dy) {
    const int64_t columns = norm->columns;
    norm_row source = norm_row_at(norm, row);
    vector sums[CHAINS] = {0}, moments[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINED_LANES <= columns; i += CHAINED_LANES)
        add_moments(&source, dy, norm->gain, i, i + CHAINED_LANES, sums, moments);
    if (i < columns)
        add_moments(&source, dy, norm->gain, i, columns, sums, moments);
    return (norm_gradient_row){source,
                               splat(norm->centered ? -sum_chains(sums) / (float)columns : 0),
                               splat(-sum_chains(moments) / (float)columns)};
}

// Where some rows' terms of dgain and dbias go: each may be NULL. They `start` their chunk's sums,
// or are added to them.
typedef struct chunk_sums {
    float *gain, *bias;
    bool start;
} chunk_sums;

INLINE void differentiate_rows(int rows, const stc_cpu_norm *norm, const stc_norm_args *args,
                               int64_t first, chunk_sums sums) {
    const int64_t columns = norm->columns;
    const float *dy = args->dy + first * columns;
    const float *addend = advance_optional(args->addend, first * columns);
    float *dx = args->output + first * columns;
    norm_gradient_row each[NORM_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++)
        each[r] = norm_gradient_row_at(norm, first + r, dy + r * columns);
    for (int64_t i = 0; i < columns; i += LANES) {
        vector gain = load_before(norm->gain, i, columns);
        // Adding to -0 changes no bit.
        vector dgain = sums.gain && !sums.start ? load_before(sums.gain, i, columns) : splat(-0.0F);
        vector dbias = sums.bias && !sums.start ? load_before(sums.bias, i, columns) : splat(-0.0F);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            int64_t ahead = (rows + r) * columns + i;
            __builtin_prefetch(each[0].source.x + ahead);
            __builtin_prefetch((addend ? addend : dy) + ahead);
            __builtin_prefetch(dx + ahead);
            vector term = load_before(dy + r * columns, i, columns);
            vector z = load_normalized(&each[r].source, i, columns);
            dgain += term * z;
            dbias += term;
            vector excess = multiply_add(z, each[r].minus_moment, each[r].minus_mean);
            store_sum_before(dx + r * columns, advance_optional(addend, r * columns), i, columns,
                             (term * gain + excess) * each[r].source.inverse_deviation);
        }
        if (sums.gain)
            store_before(sums.gain, i, columns, dgain);
        if (sums.bias)
            store_before(sums.bias, i, columns, dbias);
    }
}

static void differentiate_range(const stc_norm_args *args, stc_range rows, chunk_sums sums) {
    const stc_cpu_norm norm = *args->norm;
    int64_t row = rows.begin;
    for (; norm.columns <= SHORT_ROW && row + NORM_ROWS <= rows.end;
         row += NORM_ROWS, sums.start = false)
        differentiate_rows(NORM_ROWS, &norm, args, row, sums);
    for (; row < rows.end; row++, sums.start = false)
        differentiate_rows(1, &norm, args, row, sums);
}

static stc_range rows_of_chunks(stc_chunks chunks, int64_t begin, int64_t end) {
    return (stc_range){stc_chunk_start(chunks, begin), stc_chunk_start(chunks, end)};
}

static void norm_gradient_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_norm_args *args = context;
    const stc_cpu_norm_sums *sums = &args->sums;
    if (!sums->gain) {
        differentiate_range(args, rows_of_chunks(sums->chunks, range.begin, range.end),
                            (chunk_sums){0});
        return;
    }
    for (int64_t chunk = range.begin; chunk < range.end; chunk++) {
        int64_t at = chunk * args->norm->columns;
        differentiate_range(
            args, rows_of_chunks(sums->chunks, chunk, chunk + 1),
            (chunk_sums){sums->gain + at, sums->bias ? sums->bias + at : NULL, true});
    }
}

#endif
