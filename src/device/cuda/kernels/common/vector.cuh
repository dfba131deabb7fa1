// Reading and writing tensors. A thread works on a vector of neighbouring elements, which moves in
// one access if it is whole and aligned, and element by element otherwise. So which elements a
// thread gets, and with that the bits of a sum, never depends on an address.
#ifndef STC_DEVICE_CUDA_KERNELS_COMMON_VECTOR_CUH
#define STC_DEVICE_CUDA_KERNELS_COMMON_VECTOR_CUH

#include "device/cuda/kernels/common/launch.cuh"
#include "device/cuda/kernels/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

namespace stc {

using bf16 = __nv_bfloat16;
using f16 = __half;

inline bool is_vectorizable(stc_dtype dtype) {
    return dtype == STC_F32 || dtype == STC_BF16 || dtype == STC_F16;
}

// Calls `use` with a null pointer to the type of a vectorizable dtype.
template <class Use> void with_type(stc_dtype dtype, Use use) {
    if (dtype == STC_BF16)
        use(static_cast<bf16 *>(nullptr));
    else if (dtype == STC_F16)
        use(static_cast<f16 *>(nullptr));
    else
        use(static_cast<float *>(nullptr));
}

template <class Pointer> using Pointee = std::remove_pointer_t<Pointer>;

// The same for a dtype, and for that of its totals, which is either the same or f32.
template <class Use> void with_types(stc_dtype dtype, stc_dtype total, Use use) {
    with_type(dtype, [&](auto *type) {
        if (total == dtype)
            use(type, type);
        else
            use(type, static_cast<float *>(nullptr));
    });
}

// Two numbers, rounded to a 16-bit type, as one word.
template <class T> __device__ __forceinline__ uint32_t pair(float low, float high) {
    uint32_t word;
    if constexpr (std::is_same_v<T, bf16>) {
        __nv_bfloat162 both = __floats2bfloat162_rn(low, high);
        memcpy(&word, &both, sizeof word);
    } else {
        __half2 both = __floats2half2_rn(low, high);
        memcpy(&word, &both, sizeof word);
    }
    return word;
}

template <class T> __device__ __forceinline__ float rounded(float x) {
    return float(T(x));
}

// How many elements the widest access holds.
template <class T> constexpr int WIDEST = 16 / sizeof(T);

// It holds raw words, so that nothing waits for a load before the first use of an element.
template <class T, int N = WIDEST<T>> struct alignas(N * sizeof(T)) Vec {
    uint32_t words[N * sizeof(T) / 4];

    __device__ __forceinline__ float operator[](int i) const {
        if constexpr (std::is_same_v<T, float>) {
            return __uint_as_float(words[i]);
        } else if constexpr (std::is_same_v<T, bf16>) {
            return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000U : words[i / 2] << 16);
        } else {
            __half_raw raw;
            raw.x = uint16_t(words[i / 2] >> i % 2 * 16);
            return __half2float(raw);
        }
    }
};

template <class T> using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;

template <int N, class T> __device__ __forceinline__ bool is_whole(const T *data, int count) {
    return count == N && reinterpret_cast<uintptr_t>(data) % (N * sizeof(T)) == 0;
}

template <int N, class T> __device__ __noinline__ Vec<T, N> load_apart(const T *from, int count) {
    constexpr int PER_WORD = 4 / sizeof(T);
    Vec<T, N> vec = {};
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count)
            vec.words[i / PER_WORD] |= uint32_t(reinterpret_cast<const Bits<T> *>(from)[i])
                                       << i % PER_WORD * 16;
    return vec;
}

template <int N, class T>
__device__ __noinline__ void store_apart(T *to, int count, Vec<T, N> vec) {
    constexpr int PER_WORD = 4 / sizeof(T);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count)
            reinterpret_cast<Bits<T> *>(to)[i] =
                Bits<T>(vec.words[i / PER_WORD] >> i % PER_WORD * 16);
}

// The elements from `count` on are zero.
template <int N, class T> __device__ __forceinline__ Vec<T, N> load(const T *from, int count) {
    if (is_whole<N>(from, count))
        return *reinterpret_cast<const Vec<T, N> *>(from);
    return load_apart<N>(from, count);
}

// To global memory. __stwb is the ordinary store, but one that nvcc cannot split into four.
template <int N, class T>
__device__ __forceinline__ void store(T *to, int count, const Vec<T, N> &vec) {
    if (!is_whole<N>(to, count))
        store_apart(to, count, vec);
    else if constexpr (sizeof vec == sizeof(uint4))
        __stwb(reinterpret_cast<uint4 *>(to),
               uint4{vec.words[0], vec.words[1], vec.words[2], vec.words[3]});
    else
        *reinterpret_cast<Vec<T, N> *>(to) = vec;
}

// Stores element(0) to element(count - 1). It may ask for elements up to N - 1.
template <int N, class T, class Element>
__device__ __forceinline__ void store_each(T *to, int count, Element element) {
    Vec<T, N> vec;
#pragma unroll
    for (int i = 0; i < N * int(sizeof(T)) / 4; i++) {
        if constexpr (std::is_same_v<T, float>)
            vec.words[i] = __float_as_uint(element(i));
        else
            vec.words[i] = pair<T>(element(2 * i), element(2 * i + 1));
    }
    store(to, count, vec);
}

// The same, with `addend` from element `at` on added to the rounded elements, unless it is null.
template <int N, class T, class Element>
__device__ __forceinline__ void store_plus(T *to, const T *addend, int64_t at, int count,
                                           Element element) {
    Vec<T, N> more = {};
    if (addend)
        more = load<N>(addend + at, count);
    store_each<N>(to + at, count, [&](int i) {
        float x = element(i);
        return addend ? rounded<T>(x) + more[i] : x;
    });
}

// ---- One element of any dtype, as stc_tensor_get and stc_tensor_set have it ----

__device__ inline double get(stc_cuda_array array, int64_t i) {
    switch (array.dtype) {
    case STC_F32:
        return static_cast<const float *>(array.data)[i];
    case STC_BF16:
        return float(static_cast<const bf16 *>(array.data)[i]);
    case STC_F16:
        return float(static_cast<const f16 *>(array.data)[i]);
    case STC_I32:
        return static_cast<const int32_t *>(array.data)[i];
    case STC_I64:
        return double(static_cast<const int64_t *>(array.data)[i]);
    case STC_U8:
        return static_cast<const uint8_t *>(array.data)[i];
    default:
        return static_cast<const double *>(array.data)[i];
    }
}

__device__ inline void set(stc_cuda_array array, int64_t i, double value) {
    switch (array.dtype) {
    case STC_F32:
        static_cast<float *>(array.data)[i] = float(value);
        break;
    case STC_BF16:
        static_cast<bf16 *>(array.data)[i] = __double2bfloat16(value);
        break;
    case STC_F16:
        static_cast<f16 *>(array.data)[i] = __double2half(value);
        break;
    case STC_I32:
        static_cast<int32_t *>(array.data)[i] = int32_t(int64_t(value));
        break;
    case STC_I64:
        static_cast<int64_t *>(array.data)[i] = int64_t(value);
        break;
    case STC_U8:
        static_cast<uint8_t *>(array.data)[i] = uint8_t(int64_t(value));
        break;
    default:
        static_cast<double *>(array.data)[i] = value;
    }
}

// ---- Indices ----

__device__ __forceinline__ int64_t index_at(stc_cuda_array indices, int64_t position) {
    return indices.dtype == STC_I32 ? static_cast<const int32_t *>(indices.data)[position]
                                    : static_cast<const int64_t *>(indices.data)[position];
}

__device__ __forceinline__ void raise_fault(stc_cuda_fault *fault, stc_cuda_fault_kind kind,
                                            int64_t row, int64_t position, int64_t index,
                                            int64_t limit) {
    if (atomicCAS(&fault->raised, 0, 1) != 0)
        return;
    fault->kind = kind;
    fault->row = row;
    fault->position = position;
    fault->index = index;
    fault->limit = limit;
}

// Whether an index is inside a table of `limit` rows. If not, it raises the fault.
__device__ __forceinline__ bool check_index(stc_cuda_fault *fault, int64_t position, int64_t index,
                                            int64_t limit) {
    if (index >= 0 && index < limit)
        return true;
    raise_fault(fault, STC_CUDA_BAD_INDEX, 0, position, index, limit);
    return false;
}

} // namespace stc

#endif
