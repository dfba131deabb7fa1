// The launchers of the kernels along one axis. They keep the promises of kernels.h, and one more: a
// line's results have the same bits whatever other lines there are, and however far apart its
// entries lie.
#ifndef STC_DEVICE_CUDA_KERNELS_REDUCTION_REDUCTION_H
#define STC_DEVICE_CUDA_KERNELS_REDUCTION_REDUCTION_H

#include "base/lines.h"
#include "device/cuda/kernels/kernels.h"

STC_BEGIN_C

// ---- softmax.cu ----

// Softmax or its logarithm, and their gradient. An output may lie over any input.
void stc_cuda_softmax(const stc_cuda_queue *queue, stc_lines lines, bool logarithm,
                      stc_cuda_array x, void *y);
void stc_cuda_softmax_gradient(const stc_cuda_queue *queue, stc_lines lines, bool logarithm,
                               stc_cuda_array dy, const void *y, void *dx);

// As ops/loss/cross_entropy_each.h has it. With dlosses, it reads the statistics, and its output is
// the gradient, which may lie over the logits.
typedef struct stc_cuda_row_losses {
    int64_t rows, classes;
    double smoothing;
    stc_cuda_array logits, targets;
    float *statistics;
    const float *dlosses;
    void *output;
} stc_cuda_row_losses;

void stc_cuda_cross_entropy_each(const stc_cuda_queue *queue, const stc_cuda_row_losses *losses);

// ---- sum_over.cu ----

void stc_cuda_sum_lines(const stc_cuda_queue *queue, stc_lines lines, bool mean, stc_cuda_array x,
                        void *y);
void stc_cuda_sum_lines_gradient(const stc_cuda_queue *queue, stc_lines lines, bool mean,
                                 stc_cuda_array dy, void *dx);

// ---- top_k.cu ----

// The largest k of each line in order, as (outer, k, inner). NaN is the largest of all, and of
// equal entries the first comes first. The gradient reads the values and the indices, and writes x.
typedef struct stc_cuda_top_k {
    stc_lines lines;
    int64_t k;
    stc_cuda_array x;
    void *values;
    int32_t *indices;
} stc_cuda_top_k;

void stc_cuda_choose_top_k(const stc_cuda_queue *queue, const stc_cuda_top_k *top);
void stc_cuda_top_k_gradient(const stc_cuda_queue *queue, const stc_cuda_top_k *top);

STC_END_C

#endif
