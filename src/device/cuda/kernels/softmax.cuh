// What the kernels over a row of logits share.
#ifndef STC_DEVICE_CUDA_KERNELS_SOFTMAX_CUH
#define STC_DEVICE_CUDA_KERNELS_SOFTMAX_CUH

#include "device/cuda/kernels/common/instructions.cuh"
#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"

#include <float.h>

namespace stc {

// Shares the first `end` logits of a row among a block. Rows of an odd width start anywhere, so
// vectors are counted from the start of the tensor, and only a row's first and last are partial.
template <int N, class Visit>
__device__ __forceinline__ void each_span(int64_t row, int64_t columns, int64_t end, Visit visit) {
    int64_t start = row * columns;
    for (int64_t edge = int64_t(threadIdx.x) * N - start % N; edge < end; edge += blockDim.x * N) {
        int64_t column = larger<int64_t>(edge, 0);
        visit(Span{row, column, start + column, int(smaller(edge + N, end) - column)});
    }
}

// e^(x - shift). The difference comes first, since it is exact where the result matters.
__device__ __forceinline__ float exponential(float x, float shift) {
    return power_of_two((x - shift) * LOG2_E);
}

// The softmax's denominator in one pass: a thread rescales its total when its largest logit grows.
struct Denominator {
    float largest = -FLT_MAX, total = 0; // finite, so that a logit of -inf adds 0

    // The first `count` of them. With a constant N for that, nothing is masked.
    template <class T, int N> __device__ __forceinline__ void add(Vec<T, N> logits, int count) {
        float values[N], before = largest;
#pragma unroll
        for (int i = 0; i < N; i++) {
            values[i] = i < count ? logits[i] : -INFINITY;
            largest = fmaxf(largest, values[i]);
        }
        total *= exponential(before, largest);
#pragma unroll
        for (int i = 0; i < N; i++)
            total += exponential(values[i], largest);
    }

    // Gives every thread the whole block's.
    __device__ __forceinline__ void combine() {
        float shift = across_block(largest, Largest());
        total = across_block(total * exponential(largest, shift), Plus());
        largest = shift;
    }
};

} // namespace stc

#endif
