// Combining one number from each thread of a warp or of a block. Every thread gets the same bits.
#ifndef STC_DEVICE_CUDA_KERNELS_COMMON_REDUCE_CUH
#define STC_DEVICE_CUDA_KERNELS_COMMON_REDUCE_CUH

#include "device/cuda/kernels/common/launch.cuh"

namespace stc {

constexpr unsigned ALL_LANES = 0xffffffffU;

struct Plus {
    template <class V> __device__ V operator()(V a, V b) const {
        return a + b;
    }
};

struct Largest {
    __device__ float operator()(float a, float b) const {
        return fmaxf(a, b);
    }
};

// Over each group of LANES neighbours. The whole warp must call it.
template <int LANES = WARP, class V, class Combine>
__device__ __forceinline__ V across_lanes(V value, Combine combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// The shared memory of a functor that calls across_block.
constexpr int ACROSS_BLOCK_BYTES = WARP * sizeof(double);

template <class V, class Combine>
__device__ __forceinline__ V across_block(V value, Combine combine) {
    value = across_lanes(value, combine);
    if (blockDim.x == WARP)
        return value;
    V *by_warp = shared<V>();
    if (threadIdx.x % WARP == 0)
        by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        value = combine(value, by_warp[warp]);
    __syncthreads(); // the next call writes the same memory
    return value;
}

} // namespace stc

#endif
