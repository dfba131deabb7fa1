// Arithmetic with a broadcast row, sums over rows, and dropout.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ELEMENTWISE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ELEMENTWISE_H

#include "device/cpu/kernels/generic/functions.h"

static void combine(stc_cpu_operator op, int64_t count, const float *a, const float *b, float *y) {
    for (int64_t i = 0; i < count; i += LANES) {
        vector left = load_before(a, i, count), right = load_before(b, i, count);
        store_before(y, i, count, op == STC_CPU_ADD ? left + right : left * right);
    }
}

static void combine_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_combine_args *args = context;
    for (int64_t at = range.begin, column = at % args->columns; at < range.end; column = 0) {
        int64_t count = stc_min(args->columns - column, range.end - at);
        combine(args->op, count, args->a + at, args->b + column, args->y + at);
        at += count;
    }
}

// Rows are read in long runs and added in order, into sums that stay in the first cache.
static void sum_rows_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    enum { RUN = 2048 };
    const stc_sum_rows_args *args = context;
    vector sums[RUN / LANES];
    for (int64_t column = range.begin; column < range.end; column += RUN) {
        int64_t count = stc_min(RUN, range.end - column);
        memset(sums, 0, (size_t)stc_divide_up(count, LANES) * sizeof *sums);
        for (int64_t row = 0; row < args->rows; row++) {
            const float *terms = args->terms + row * args->columns + column;
            for (int64_t i = 0; i < count; i += LANES)
                sums[i / LANES] += load_before(terms, i, count);
        }
        for (int64_t i = 0; i < count; i += LANES)
            store_sum_before(args->sums, args->addend, column + i, column + count, sums[i / LANES]);
    }
}

static void dropout_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_dropout_args *args = context;
    const int64_t columns = args->columns;
    const uint32_t threshold = stc_dropout_threshold(args->rate);
    const vector gain = dropout_gain(args->rate);
    for (int64_t row = range.begin; row < range.end; row++) {
        const float *x = args->x + row * columns;
        const float *addend = advance_optional(args->addend, row * columns);
        float *y = args->y + row * columns;
        uint64_t key = args->keys[row];
        random_keys keys = {(words){0} + (uint32_t)key, (words){0} + (uint32_t)(key >> 32)};
        words index = lane_numbers();
        for (int64_t i = 0; i < columns; i += LANES, index += LANES) {
            mask dropped = is_dropped(keys, index, threshold);
            vector kept = zero_where(dropped, load_before(x, i, columns) * gain);
            store_sum_before(y, addend, i, columns, kept);
        }
    }
}

#endif
