// What nvcc gives a .cu file, for g++. The build includes this ahead of each such file.
//
// Blocks run one at a time. Each thread runs as far as it can, and each warp up to the block's next
// barrier, in an order drawn from a seed: so a missing barrier shows in the results. Shared memory
// starts as NaN, and so does the target of a copy that has not been waited for. These end a run
// with a complaint:
//
//   - a launch that some GPU from sm_80 on would refuse
//   - an access that is not aligned to its type
//   - a write past the block's shared memory (ASan also catches a read)
//   - a barrier or a warp's instruction that not all of its threads reach
#ifndef STC_TESTS_SHIM_DEVICE_H
#define STC_TESTS_SHIM_DEVICE_H

#include "device/cuda/shim/grid.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>
#include <type_traits>

#undef __shared__
#undef __forceinline__
#undef __noinline__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __grid_constant__

#define cudaLaunchKernelEx shim::launch_kernel
#define cudaFuncSetAttribute shim::set_attribute

namespace shim {

// A kernel's launch bounds are the THREADS of its functor, if it has one.
template <class Functor>
constexpr auto bound_of(const Functor &functor) -> decltype(+functor.THREADS) {
    return Functor::THREADS;
}

template <class... Arguments> constexpr int bound_of(const Arguments &...) {
    return MOST_THREADS;
}

template <class Call> struct Closure final : Launch {
    Call call;

    explicit Closure(Call given) : call(given) {}

    void body() const override {
        call();
    }
};

template <class... Parameters, class... Arguments>
cudaError_t launch_kernel(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                          Arguments... arguments) {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...));
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "too many bytes of arguments");
    auto call = [=] { kernel(arguments...); };
    return submit(new Closure<decltype(call)>(call), *config, reinterpret_cast<void *>(kernel),
                  bound_of(arguments...), __PRETTY_FUNCTION__);
}

template <class Kernel>
cudaError_t set_attribute(Kernel *kernel, cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
        allow_shared_bytes(reinterpret_cast<void *>(kernel), value);
    return cudaSuccess;
}

template <class To, class From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class V> V shuffle(unsigned mask, V value, int source, int line) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return same_bits<V>(shuffle_bits(mask, bits, source, line));
}

} // namespace shim

inline void __syncthreads(int line = __builtin_LINE()) {
    shim::meet_block(line);
}

template <class V> V __shfl_sync(unsigned mask, V value, int lane, int line = __builtin_LINE()) {
    return shim::shuffle(mask, value, lane, line);
}

template <class V>
V __shfl_xor_sync(unsigned mask, V value, int distance, int line = __builtin_LINE()) {
    return shim::shuffle(mask, value, shim::lane() ^ distance, line);
}

// There is none for floats, so a kernel that wants one does not compile.
inline unsigned long long atomicAdd(unsigned long long *word, unsigned long long value) {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

inline int atomicCAS(int *word, int expected, int value) {
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

inline void __stwb(uint4 *to, uint4 value) {
    *to = value;
}

inline float rsqrtf(float x) {
    return 1 / __builtin_sqrtf(x);
}

inline float __uint_as_float(unsigned bits) {
    return shim::same_bits<float>(bits);
}

inline unsigned __float_as_uint(float x) {
    return shim::same_bits<unsigned>(x);
}

inline float __fdividef(float a, float b) {
    return a / b;
}

#endif
