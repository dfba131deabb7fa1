// Softmax, sums and the cross-entropy of each row, with their gradients.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_SOFTMAX_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_REDUCTION_SOFTMAX_H

#include "device/cpu/kernels/generic/reduction/bundle.h"

// ---- Softmax ----

INLINE void softmax_of_bundle(const stc_cpu_softmax s, bundle b) {
    vector largest = maximum_of_lines(b, s.x);
    vector total = sum_of_terms(
        b, (terms){TERM_EXPONENTIAL, s.x, .shift = largest, .copy = s.logarithm ? NULL : s.output});
    if (s.logarithm) {
        vector log_total = logarithm_of_results(b, total);
        for (int64_t i = 0; i < b.length; i += step_of(b))
            store_entries(b, s.output, i, (load_entries(b, s.x, i) - largest) - log_total);
    } else {
        vector share = 1.0F / total;
        for (int64_t i = 0; i < b.length; i += step_of(b))
            store_entries(b, s.output, i, load_entries(b, s.output, i) * share);
    }
}

INLINE void softmax_gradient_of_bundle(const stc_cpu_softmax s, bundle b) {
    vector sum = s.logarithm ? sum_of_terms(b, (terms){TERM_PLAIN, .a = s.dy})
                             : sum_of_terms(b, (terms){TERM_PRODUCT, .a = s.dy, .b = s.x});
    for (int64_t i = 0; i < b.length; i += step_of(b)) {
        vector y = load_entries(b, s.x, i), dy = load_entries(b, s.dy, i);
        store_entries(b, s.output, i, s.logarithm ? dy - exponential(y) * sum : y * (dy - sum));
    }
}

static void softmax_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_softmax s = *(const stc_cpu_softmax *)context;
    if (s.dy)
        EACH_BUNDLE(softmax_gradient_of_bundle, s, s.lines, range);
    else if (s.lines.length)
        EACH_BUNDLE(softmax_of_bundle, s, s.lines, range);
}

// ---- Sums and means ----

INLINE void sum_of_bundle(const stc_cpu_line_sums s, bundle b) {
    vector sum = sum_of_terms(b, (terms){TERM_PLAIN, .a = s.input});
    store_results(b, s.output, s.mean ? sum / (float)b.length : sum);
}

INLINE void sum_gradient_of_bundle(const stc_cpu_line_sums s, bundle b) {
    vector dy = load_results(b, s.input), dx = s.mean ? dy / (float)b.length : dy;
    for (int64_t i = 0; i < b.length; i += step_of(b))
        store_entries(b, s.output, i, dx);
}

static void sum_lines_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_line_sums s = *(const stc_cpu_line_sums *)context;
    EACH_BUNDLE(sum_of_bundle, s, s.lines, range);
}

static void sum_lines_gradient_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_line_sums s = *(const stc_cpu_line_sums *)context;
    EACH_BUNDLE(sum_gradient_of_bundle, s, s.lines, range);
}

// ---- Cross-entropy. A class has the weight target * kept + uniform. ----

typedef struct row_weights {
    int64_t target; // 0 for probabilities
    float kept, uniform;
} row_weights;

INLINE float loss_of_row(const stc_cpu_row_losses l, bundle b, row_weights w, float *statistics) {
    vector largest = maximum_of_lines(b, l.logits);
    float log_total =
        logf(sum_of_terms(b, (terms){TERM_EXPONENTIAL, l.logits, .shift = largest})[0]);
    float mass = 1, gaps = 0; // the sums of the weights, and of weight * (largest - logit)
    if (l.probabilities) {
        mass = sum_of_terms(b, (terms){TERM_PLAIN, .a = l.probabilities})[0] * w.kept +
               (float)l.smoothing;
        gaps = sum_of_terms(b, (terms){TERM_WEIGHTED_GAP, l.logits, l.probabilities, w.kept,
                                       w.uniform, .shift = largest})[0];
    } else {
        if (w.kept != 0)
            gaps = w.kept * (largest[0] - l.logits[element_of(b, w.target)]);
        if (l.smoothing != 0)
            gaps += w.uniform * sum_of_terms(b, (terms){TERM_GAP, l.logits, .shift = largest})[0];
    }
    statistics[0] = largest[0];
    statistics[1] = log_total;
    statistics[2] = mass;
    return gaps + mass * log_total;
}

INLINE void gradient_of_row(const stc_cpu_row_losses l, bundle b, row_weights w,
                            const float *statistics) {
    const float largest = statistics[0], log_total = statistics[1], mass = statistics[2];
    const float dloss = l.dlosses[b.line];
    for (int64_t i = 0; i < b.length; i += LANES) {
        vector p = exponential((load_entries(b, l.logits, i) - largest) - log_total);
        vector weights = splat(w.uniform);
        if (l.probabilities)
            weights += load_entries(b, l.probabilities, i) * w.kept;
        store_entries(b, l.output, i, dloss * (mass * p - weights));
    }
    if (!l.probabilities)
        l.output[element_of(b, w.target)] -= dloss * w.kept;
}

static void cross_entropy_each_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_row_losses l = *(const stc_cpu_row_losses *)context;
    row_weights w = {0, (float)(1 - l.smoothing), (float)(l.smoothing / (double)l.classes)};
    for (int64_t row = range.begin; row < range.end; row++) {
        bundle b = row_bundle(row, l.classes);
        float *statistics = l.statistics + 3 * row;
        w.target = l.indices ? l.indices[row] : l.wide_indices ? l.wide_indices[row] : 0;
        if (l.dlosses && w.target < 0)
            memset(l.output + row * l.classes, 0, (size_t)l.classes * sizeof(float));
        else if (l.dlosses)
            gradient_of_row(l, b, w, statistics);
        else if (w.target < 0)
            l.output[row] = statistics[0] = statistics[1] = statistics[2] = 0;
        else
            l.output[row] = loss_of_row(l, b, w, statistics);
    }
}

#endif
