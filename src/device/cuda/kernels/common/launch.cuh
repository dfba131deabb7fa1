// A kernel is a functor: a struct that holds the arguments, says what a block needs, and has the
// kernel's body as its call operator.
//
//     struct Functor {
//         static constexpr int THREADS = 256;    // the most in a block
//         static constexpr int SHARED_BYTES = 0; // found at shared<T>()
//         __device__ void operator()() const;
//     };
#ifndef STC_DEVICE_CUDA_KERNELS_COMMON_LAUNCH_CUH
#define STC_DEVICE_CUDA_KERNELS_COMMON_LAUNCH_CUH

#include "base/integer.h"
#include "device/cuda/queue.h"

#include <cuda_runtime.h>

// Blocks loop over their work, so no result depends on this. It fills any GPU many times over.
#ifndef STC_CUDA_MOST_BLOCKS
#define STC_CUDA_MOST_BLOCKS (1 << 20)
#endif

namespace stc {

constexpr int WARP = 32;

extern __shared__ __align__(16) unsigned char shared_memory[];

template <class T> __device__ __forceinline__ T *shared() {
    return reinterpret_cast<T *>(shared_memory);
}

template <class T> __host__ __device__ constexpr T smaller(T a, T b) {
    return a < b ? a : b;
}

template <class T> __host__ __device__ constexpr T larger(T a, T b) {
    return a > b ? a : b;
}

template <class Functor>
__global__ void __launch_bounds__(Functor::THREADS)
    kernel(const __grid_constant__ Functor functor) {
    functor();
}

// Whole warps for so many items, up to the functor's limit.
template <class Functor> int threads_for(int64_t items) {
    return int(smaller<int64_t>(Functor::THREADS, stc_round_up(larger<int64_t>(items, 1), WARP)));
}

// A failure is left for cudaGetLastError.
template <class Functor>
void launch(const stc_cuda_queue *queue, const Functor &functor, int64_t blocks,
            int threads = Functor::THREADS) {
    static_assert(Functor::SHARED_BYTES <= 99 * 1024, "sm_86 and sm_89 give a block no more");
    if (blocks == 0)
        return;
    // The limit belongs to the current GPU, so it cannot be raised once for all.
    if (Functor::SHARED_BYTES > 48 * 1024 &&
        cudaFuncSetAttribute(kernel<Functor>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             Functor::SHARED_BYTES) != cudaSuccess)
        return;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(unsigned(smaller<int64_t>(blocks, STC_CUDA_MOST_BLOCKS)));
    config.blockDim = dim3(unsigned(threads));
    config.dynamicSmemBytes = Functor::SHARED_BYTES;
    config.stream = static_cast<cudaStream_t>(queue->stream);
    cudaLaunchKernelEx(&config, kernel<Functor>, functor);
}

// Neighbouring elements of one row of a matrix.
struct Span {
    int64_t row, column;
    int64_t at; // row * columns + column
    int count;
};

template <class Body> struct EachSpan {
    static constexpr int THREADS = 256, SHARED_BYTES = 0;
    Body body;
    int64_t rows, columns;
    int64_t spans; // in a row

    __device__ void operator()() const {
        int64_t stride = int64_t(gridDim.x) * blockDim.x;
        int64_t item = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
        for (; item < rows * spans; item += stride) {
            int64_t row = rows == 1 ? 0 : item / spans;
            int64_t column = (item - row * spans) * Body::N;
            int count = int(smaller<int64_t>(Body::N, columns - column));
            body(Span{row, column, row * columns + column, count});
        }
    }
};

// Calls `body` on a thread of its own for each span of up to Body::N elements.
template <class Body>
void for_each_span(const stc_cuda_queue *queue, int64_t rows, int64_t columns, const Body &body) {
    using Functor = EachSpan<Body>;
    int64_t spans = stc_divide_up(columns, Body::N);
    launch(queue, Functor{body, rows, columns, spans},
           stc_divide_up(rows * spans, Functor::THREADS), threads_for<Functor>(rows * spans));
}

} // namespace stc

#endif
