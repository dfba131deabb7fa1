// The two passes of cross-entropy over a row of logits.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_CROSS_ENTROPY_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_CROSS_ENTROPY_H

#include "device/cpu/kernels/generic/functions.h"

#include <float.h>
#include <math.h>

// It may overlook a NaN, which the exponentials then meet. It is never -inf, so that a logit of
// -inf less the maximum is not NaN.
INLINE float maximum_of(const float *x, int64_t count) {
    const vector lowest = splat(-FLT_MAX);
    vector largest[CHAINS] = {lowest, lowest, lowest, lowest};
    for (int64_t i = 0; i < count; i += CHAINED_LANES) {
        UNROLLED
        for (int64_t j = 0; j < CHAINS; j++)
            largest[j] = at_least(load_before_or(x, i + j * LANES, count, lowest), largest[j]);
    }
    vector lanes = at_least(at_least(largest[0], largest[1]), at_least(largest[2], largest[3]));
    float maximum = lanes[0];
    for (int i = 1; i < LANES; i++)
        maximum = lanes[i] > maximum ? lanes[i] : maximum;
    return maximum;
}

static void log_sum_exp_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cross_entropy_args *args = context;
    const int64_t classes = args->logits.classes, columns = args->logits.columns;
    for (int64_t row = range.begin; row < range.end; row++) {
        const float *logits = args->logits.data + row * columns;
        float maximum = maximum_of(logits, classes);
        vector sums[CHAINS] = {0};
        for (int64_t i = 0; i < classes; i += CHAINED_LANES) {
            // The next row arrives while this one is in the exponentials.
            for (int64_t j = 0; j < CHAINED_LANES && row + 1 < range.end; j += LINE_FLOATS)
                __builtin_prefetch(logits + columns + stc_min(i + j, classes - 1), 0, 2);
            UNROLLED
            for (int64_t j = 0; j < CHAINS; j++) {
                vector logit = load_before_or(logits, i + j * LANES, classes, splat(-INFINITY));
                sums[j] += exponential(logit - maximum);
            }
        }
        args->output[row] = maximum + logf(sum_chains(sums));
    }
}

static void cross_entropy_gradient_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cross_entropy_args *args = context;
    const int64_t classes = args->logits.classes, columns = args->logits.columns;
    const float scale = args->scale;
    for (int64_t row = range.begin; row < range.end && classes > 0; row++) {
        const float *logits = args->logits.data + row * columns;
        float *dlogits = args->output + row * columns;
        int32_t target = args->targets[row];
        int64_t scored = target < 0 ? 0 : classes;
        memset(dlogits + scored, 0, (size_t)(columns - scored) * sizeof(float));
        if (target < 0)
            continue;
        vector log_sum_exp = splat(args->log_sum_exp[row]);
        for (int64_t i = 0; i < classes; i += LANES) {
            vector probability = exponential(load_before(logits, i, classes) - log_sum_exp);
            store_before(dlogits, i, classes, scale * probability);
        }
        if (target < classes)
            dlogits[target] -= scale;
    }
}

#endif
