// Random keys and dropout, with the numbers that the CPU draws.
#include "base/random.h"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

struct DeriveKeys {
    static constexpr int N = 1;
    const uint64_t *seed;
    uint64_t stream;
    uint64_t *keys;

    __device__ void operator()(Span span) const {
        uint64_t key = stc_derive_inline(stc_derive_inline(seed[0], seed[1]), stream);
        keys[span.at] = stc_derive_inline(key, seed[2] + uint64_t(span.at));
    }
};

struct DeriveTokenKeys {
    static constexpr int N = 1;
    const uint64_t *seed;
    const int32_t *origins;
    uint64_t stream;
    int64_t columns, heads;
    uint64_t *keys;

    __device__ void operator()(Span span) const {
        const int32_t *origin = origins + 2 * span.row;
        uint64_t key = stc_derive_inline(stc_derive_inline(seed[0], seed[1]), stream);
        key = stc_derive_inline(key, seed[2] + uint64_t(int64_t(origin[0])));
        keys[span.at] = heads ? stc_derive_inline(key, uint64_t(origin[1] * heads + span.column))
                              : stc_skip_bits(key, uint32_t(origin[1] * columns));
    }
};

struct SpreadKeys {
    static constexpr int N = 1;
    const uint64_t *row_keys;
    int64_t columns;
    uint64_t *keys;

    __device__ void operator()(Span span) const {
        uint64_t key = row_keys[span.row];
        keys[span.at] = columns ? stc_skip_bits(key, uint32_t(span.column * columns))
                                : stc_derive_inline(key, uint64_t(span.column));
    }
};

template <class T> struct Dropout {
    static constexpr int N = WIDEST<T>;
    const uint64_t *keys;
    uint32_t threshold;
    float gain;
    const T *x, *addend;
    T *y;

    __device__ void operator()(Span span) const {
        auto vec = load<N>(x + span.at, span.count);
        uint64_t key = keys[span.row];
        store_plus<N>(y, addend, span.at, span.count, [&](int i) {
            bool kept = stc_bits_inline(key, uint32_t(span.column + i)) >= threshold;
            return kept ? vec[i] * gain : 0.0F;
        });
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_derive_keys(const stc_cuda_queue *queue, int64_t rows, const uint64_t *seed,
                          uint64_t stream, uint64_t *keys) {
    for_each_span(queue, 1, rows, DeriveKeys{seed, stream, keys});
}

void stc_cuda_derive_token_keys(const stc_cuda_queue *queue, int64_t tokens, const uint64_t *seed,
                                const int32_t *origins, uint64_t stream, int64_t columns,
                                int64_t heads, uint64_t *keys) {
    for_each_span(queue, tokens, heads ? heads : 1,
                  DeriveTokenKeys{seed, origins, stream, columns, heads, keys});
}

void stc_cuda_spread_keys(const stc_cuda_queue *queue, int64_t rows, const uint64_t *row_keys,
                          int64_t count, int64_t columns, uint64_t *keys) {
    for_each_span(queue, rows, count, SpreadKeys{row_keys, columns, keys});
}

void stc_cuda_dropout(const stc_cuda_queue *queue, int64_t rows, int64_t columns,
                      const uint64_t *keys, double rate, stc_cuda_array x, const void *addend,
                      void *y) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, rows, columns,
                      Dropout<T>{keys, stc_dropout_threshold(rate), float(1 / (1 - rate)),
                                 (T *)x.data, (const T *)addend, (T *)y});
    });
}
