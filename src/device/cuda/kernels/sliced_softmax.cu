// The forward of a softmax whose vocabulary comes in slices.
#include "device/cuda/kernels/softmax.cuh"

namespace stc {
namespace {

template <class T> struct SliceStatistics {
    static constexpr int N = WIDEST<T>, THREADS = 512, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_tokens t;
    int64_t vocabulary;
    stc_cuda_fault *fault;
    float *statistics;

    __device__ __forceinline__ void put(int64_t token, float log_sum_exp, float chosen) const {
        if (threadIdx.x == 0) {
            statistics[2 * token] = log_sum_exp;
            statistics[2 * token + 1] = chosen;
        }
    }

    __device__ void operator()() const {
        const stc_cuda_classes &c = t.classes;
        const T *logits = (const T *)c.logits.data;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            int64_t token = t.first_row + row, target = index_at(c.targets, token);
            if (target == STC_IGNORE || !check_index(fault, token, target, vocabulary)) {
                put(token, 0, 0);
                continue;
            }
            Denominator sum;
            each_span<N>(row, c.columns, c.classes, [&](Span span) {
                Vec<T> vec = load<N>(logits + span.at, span.count);
                if (span.count == N)
                    sum.add(vec, N);
                else
                    sum.add(vec, span.count);
            });
            sum.combine();
            int64_t column = target - t.first_class;
            bool inside = column >= 0 && column < c.classes;
            put(token, sum.largest + logf(sum.total),
                inside ? float(logits[row * c.columns + column]) : 0);
        }
    }
};

struct CombineStatistics {
    static constexpr int N = 1;
    int64_t slices, tokens;
    const float *statistics;
    stc_cuda_array targets;
    float *losses, *log_sum_exp;

    __device__ void operator()(Span span) const {
        float largest = -INFINITY, total = 0, chosen = 0;
        for (int64_t at = span.at; at < slices * tokens; at += tokens)
            largest = fmaxf(largest, statistics[2 * at]);
        for (int64_t at = span.at; at < slices * tokens; at += tokens) {
            total += exponential(statistics[2 * at], largest);
            chosen += statistics[2 * at + 1];
        }
        bool scored = index_at(targets, span.at) != STC_IGNORE;
        float log_total = logf(total);
        losses[span.at] = scored ? (largest - chosen) + log_total : 0;
        log_sum_exp[span.at] = scored ? largest + log_total : 0;
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_slice_statistics(const stc_cuda_queue *queue, const stc_cuda_tokens *tokens,
                               int64_t vocabulary, float *statistics) {
    const stc_cuda_classes &c = tokens->classes;
    with_type(c.logits.dtype, [&](auto *type) {
        using Functor = SliceStatistics<Pointee<decltype(type)>>;
        launch(queue, Functor{*tokens, vocabulary, queue->fault, statistics}, c.rows,
               threads_for<Functor>(stc_divide_up(c.classes, 4 * Functor::N)));
    });
}

void stc_cuda_combine_statistics(const stc_cuda_queue *queue, int64_t slices, int64_t tokens,
                                 const float *statistics, stc_cuda_array targets, float *losses,
                                 float *log_sum_exp) {
    for_each_span(queue, 1, tokens,
                  CombineStatistics{slices, tokens, statistics, targets, losses, log_sum_exp});
}
