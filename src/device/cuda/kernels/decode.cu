// Decodes a weight from its storage format. A thread makes one vector of the result, which lies
// within one block.
#include "device/cuda/kernels/common/vector.cuh"
#include "ops/storage/blocks.h"

namespace stc {
namespace {

// In global memory, since constant memory would serve a warp's different codes one at a time.
__device__ const float nf4_values[] = STC_NF4_VALUES;

// So many bytes of a block, as words. Blocks are aligned to 4, so a word takes one load.
template <int BYTES> struct Codes {
    uint32_t words[(BYTES + 3) / 4];

    __device__ explicit Codes(const void *from) {
        if constexpr (BYTES == 2) {
            words[0] = *static_cast<const uint16_t *>(from);
        } else {
#pragma unroll
            for (int i = 0; i < BYTES / 4; i++)
                words[i] = static_cast<const uint32_t *>(from)[i];
        }
    }

    __device__ __forceinline__ uint8_t operator[](int i) const {
        return uint8_t(words[i / 4] >> i % 4 * 8);
    }
};

template <class Stored, class T> struct Decode {
    static constexpr int N = std::is_same_v<Stored, float> ? WIDEST<float> : WIDEST<T>;
    const Stored *stored;
    T *y;

    __device__ void operator()(Span span) const {
        int within = int(span.at % STC_QUANTIZED_BLOCK);
        if constexpr (std::is_same_v<Stored, stc_nf4_block>) {
            const Stored &block = stored[span.at / STC_QUANTIZED_BLOCK];
            float absmax = block.absmax;
            Codes<N / 2> codes(block.codes + within / 2);
            store_each<N>(y + span.at, span.count, [&](int i) {
                return nf4_values[codes[i / 2] >> (i % 2 ? 0 : 4) & 0xf] * absmax;
            });
        } else if constexpr (std::is_same_v<Stored, stc_int8_block>) {
            const Stored &block = stored[span.at / STC_QUANTIZED_BLOCK];
            float absmax = block.absmax;
            Codes<N> codes(block.codes + within);
            store_each<N>(y + span.at, span.count,
                          [&](int i) { return stc_int8_value(int8_t(codes[i]), absmax); });
        } else {
            auto vec = load<N>(stored + span.at, span.count);
            store_each<N>(y + span.at, span.count, [&](int i) { return vec[i]; });
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_decode(const stc_cuda_queue *queue, int64_t count, stc_storage_format format,
                     stc_cuda_array stored, stc_cuda_array y) {
    auto from = [&](auto *kind) {
        with_type(y.dtype, [&](auto *to) {
            using Stored = Pointee<decltype(kind)>;
            using T = Pointee<decltype(to)>;
            for_each_span(queue, 1, count, Decode<Stored, T>{(Stored *)stored.data, (T *)y.data});
        });
    };
    if (format == STC_STORAGE_NF4)
        from(static_cast<stc_nf4_block *>(nullptr));
    else if (format == STC_STORAGE_INT8)
        from(static_cast<stc_int8_block *>(nullptr));
    else
        with_type(stored.dtype, from);
}
