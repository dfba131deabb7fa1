// The gradient's norm, and the optimizers' updates. kernels.h gives the formulas.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_OPTIMIZER_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_OPTIMIZER_H

#include "device/cpu/kernels/generic/vector.h"

// As dot(x, x, STC_SQUARES_BLOCK). One stream with so little arithmetic outruns the processor's own
// prefetching.
INLINE float squares_of_block(const float *x, const float *ahead) {
    vector sums[CHAINS] = {0};
    for (int64_t i = 0; i < STC_SQUARES_BLOCK; i += CHAINED_LANES) {
        prefetch_floats(ahead + i, CHAINED_LANES);
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++)
            sums[j] = multiply_add(load(x + i + j * LANES), load(x + i + j * LANES), sums[j]);
    }
    return sum_chains(sums);
}

static void row_squares_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    enum { AHEAD = 4 * STC_SQUARES_BLOCK };
    const stc_squares_args *args = context;
    for (int64_t i = range.begin; i < range.end; i++) {
        const float *x = args->x + i * STC_SQUARES_BLOCK;
        int64_t left = args->count - i * STC_SQUARES_BLOCK;
        args->squares[i] = left >= AHEAD + STC_SQUARES_BLOCK
                               ? squares_of_block(x, x + AHEAD)
                               : dot(x, x, stc_min(STC_SQUARES_BLOCK, left));
    }
}

static void adamw_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_adamw_args args = *(const stc_adamw_args *)context;
    const stc_cpu_adamw_step step = args.step;
    for (int64_t i = range.begin, end = range.end; i < end; i += LANES) {
        vector g = load_before(args.gradient, i, end) * step.gradient_scale;
        vector mean = load_before(args.mean, i, end);
        vector square = load_before(args.square, i, end);
        vector weight = load_before(args.weight, i, end);
        mean = multiply_add(splat(step.beta1), mean, step.rest1 * g);
        square = multiply_add(splat(step.beta2), square, step.rest2 * g * g);
        vector size =
            multiply_add(square_root(square), splat(step.correction), splat(step.epsilon));
        weight = multiply_add(weight, splat(step.shrink), -step.step_size * mean / size);
        store_before(args.gradient, i, end, splat(0));
        store_before(args.mean, i, end, mean);
        store_before(args.square, i, end, square);
        store_before(args.weight, i, end, weight);
    }
}

static void sgd_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_sgd_args args = *(const stc_sgd_args *)context;
    const stc_cpu_sgd_step step = args.step;
    for (int64_t i = range.begin, end = range.end; i < end; i += LANES) {
        vector weight = load_before(args.weight, i, end);
        vector g = load_before(args.gradient, i, end) * step.gradient_scale;
        g = multiply_add(splat(step.weight_decay), weight, g);
        if (args.velocity) {
            g = multiply_add(splat(step.momentum), load_before(args.velocity, i, end), g);
            store_before(args.velocity, i, end, g);
        }
        store_before(args.gradient, i, end, splat(0));
        store_before(args.weight, i, end, multiply_add(splat(-step.rate), g, weight));
    }
}

#endif
