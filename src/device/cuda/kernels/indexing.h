// The launchers of indexing.cu, which take any dtype and keep the promises of kernels.h.
#ifndef STC_DEVICE_CUDA_KERNELS_INDEXING_H
#define STC_DEVICE_CUDA_KERNELS_INDEXING_H

#include "base/integer.h"
#include "device/cuda/kernels/kernels.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/permute.h"

STC_BEGIN_C

void stc_cuda_transpose(const stc_cuda_queue *queue, const stc_transposition *shape, const void *x,
                        void *y);

// An index outside the axis gets zero, and raises the queue's fault.
void stc_cuda_gather(const stc_cuda_queue *queue, stc_gather_shape shape, stc_cuda_array x,
                     stc_cuda_array indices, void *y);

// A scatter's thread reads all the indices of its lane, and adds the terms of its own outputs. With
// few terms or few outputs each output has a thread, which keeps the sum in a register.
enum { STC_CUDA_FEW_TERMS = 32, STC_CUDA_SCATTER_THREADS = 1 << 16 };

static inline int64_t stc_cuda_threads_per_lane(stc_gather_shape shape) {
    int64_t ample = stc_divide_up(STC_CUDA_SCATTER_THREADS, stc_max(shape.outer * shape.inner, 1));
    return shape.count <= STC_CUDA_FEW_TERMS ? shape.size : stc_min(shape.size, ample);
}

// Otherwise the sums are in memory, and those of 16-bit outputs in the workspace.
static inline int64_t stc_cuda_scatter_add_workspace(stc_gather_shape shape, stc_dtype dtype) {
    bool aside = stc_dtype_bytes(dtype) == 2 && stc_cuda_threads_per_lane(shape) < shape.size;
    return aside ? shape.outer * shape.size * shape.inner * (int64_t)sizeof(float) : 0;
}

// x may be y, or NULL for zeros. An index outside the axis adds nothing, and raises the fault.
void stc_cuda_scatter_add(const stc_cuda_queue *queue, stc_gather_shape shape, const void *x,
                          stc_cuda_array indices, const void *source, stc_cuda_array y,
                          void *workspace);

// Stores up to so many bytes of host memory. They travel as the kernel's arguments, so they are
// read during the call, and a capture keeps them.
enum { STC_CUDA_LITERAL_BYTES = 4000 };
void stc_cuda_store_literal(const stc_cuda_queue *queue, int64_t bytes, const void *data, void *y);

STC_END_C

#endif
