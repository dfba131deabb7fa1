#include "device/cuda/shim/mistakes.h"

#include "device/cuda/kernels/common/instructions.cuh"
#include "device/cuda/kernels/common/reduce.cuh"

using namespace stc;

namespace {

struct Reverse {
    static constexpr int THREADS = REVERSED_COUNT / 4, SHARED_BYTES = THREADS * sizeof(float4);
    mistake m;
    const float *x;
    float4 *y;

    __device__ void operator()() const {
        unsigned own = threadIdx.x;
        float4 *tile = shared<float4>();
        uint32_t words[4];
        start_copy(&tile[own], x + 4 * own + (m == MISALIGNED_COPY));
        if (m != NO_WAIT_FOR_COPY)
            finish_copies();
        if (m != NO_BARRIER && (m != BARRIER_IN_BRANCH || own < WARP))
            __syncthreads();
        y[own] = tile[THREADS - 1 - own];
        if (m == NO_WAIT_FOR_COPY) {
            __syncthreads();
            finish_copies();
        }
        if (m == SHUFFLE_IN_BRANCH && own % 2)
            across_lanes(1, Plus());
        if (m == MISALIGNED_LOAD)
            y[own] = *reinterpret_cast<const float4 *>(x + 1);
        if (m == MATRIX_IN_GLOBAL_MEMORY)
            load_matrices(words, x);
        if (m == WRITE_PAST_SHARED_MEMORY)
            tile[THREADS] = {};
    }
};

} // namespace

void launch_reversal(mistake m, const float *x, float *y) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(m != EMPTY_GRID);
    config.blockDim = dim3(Reverse::THREADS + (m == TOO_MANY_THREADS ? WARP : 0));
    config.dynamicSmemBytes = m == SHARED_LIMIT_NOT_RAISED ? 49 * 1024 : Reverse::SHARED_BYTES;
    cudaLaunchKernelEx(&config, kernel<Reverse>, Reverse{m, x, reinterpret_cast<float4 *>(y)});
}
