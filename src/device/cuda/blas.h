// Matmuls through cuBLASLt.
//
// Each shape gets one algorithm, the heuristic's first, and the heuristic is told nothing but the
// shape. So the bits of a matmul depend on the toolkit and the chip, and never on addresses.
#ifndef STC_DEVICE_CUDA_BLAS_H
#define STC_DEVICE_CUDA_BLAS_H

#include <stagecoach/status.h>
#include <stagecoach/tensor.h>

// What every operand's address is promised to be a multiple of. Tensor cores need no more, and they
// need it of each row too.
enum { STC_BLAS_ALIGNMENT = 16, STC_BLAS_WORKSPACE_ALIGNMENT = 256 };

typedef struct stc_blas stc_blas;

// Several matmuls in one call, and the elements from one of an operand's matrices to the next,
// which may be 0 for a or b. The matrices need only be as aligned as their rows. Zero is a single
// matmul.
typedef struct stc_blas_batch {
    int64_t count;
    int64_t a_stride, b_stride, c_stride;
} stc_blas_batch;

// c (m, n) = a (m, k) b (k, n) [+ bias (n)], all dense and row-major. A transposed operand is
// stored with its axes swapped.
typedef struct stc_blas_shape {
    int64_t m, n, k;
    stc_dtype dtype, c_dtype;
    bool a_transposed, b_transposed;
    bool biased;
    stc_blas_batch batch;
} stc_blas_shape;

typedef struct stc_blas_operands {
    const void *a, *b, *bias;
    const void *addend; // NULL, or what the matmul is added to: c itself, or an array of its type
    void *c;
    void *workspace;
} stc_blas_operands;

// On this thread's GPU.
STC_MUST_USE stc_status stc_blas_open(stc_blas **out_blas);

// Accepts NULL. Unless the GPU is idle, the handle is left, since destroying it would wait.
void stc_blas_close(stc_blas *blas, bool idle);

// NVIDIA recommends 32 MiB from Hopper on. A matmul of microseconds has no use for that.
static inline int64_t stc_blas_workspace_bytes(const stc_blas_shape *shape) {
    bool small = (double)shape->m * (double)shape->n * (double)shape->k < 1 << 22;
    return small ? 64 << 10 : 32 << 20;
}

// Whether cuBLASLt has an algorithm for the shape.
STC_MUST_USE stc_status stc_blas_offers(stc_blas *blas, const stc_blas_shape *shape,
                                        bool *out_offered);

// No size may be 0.
STC_MUST_USE stc_status stc_blas_multiply(stc_blas *blas, const stc_blas_shape *shape,
                                          const stc_blas_operands *operands, void *stream);

#endif
