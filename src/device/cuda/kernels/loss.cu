// The pointwise losses and cross-entropy.
#include "device/cuda/kernels/activation.cuh"
#include "device/cuda/kernels/common/instructions.cuh"
#include "device/cuda/kernels/sum.cuh"

#include <float.h>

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

// Shares the first `end` logits of a row among a block. Rows of an odd width start anywhere, so
// vectors are counted from the start of the tensor, and only a row's first and last are partial.
template <int N, class Visit>
__device__ __forceinline__ void each_span(int64_t row, int64_t columns, int64_t end, Visit visit) {
    int64_t start = row * columns;
    for (int64_t edge = int64_t(threadIdx.x) * N - start % N; edge < end; edge += blockDim.x * N) {
        int64_t column = larger<int64_t>(edge, 0);
        visit(Span{row, column, start + column, int(smaller(edge + N, end) - column)});
    }
}

// e^(x - shift). The difference comes first, since it is exact where the result matters.
__device__ __forceinline__ float exponential(float x, float shift) {
    return power_of_two((x - shift) * LOG2_E);
}

// One pass: each thread rescales its total whenever its largest logit grows.
template <class T> struct CrossEntropy {
    static constexpr int N = WIDEST<T>, THREADS = 512, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_classes c;
    stc_cuda_fault *fault;
    float *losses;

    __device__ void operator()() const {
        const T *logits = (const T *)c.logits.data;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            float largest = -FLT_MAX, total = 0; // finite, so that a logit of -inf adds 0
            each_span<N>(row, c.columns, c.classes, [&](Span span) {
                auto vec = load<N>(logits + span.at, span.count);
                float values[N], before = largest;
#pragma unroll
                for (int i = 0; i < N; i++) {
                    values[i] = i < span.count ? vec[i] : -INFINITY;
                    largest = fmaxf(largest, values[i]);
                }
                total *= exponential(before, largest);
#pragma unroll
                for (int i = 0; i < N; i++)
                    total += exponential(values[i], largest);
            });
            float shift = across_block(largest, Largest());
            total = across_block(total * exponential(largest, shift), Plus());
            if (threadIdx.x == 0) {
                int64_t target = index_at(c.targets, row);
                bool counts = target != STC_IGNORE && check_index(fault, row, target, c.classes);
                float log_total = logf(total);
                c.log_sum_exp[row] = shift + log_total;
                losses[row] =
                    counts ? (shift - float(logits[row * c.columns + target])) + log_total : 0;
            }
        }
    }
};

template <class T> struct CrossEntropyGradient {
    static constexpr int N = WIDEST<T>, THREADS = 512, SHARED_BYTES = 0;
    stc_cuda_classes c;
    const float *dsum;
    T *dlogits;

    __device__ void operator()() const {
        float factor = *dsum;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            int64_t target = index_at(c.targets, row);
            float log_sum_exp = c.log_sum_exp[row];
            each_span<N>(row, c.columns, c.columns, [&](Span span) {
                if (target == STC_IGNORE)
                    return store(dlogits + span.at, span.count, Vec<T>{});
                auto vec = load<N>((const T *)c.logits.data + span.at, span.count);
                int hit = int(smaller<uint64_t>(N, uint64_t(target) - uint64_t(span.column)));
                int scored = int(smaller<int64_t>(N, c.classes - span.column));
                store_each<N>(dlogits + span.at, span.count, [&](int i) {
                    float error = exponential(vec[i], log_sum_exp) - float(i == hit);
                    return i < scored ? factor * error : 0.0F;
                });
            });
        }
    }
};

template <class Functor> void launch_on_rows(const stc_cuda_queue *queue, const Functor &functor) {
    launch(queue, functor, functor.c.rows,
           threads_for<Functor>(stc_divide_up(functor.c.classes, 4 * Functor::N)));
}

stc_cuda_result scalar(float *sum) {
    return {{STC_F32, sum}, nullptr, false};
}

int64_t bytes_of_losses(int64_t rows) {
    return stc_round_up(rows * int64_t(sizeof(float)), 16);
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_sum_losses(const stc_cuda_queue *queue, stc_measure measure, int64_t count,
                         stc_cuda_array x, const void *targets, float *sum, void *workspace) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        sum_all(queue, count, Losses<T>{measure, (T *)x.data, (const T *)targets}, scalar(sum),
                workspace);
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

int64_t stc_cuda_cross_entropy_workspace(int64_t rows) {
    return bytes_of_losses(rows) + stc_cuda_sum_workspace(rows, 1);
}

void stc_cuda_cross_entropy(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                            float *sum, void *workspace) {
    int64_t rows = classes->rows;
    with_type(classes->logits.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, CrossEntropy<T>{*classes, queue->fault, (float *)workspace});
    });
    stc_cuda_sum_rows(queue, rows, 1, {STC_F32, workspace}, scalar(sum),
                      rows ? (char *)workspace + bytes_of_losses(rows) : nullptr);
}

void stc_cuda_cross_entropy_gradient(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                                     const float *dsum, void *dlogits) {
    with_type(classes->logits.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, CrossEntropyGradient<T>{*classes, dsum, (T *)dlogits});
    });
}
