// How a batched matmul is cut into calls of cuBLASLt, which steps through one axis of matrices.
#ifndef STC_DEVICE_CUDA_BATCHED_MATMUL_H
#define STC_DEVICE_CUDA_BATCHED_MATMUL_H

#include "base/integer.h"
#include "device/cuda/blas.h"
#include "ops/batched_matmul.h"

// A grid has no more blocks along the axis that counts a kernel's matrices.
enum { STC_BLAS_MOST_MATRICES = 65535 };

typedef struct stc_blas_batches {
    stc_blas_shape shape;         // of the largest call
    stc_loop strided;             // the longest of the results' loops, which the calls step through
    stc_loop_nest results, terms; // the host's loops

    // A 16-bit result of several terms is added up in f32, this far into the workspace; or else 0.
    int64_t totals;
    int64_t workspace_bytes;
    int64_t further_calls; // after the first
} stc_blas_batches;

static inline stc_blas_batches stc_blas_batches_of(const stc_call *call) {
    stc_matmul_batch batch = stc_matmul_batch_of(call);
    stc_type y = call->outputs[0].type;
    int longest = 0;
    for (int level = 1; level < batch.results.depth; level++)
        if (batch.results.loops[level].count > batch.results.loops[longest].count)
            longest = level;
    stc_loop strided = stc_nest_take(&batch.results, longest);
    stc_blas_shape shape = {
        .m = batch.m,
        .n = batch.n,
        .k = batch.k,
        .dtype = call->inputs[0].type.dtype,
        .c_dtype = batch.terms.depth ? stc_dtype_widened(y.dtype) : y.dtype,
        .a_transposed = batch.transposes_a,
        .b_transposed = batch.transposes_b,
        .batch = {stc_min(strided.count, STC_BLAS_MOST_MATRICES), strided.strides.a,
                  strided.strides.b, strided.strides.y},
    };
    int64_t own_bytes = stc_blas_workspace_bytes(&shape);
    int64_t totals_bytes =
        shape.c_dtype == y.dtype ? 0 : stc_type_elements(y) * (int64_t)sizeof(float);
    int64_t calls = stc_nest_turns(&batch.results) * stc_nest_turns(&batch.terms) *
                    stc_divide_up(strided.count, STC_BLAS_MOST_MATRICES);
    return (stc_blas_batches){shape,
                              strided,
                              batch.results,
                              batch.terms,
                              totals_bytes ? own_bytes : 0,
                              own_bytes + totals_bytes + STC_BLAS_WORKSPACE_ALIGNMENT,
                              stc_max(calls - 1, 0)};
}

#endif
