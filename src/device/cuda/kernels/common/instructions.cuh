// The instructions that CUDA C++ has no function for. Everything that is written in PTX is here,
// and a compiler other than nvcc finds only declarations.
#ifndef STC_DEVICE_CUDA_KERNELS_COMMON_INSTRUCTIONS_CUH
#define STC_DEVICE_CUDA_KERNELS_COMMON_INSTRUCTIONS_CUH

#include <stdint.h>

namespace stc {

constexpr float LOG2_E = 1.44269504F, LN_2 = 0.693147181F;

// 2^x to within 2 units in the last place, and 0 where that is subnormal.
__device__ float power_of_two(float x);

// Starts to copy 16 aligned bytes from global to shared memory.
__device__ void start_copy(void *to, const void *from);

// Waits for all the copies that this thread has started. Others see them after a barrier.
__device__ void finish_copies();

// The rest are for all lanes of a warp together. Lane 4g + t is member t of group g.

// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane 8m + r gives the address of
// row r of matrix m, aligned to 16 bytes. Each lane gets in word m the elements (g, 2t) and
// (g, 2t + 1) of matrix m, or of its transpose.
__device__ void load_matrices(uint32_t (&words)[4], const void *row);
__device__ void load_transposed(uint32_t (&words)[4], const void *row);

// c (16, 8) += a (16, 16) b (16, 8) on the tensor cores. A lane holds these elements, and in each
// word also the next one along the axis that is summed:
//
//     a   (g, 2t)   (g + 8, 2t)   (g, 2t + 8)   (g + 8, 2t + 8)
//     b   (2t, g)   (2t + 8, g)
//     c   (g, 2t)   (g, 2t + 1)   (g + 8, 2t)   (g + 8, 2t + 1)
__device__ void multiply_bf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
__device__ void multiply_f16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

#ifdef __CUDACC__

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return uint32_t(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ float power_of_two(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

__device__ __forceinline__ void start_copy(void *to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

__device__ __forceinline__ void finish_copies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

__device__ __forceinline__ void load_matrices(uint32_t (&words)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

__device__ __forceinline__ void load_transposed(uint32_t (&words)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

#define STC_MULTIPLY(type)                                                                         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

__device__ __forceinline__ void multiply_bf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                              uint32_t b1) {
    STC_MULTIPLY("bf16");
}

__device__ __forceinline__ void multiply_f16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                             uint32_t b1) {
    STC_MULTIPLY("f16");
}

#undef STC_MULTIPLY

#endif

} // namespace stc

#endif
