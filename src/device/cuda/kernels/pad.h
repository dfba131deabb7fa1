// A copy between matrices of different sizes, which pads, crops or repeats.
#ifndef STC_DEVICE_CUDA_KERNELS_PAD_H
#define STC_DEVICE_CUDA_KERNELS_PAD_H

#include "base/host_device.h"
#include "device/cuda/queue.h"

#include <stdbool.h>

STC_BEGIN_C

// Dense and row-major. A row's length is even.
typedef struct stc_cuda_rows {
    void *data;
    int64_t count;
    int64_t row_bytes;
    bool repeated; // a source that has one row in memory, which stands for all
} stc_cuda_rows;

// Writes all of `to`: what `from` has at the same row and column, or zero beyond its edges.
void stc_cuda_pad(const stc_cuda_queue *queue, stc_cuda_rows to, stc_cuda_rows from);

STC_END_C

#endif
