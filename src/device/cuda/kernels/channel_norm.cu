// Batch norm: sums down the channels, and passes that read what those left.
#include "device/cuda/kernels/sum.cuh"

namespace stc {
namespace {

// A vector's entry for element i of a span. It is 0 past the span, and if the vector is absent.
template <class T> __device__ __forceinline__ float entry(const T *vector, Span span, int i) {
    return vector && i < span.count ? float(vector[span.column + i]) : 0;
}

__device__ __forceinline__ float scale_of(const stc_cuda_channels &norm, Span span, int i) {
    return rsqrtf(entry(norm.variance, span, i) + norm.epsilon);
}

__device__ __forceinline__ float normalized(const stc_cuda_channels &norm, Span span, int i,
                                            float x) {
    return (x - entry(norm.mean, span, i)) * scale_of(norm, span, i);
}

// The terms of the mean, and once that is known, those of the variance.
template <class T> struct MomentTerms {
    static constexpr int N = WIDEST<T>;
    const T *x;
    const float *mean;
    float share;

    __device__ void operator()(Span span, float (&sums)[N]) const {
        auto vec = load<N>(x + span.at, span.count);
#pragma unroll
        for (int i = 0; i < N; i++) {
            float centered = vec[i] - entry(mean, span, i);
            sums[i] = fmaf(mean ? centered * centered : centered, share, sums[i]);
        }
    }
};

template <class T> struct GainTerms {
    static constexpr int N = WIDEST<T>;
    stc_cuda_channels norm;

    __device__ void operator()(Span span, float (&sums)[N]) const {
        auto x = load<N>((const T *)norm.x.data + span.at, span.count);
        auto dy = load<N>((const T *)norm.dy + span.at, span.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] = fmaf(dy[i], normalized(norm, span, i, x[i]), sums[i]);
    }
};

template <class T> struct Normalize {
    static constexpr int N = WIDEST<T>;
    stc_cuda_channels norm;
    T *y;

    __device__ void operator()(Span span) const {
        auto x = load<N>((const T *)norm.x.data + span.at, span.count);
        store_each<N>(y + span.at, span.count, [&](int i) {
            return fmaf(normalized(norm, span, i, x[i]), entry((const T *)norm.gain, span, i),
                        entry((const T *)norm.bias, span, i));
        });
    }
};

template <class T> struct InputGradient {
    static constexpr int N = WIDEST<T>;
    stc_cuda_channels norm;
    float share;
    T *dx;

    __device__ void operator()(Span span) const {
        auto x = load<N>((const T *)norm.x.data + span.at, span.count);
        auto dy = load<N>((const T *)norm.dy + span.at, span.count);
        store_each<N>(dx + span.at, span.count, [&](int i) {
            float shared = fmaf(normalized(norm, span, i, x[i]), entry(norm.dgain, span, i),
                                entry(norm.dbias, span, i));
            return fmaf(shared, -share, dy[i]) * entry((const T *)norm.gain, span, i) *
                   scale_of(norm, span, i);
        });
    }
};

float share_of(const stc_cuda_channels *norm) {
    return 1 / float(larger<int64_t>(norm->rows, 1));
}

stc_cuda_result into(float *sums) {
    return {{STC_F32, sums}, nullptr, false};
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_channel_moments(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                              float *mean, float *variance, void *workspace) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        MomentTerms<T> terms = {(const T *)norm->x.data, nullptr, share_of(norm)};
        sum_columns(queue, norm->rows, norm->columns, terms, into(mean), workspace);
        terms.mean = mean;
        sum_columns(queue, norm->rows, norm->columns, terms, into(variance), workspace);
    });
}

void stc_cuda_channel_gain_gradient(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                                    float *dgain, void *workspace) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        sum_columns(queue, norm->rows, norm->columns, GainTerms<T>{*norm}, into(dgain), workspace);
    });
}

void stc_cuda_channel_norm(const stc_cuda_queue *queue, const stc_cuda_channels *norm, void *y) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, norm->rows, norm->columns, Normalize<T>{*norm, (T *)y});
    });
}

void stc_cuda_channel_input_gradient(const stc_cuda_queue *queue, const stc_cuda_channels *norm,
                                     void *dx) {
    with_type(norm->x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, norm->rows, norm->columns,
                      InputGradient<T>{*norm, share_of(norm), (T *)dx});
    });
}
