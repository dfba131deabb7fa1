// Reducing the pieces of all ranks, one at a time and in rank order. A sum that starts from an
// accumulator thereby has one order for any number of ranks.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

template <class T> __device__ const T *piece_of(const stc_cuda_pieces &pieces, int rank) {
    if (rank == pieces.rank)
        return static_cast<const T *>(pieces.own);
    return static_cast<const T *>(pieces.recv_buffer.data) +
           (rank - (rank > pieces.rank)) * pieces.count;
}

// Sums of integers wrap around, and a NaN wins any comparison.
template <class V> __device__ __forceinline__ V join(stc_reduction reduction, V result, V x) {
    if (reduction == STC_MINIMUM || reduction == STC_MAXIMUM)
        return x != x || (reduction == STC_MINIMUM ? x < result : x > result) ? x : result;
    if constexpr (std::is_integral_v<V>)
        return V(uint64_t(result) + uint64_t(x));
    else
        return result + x;
}

template <class T, class Total> struct ReduceVecs {
    static constexpr int N = WIDEST<Total>;
    stc_cuda_pieces pieces;
    Total *y;

    __device__ void operator()(Span span) const {
        Vec<Total> start = {};
        if (pieces.accumulates)
            start = load<N>(y + span.at, span.count);
        auto first = load<N>(piece_of<T>(pieces, 0) + span.at, span.count);
        float results[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            results[i] = pieces.accumulates ? start[i] + first[i] : first[i];
        for (int rank = 1; rank < pieces.ranks; rank++) {
            auto vec = load<N>(piece_of<T>(pieces, rank) + span.at, span.count);
#pragma unroll
            for (int i = 0; i < N; i++)
                results[i] = join(pieces.reduction, results[i], vec[i]);
        }
        store_each<N>(y + span.at, span.count, [&](int i) {
            return pieces.reduction == STC_MEAN ? results[i] / float(pieces.ranks) : results[i];
        });
    }
};

template <class V> struct ReduceElements {
    static constexpr int N = 1;
    stc_cuda_pieces pieces;
    V *y;

    __device__ void operator()(Span span) const {
        V result = piece_of<V>(pieces, 0)[span.at];
        if (pieces.accumulates)
            result = join(STC_SUM, y[span.at], result);
        for (int rank = 1; rank < pieces.ranks; rank++)
            result = join(pieces.reduction, result, piece_of<V>(pieces, rank)[span.at]);
        if (std::is_floating_point_v<V> && pieces.reduction == STC_MEAN)
            result = V(result / pieces.ranks);
        y[span.at] = result;
    }
};

template <class V>
void reduce_elements(const stc_cuda_queue *queue, const stc_cuda_pieces *pieces, void *y) {
    for_each_span(queue, 1, pieces->count, ReduceElements<V>{*pieces, (V *)y});
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_reduce_pieces(const stc_cuda_queue *queue, const stc_cuda_pieces *pieces,
                            stc_cuda_array y) {
    switch (y.dtype) {
    case STC_F64:
        return reduce_elements<double>(queue, pieces, y.data);
    case STC_I32:
        return reduce_elements<int32_t>(queue, pieces, y.data);
    case STC_I64:
        return reduce_elements<int64_t>(queue, pieces, y.data);
    case STC_U8:
        return reduce_elements<uint8_t>(queue, pieces, y.data);
    default:
        with_types(pieces->recv_buffer.dtype, y.dtype, [&](auto *type, auto *total) {
            using Total = Pointee<decltype(total)>;
            for_each_span(queue, 1, pieces->count,
                          ReduceVecs<Pointee<decltype(type)>, Total>{*pieces, (Total *)y.data});
        });
    }
}
