#include "device/cuda/kernels/activation.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

template <class T, bool GRADIENT> struct Activate {
    static constexpr int N = WIDEST<T>;
    stc_activation f;
    const T *x, *dy;
    T *y;

    template <stc_activation F> __device__ __forceinline__ void apply(Span span) const {
        Vec<T> inputs = load<N>(x + span.at, span.count), factors = {};
        if constexpr (GRADIENT)
            factors = load<N>(dy + span.at, span.count);
        store_each<N>(y + span.at, span.count, [&](int i) {
            Curve point = curve<F>(inputs[i]);
            return GRADIENT ? factors[i] * point.slope : point.value;
        });
    }

    __device__ void operator()(Span span) const {
        switch (f) {
        case STC_RELU:
            return apply<STC_RELU>(span);
        case STC_GELU:
            return apply<STC_GELU>(span);
        case STC_GELU_TANH:
            return apply<STC_GELU_TANH>(span);
        case STC_SILU:
            return apply<STC_SILU>(span);
        case STC_SIGMOID:
            return apply<STC_SIGMOID>(span);
        case STC_TANH:
            return apply<STC_TANH>(span);
        }
    }
};

template <class T> struct Swiglu {
    static constexpr int N = WIDEST<T>;
    const T *gate, *up;
    T *y;

    __device__ void operator()(Span span) const {
        Vec<T> gates = load<N>(gate + span.at, span.count), ups = load<N>(up + span.at, span.count);
        store_each<N>(y + span.at, span.count,
                      [&](int i) { return curve<STC_SILU>(gates[i]).value * ups[i]; });
    }
};

template <class T> struct SwigluGradient {
    static constexpr int N = WIDEST<T>;
    const T *dy, *gate, *up;
    T *dgate, *dup;

    __device__ void operator()(Span span) const {
        Vec<T> gates = load<N>(gate + span.at, span.count), ups = load<N>(up + span.at, span.count);
        Vec<T> factors = load<N>(dy + span.at, span.count);
        Curve points[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            points[i] = curve<STC_SILU>(gates[i]);
        store_each<N>(dgate + span.at, span.count,
                      [&](int i) { return factors[i] * ups[i] * points[i].slope; });
        store_each<N>(dup + span.at, span.count,
                      [&](int i) { return factors[i] * points[i].value; });
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_activate(const stc_cuda_queue *queue, stc_activation f, int64_t count,
                       stc_cuda_array x, const void *dy, void *y) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        if (dy)
            for_each_span(queue, 1, count,
                          Activate<T, true>{f, (T *)x.data, (const T *)dy, (T *)y});
        else
            for_each_span(queue, 1, count, Activate<T, false>{f, (T *)x.data, nullptr, (T *)y});
    });
}

void stc_cuda_swiglu(const stc_cuda_queue *queue, int64_t count, stc_cuda_array gate,
                     const void *up, void *y) {
    with_type(gate.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, 1, count, Swiglu<T>{(T *)gate.data, (const T *)up, (T *)y});
    });
}

void stc_cuda_swiglu_gradient(const stc_cuda_queue *queue, int64_t count, const void *dy,
                              stc_cuda_array gate, const void *up, void *dgate, void *dup) {
    with_type(gate.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(
            queue, 1, count,
            SwigluGradient<T>{(const T *)dy, (T *)gate.data, (const T *)up, (T *)dgate, (T *)dup});
    });
}
