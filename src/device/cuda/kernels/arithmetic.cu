// Arithmetic with a repeated row, and casts.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

template <class V> __device__ __forceinline__ V apply(stc_cuda_operator op, V a, V b) {
    return op == STC_CUDA_MULTIPLY ? a * b : a + b;
}

template <class A, class B> struct Combine {
    static constexpr int N = smaller(WIDEST<A>, WIDEST<B>);
    stc_cuda_operator op;
    const A *a;
    const B *b;
    A *y;

    __device__ void operator()(Span span) const {
        auto left = load<N>(a + span.at, span.count);
        auto right = load<N>(b + span.column, span.count);
        store_each<N>(y + span.at, span.count, [&](int i) { return apply(op, left[i], right[i]); });
    }
};

struct CombineInDoubles {
    static constexpr int N = 1;
    stc_cuda_operator op;
    stc_cuda_array a, b, y;

    __device__ void operator()(Span span) const {
        set(y, span.at, apply(op, get(a, span.at), get(b, span.column)));
    }
};

template <class From, class To> struct Cast {
    static constexpr int N = smaller(WIDEST<From>, WIDEST<To>);
    const From *x;
    To *y;

    __device__ void operator()(Span span) const {
        auto vec = load<N>(x + span.at, span.count);
        store_each<N>(y + span.at, span.count, [&](int i) { return vec[i]; });
    }
};

struct CastInDoubles {
    static constexpr int N = 1;
    stc_cuda_array x, y;

    __device__ void operator()(Span span) const {
        set(y, span.at, get(x, span.at));
    }
};

// Calls `use` as with_type does, if both are vectorizable and are the same or have an f32 among
// them.
template <class Use> bool with_both(stc_dtype a, stc_dtype b, Use use) {
    if (!is_vectorizable(a) || !is_vectorizable(b))
        return false;
    if (a == b || b == STC_F32)
        with_types(a, b, use);
    else if (a == STC_F32)
        with_types(b, a, [&](auto *second, auto *first) { use(first, second); });
    return a == b || a == STC_F32 || b == STC_F32;
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_combine(const stc_cuda_queue *queue, stc_cuda_operator op, int64_t rows,
                      int64_t columns, stc_cuda_array a, stc_cuda_array b, void *y) {
    bool packed = with_both(a.dtype, b.dtype, [&](auto *left, auto *right) {
        using A = Pointee<decltype(left)>;
        using B = Pointee<decltype(right)>;
        for_each_span(queue, rows, columns, Combine<A, B>{op, (A *)a.data, (B *)b.data, (A *)y});
    });
    if (!packed)
        for_each_span(queue, rows, columns, CombineInDoubles{op, a, b, {a.dtype, y}});
}

void stc_cuda_cast(const stc_cuda_queue *queue, int64_t count, stc_cuda_array x, stc_cuda_array y) {
    bool packed = with_both(x.dtype, y.dtype, [&](auto *from, auto *to) {
        using From = Pointee<decltype(from)>;
        using To = Pointee<decltype(to)>;
        for_each_span(queue, 1, count, Cast<From, To>{(From *)x.data, (To *)y.data});
    });
    if (!packed)
        for_each_span(queue, 1, count, CastInDoubles{x, y});
}
