#include "device/cuda/kernels/activation.cuh"
#include "device/cuda/kernels/sum.cuh"

namespace stc {
namespace {

__device__ __forceinline__ Curve compare(stc_measure measure, float x, float target) {
    if (measure == STC_LOGISTIC) // log(1 + e^x) - x * target, in a form that cannot overflow
        return {fmaf(-x, target, fmaxf(x, 0)) + log1pf(expf(-fabsf(x))),
                logistic(x).value - target};
    float error = x - target;
    if (measure == STC_SQUARED)
        return {error * error, 2 * error};
    return {fabsf(error), float((x > target) - (x < target))};
}

template <class T> struct Losses {
    static constexpr int N = WIDEST<T>;
    stc_measure measure;
    const T *x, *targets;

    __device__ void operator()(Span span, float (&sums)[N]) const {
        auto values = load<N>(x + span.at, span.count);
        auto wanted = load<N>(targets + span.at, span.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] += compare(measure, values[i], wanted[i]).value;
    }
};

template <class T> struct LossGradient {
    static constexpr int N = WIDEST<T>;
    stc_measure measure;
    const T *x, *targets;
    const float *dsum;
    T *dx;

    __device__ void operator()(Span span) const {
        auto values = load<N>(x + span.at, span.count);
        auto wanted = load<N>(targets + span.at, span.count);
        float factor = *dsum;
        store_each<N>(dx + span.at, span.count,
                      [&](int i) { return factor * compare(measure, values[i], wanted[i]).slope; });
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_sum_losses(const stc_cuda_queue *queue, stc_measure measure, int64_t count,
                         stc_cuda_array x, const void *targets, float *sum, void *workspace) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        sum_all(queue, count, Losses<T>{measure, (T *)x.data, (const T *)targets},
                {{STC_F32, sum}, nullptr, false}, workspace);
    });
}

void stc_cuda_loss_gradient(const stc_cuda_queue *queue, stc_measure measure, int64_t count,
                            stc_cuda_array x, const void *targets, const float *dsum, void *dx) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, 1, count,
                      LossGradient<T>{measure, (T *)x.data, (const T *)targets, dsum, (T *)dx});
    });
}
