// Reducing the pieces of all ranks in rank order, one at a time or a tree at a time. A sum that
// starts from an accumulator thereby has one order for any number of ranks.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// Sums of integers wrap around, and a NaN wins any comparison.
template <class V> __device__ __forceinline__ V join(stc_reduction reduction, V result, V x) {
    if (reduction == STC_MINIMUM || reduction == STC_MAXIMUM)
        return x != x || (reduction == STC_MINIMUM ? x < result : x > result) ? x : result;
    if constexpr (std::is_integral_v<V>)
        return V(uint64_t(result) + uint64_t(x));
    else
        return result + x;
}

template <int N> struct Floats { float at[N]; };

template <int N, class T> __device__ __forceinline__ Floats<N> widened(const T *from, int count) {
    auto vec = load<N>(from, count);
    Floats<N> x;
#pragma unroll
    for (int i = 0; i < N; i++)
        x.at[i] = vec[i];
    return x;
}

template <int N>
__device__ __forceinline__ Floats<N> join(stc_reduction reduction, Floats<N> result, Floats<N> x) {
#pragma unroll
    for (int i = 0; i < N; i++)
        result.at[i] = join(reduction, result.at[i], x.at[i]);
    return result;
}

// As stc_tree_sum, for up to 2^LEVELS terms. A loop takes both halves, so that the code grows only
// with the levels, and needs no stack.
template <int LEVELS, class Term>
__device__ __forceinline__ auto join_tree(stc_reduction reduction, const Term &term, int first,
                                          int count) -> decltype(term(0)) {
    if constexpr (LEVELS > 0) {
        if (count > 1) {
            decltype(term(0)) result = {};
#pragma unroll 1
            for (int half = 0; half < 2; half++) {
                auto x = join_tree<LEVELS - 1>(reduction, term, first + half * (count / 2),
                                               (count + half) / 2);
                result = half ? join(reduction, result, x) : x;
            }
            return result;
        }
    }
    return term(first);
}

constexpr int TREE_LEVELS = 10, TREE_VEC = 4; // each level takes a vector's registers
static_assert(STC_CUDA_LARGEST_TREE == 1 << TREE_LEVELS);

// ---- The ranks' pieces ----

template <class T> __device__ const T *piece_of(const stc_cuda_pieces &pieces, int rank) {
    if (rank == pieces.rank)
        return static_cast<const T *>(pieces.own);
    return static_cast<const T *>(pieces.recv_buffer.data) +
           (rank - (rank > pieces.rank)) * pieces.count;
}

// `start` counts only if the pieces accumulate.
template <int LEVELS, class V, class Term>
__device__ __forceinline__ V join_ranks(const stc_cuda_pieces &pieces, V start, const Term &term) {
    for (int rank = 0; rank < pieces.ranks; rank += pieces.tree) {
        V x = join_tree<LEVELS>(pieces.reduction, term, rank, pieces.tree);
        start = rank > 0 || pieces.accumulates ? join(pieces.reduction, start, x) : x;
    }
    return start;
}

template <class T, class Total, int LEVELS> struct ReduceVecs {
    static constexpr int N = LEVELS ? TREE_VEC : WIDEST<Total>;
    stc_cuda_pieces pieces;
    Total *y;

    __device__ void operator()(Span span) const {
        Floats<N> results = {};
        if (pieces.accumulates)
            results = widened<N>(y + span.at, span.count);
        results = join_ranks<LEVELS>(pieces, results, [&](int rank) {
            return widened<N>(piece_of<T>(pieces, rank) + span.at, span.count);
        });
        store_each<N>(y + span.at, span.count, [&](int i) {
            return pieces.reduction == STC_MEAN ? results.at[i] / float(pieces.ranks)
                                                : results.at[i];
        });
    }
};

template <class V> struct ReduceElements {
    static constexpr int N = 1;
    stc_cuda_pieces pieces;
    V *y;

    __device__ void operator()(Span span) const {
        V result =
            join_ranks<TREE_LEVELS>(pieces, pieces.accumulates ? y[span.at] : V(),
                                    [&](int rank) { return piece_of<V>(pieces, rank)[span.at]; });
        if (std::is_floating_point_v<V> && pieces.reduction == STC_MEAN)
            result = V(result / pieces.ranks);
        y[span.at] = result;
    }
};

template <class V>
void reduce_elements(const stc_cuda_queue *queue, const stc_cuda_pieces *pieces, void *y) {
    for_each_span(queue, 1, pieces->count, ReduceElements<V>{*pieces, (V *)y});
}

// ---- The products of a sliced matmul ----

template <class T> struct SumTree {
    static constexpr int N = TREE_VEC;
    stc_cuda_tree tree;
    T *y;

    __device__ void operator()(Span span) const {
        const float *terms = tree.terms + span.row * tree.term_strides[1] + span.column;
        Floats<N> sums = join_tree<TREE_LEVELS>(
            STC_SUM,
            [&](int i) { return widened<N>(terms + i * tree.term_strides[0], span.count); }, 0,
            tree.count);
        store_plus<N>(y, tree.accumulates ? y : nullptr, span.row * tree.stride + span.column,
                      span.count, [&](int i) { return sums.at[i]; });
    }
};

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
            using T = Pointee<decltype(type)>;
            using Total = Pointee<decltype(total)>;
            if (pieces->tree > 1)
                for_each_span(queue, 1, pieces->count,
                              ReduceVecs<T, Total, TREE_LEVELS>{*pieces, (Total *)y.data});
            else
                for_each_span(queue, 1, pieces->count,
                              ReduceVecs<T, Total, 0>{*pieces, (Total *)y.data});
        });
    }
}

void stc_cuda_sum_tree(const stc_cuda_queue *queue, const stc_cuda_tree *tree, stc_cuda_array y) {
    with_type(y.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, tree->rows, tree->columns, SumTree<T>{*tree, (T *)y.data});
    });
}
