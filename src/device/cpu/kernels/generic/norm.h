// Layer norm and RMS norm. A row is read from memory once; further passes find it in the cache.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_NORM_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_NORM_H

#include "device/cpu/kernels/generic/vector.h"

#include <math.h>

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

INLINE float mean_of(const float *x, int64_t count) {
    vector sums[CHAINS] = {0};
    for (int64_t i = 0; i < count; i += CHAINED_LANES) {
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++)
            sums[j] += load_before(x, i + j * LANES, count);
    }
    return sum_chains(sums) / (float)count;
}

// A second pass, because the mean of squares less the square of the mean cancels.
INLINE float variance_of(const float *x, int64_t count, vector mean) {
    vector sums[CHAINS] = {0};
    for (int64_t i = 0; i < count; i += CHAINED_LANES) {
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++) {
            vector difference = load_before_or(x, i + j * LANES, count, mean) - mean;
            sums[j] = multiply_add(difference, difference, sums[j]);
        }
    }
    return sum_chains(sums) / (float)count;
}

static void normalize_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_norm_args *args = context;
    const stc_cpu_norm norm = *args->norm;
    const int64_t columns = norm.columns;
    for (int64_t row = range.begin; row < range.end; row++) {
        const float *x = norm.x + row * columns;
        float mean = norm.centered ? mean_of(x, columns) : 0;
        float variance = variance_of(x, columns, splat(mean));
        norm.statistics[2 * row] = mean;
        norm.statistics[2 * row + 1] = 1 / sqrtf(variance + norm.epsilon);

        norm_row source = norm_row_at(&norm, row);
        float *y = args->output + row * columns;
        for (int64_t i = 0; i < columns; i += LANES) {
            vector bias = norm.bias ? load_before(norm.bias, i, columns) : splat(0);
            vector gain = load_before(norm.gain, i, columns);
            store_before(y, i, columns,
                         multiply_add(load_normalized(&source, i, columns), gain, bias));
        }
    }
}

// With z the normalized x and g = dy * gain:
//
//     dx = (g - mean(g) - z * mean(g z)) / deviation
//
// RMS norm has no mean(g), since it subtracted no mean.
INLINE void differentiate_row(const stc_cpu_norm *norm, const norm_row *source, const float *dy,
                              const float *addend, float *dx) {
    const int64_t columns = norm->columns;
    vector sums[CHAINS] = {0}, moments[CHAINS] = {0};
    for (int64_t i = 0; i < columns; i += CHAINED_LANES) {
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++) {
            int64_t at = i + j * LANES;
            vector g = load_before(dy, at, columns) * load_before(norm->gain, at, columns);
            sums[j] += g;
            moments[j] = multiply_add(g, load_normalized(source, at, columns), moments[j]);
        }
    }
    vector minus_mean = splat(norm->centered ? -sum_chains(sums) / (float)columns : 0);
    vector minus_moment = splat(-sum_chains(moments) / (float)columns);
    for (int64_t i = 0; i < columns; i += LANES) {
        vector g = load_before(dy, i, columns) * load_before(norm->gain, i, columns);
        vector excess = multiply_add(load_normalized(source, i, columns), minus_moment, minus_mean);
        store_sum_before(dx, addend, i, columns, (g + excess) * source->inverse_deviation);
    }
}

// Adds a row's terms to the sums of its chunk, which the chunk's first row starts.
INLINE void add_to_sums(stc_cpu_norm_sums sums, int64_t chunk, bool starts, int64_t columns,
                        const norm_row *source, const float *dy) {
    int64_t at = chunk * columns;
    float *gain = sums.gain + at, *bias = sums.bias ? sums.bias + at : NULL;
    for (int64_t i = 0; i < columns; i += LANES) {
        vector term = load_before(dy, i, columns);
        store_sum_before(gain, starts ? NULL : gain, i, columns,
                         term * load_normalized(source, i, columns));
        if (bias)
            store_sum_before(bias, starts ? NULL : bias, i, columns, term);
    }
}

static void norm_gradient_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_norm_args *args = context;
    const stc_cpu_norm norm = *args->norm;
    for (int64_t chunk = range.begin; chunk < range.end; chunk++) {
        int64_t first = stc_chunk_start(args->sums.chunks, chunk);
        for (int64_t row = first, end = stc_chunk_start(args->sums.chunks, chunk + 1); row < end;
             row++) {
            int64_t at = row * norm.columns;
            norm_row source = norm_row_at(&norm, row);
            if (args->sums.gain)
                add_to_sums(args->sums, chunk, row == first, norm.columns, &source, args->dy + at);
            differentiate_row(&norm, &source, args->dy + at, advance_optional(args->addend, at),
                              args->output + at);
        }
    }
}

#endif
