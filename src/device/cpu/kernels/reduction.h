// Kernels along one axis. They keep the promises of kernels.h, and one more: a line's results have
// the same bits whatever other lines there are, and whether its entries lie side by side or apart.
#ifndef STC_DEVICE_CPU_KERNELS_REDUCTION_H
#define STC_DEVICE_CPU_KERNELS_REDUCTION_H

#include "base/lines.h"
#include "device/cpu/kernels/kernels.h"

// Softmax or its logarithm. With dy, it is their gradient, and x is their result.
typedef struct stc_cpu_softmax {
    stc_lines lines;
    bool logarithm;
    const float *x, *dy;
    float *output; // it may be x or dy
} stc_cpu_softmax;

void stc_cpu_take_softmax(const stc_cpu *cpu, const stc_cpu_softmax *softmax);

typedef struct stc_cpu_line_sums {
    stc_lines lines;
    bool mean;
    const float *input;
    float *output;
} stc_cpu_line_sums;

// From the lines to a number for each, and in the gradient back.
void stc_cpu_sum_lines(const stc_cpu *cpu, const stc_cpu_line_sums *sums);
void stc_cpu_sum_lines_gradient(const stc_cpu *cpu, const stc_cpu_line_sums *sums);

// The largest k of each line in order, as (outer, k, inner). NaN is the largest of all, and of
// equal entries the first comes first. The gradient reads the values and the indices, and writes x.
typedef struct stc_cpu_top_k {
    stc_lines lines;
    int64_t k;
    float *x, *values;
    int32_t *indices;
} stc_cpu_top_k;

int64_t stc_cpu_top_k_workspace(int64_t k);
void stc_cpu_choose_top_k(const stc_cpu *cpu, const stc_cpu_top_k *top);
void stc_cpu_top_k_gradient(const stc_cpu *cpu, const stc_cpu_top_k *top);

// As ops/loss/cross_entropy_each.h has it. With dlosses, it reads the statistics, and its output is
// the gradient, which may lie over the logits.
typedef struct stc_cpu_row_losses {
    int64_t rows, classes;
    double smoothing;
    const float *logits;

    // One of these is given. An index is a class, or is negative in a row that is ignored.
    const float *probabilities;
    const int32_t *indices;
    const int64_t *wide_indices;

    float *statistics;
    const float *dlosses;
    float *output;
} stc_cpu_row_losses;

void stc_cpu_cross_entropy_each(const stc_cpu *cpu, const stc_cpu_row_losses *losses);

#endif
