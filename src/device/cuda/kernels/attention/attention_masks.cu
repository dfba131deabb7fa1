// Dropout and rows' lengths, in the forms that cuDNN takes.
#include "device/cuda/kernels/attention/attention.cuh"

namespace stc {
namespace {

template <class T> struct DropoutMask {
    static constexpr int N = WIDEST<T>;
    stc_cuda_attention a;
    stc_cuda_attention_chunk chunk;
    T *mask;

    // No number is drawn for what the causal mask hides.
    __device__ void operator()(Span span) const {
        int t = int(span.row % a.queries), first = int(span.column);
        int64_t head = span.row / a.queries;
        bool hidden = a.causal && first > t + a.sources - a.queries;
        uint64_t key = hidden ? 0
                              : random_key_of(a, chunk.first_row + head / chunk.heads,
                                              chunk.first_head + int(head % chunk.heads), t);
        store_each<N>(mask + span.at, span.count,
                      [&](int i) { return !hidden && is_kept(a, key, first + i) ? 1.0F : 0.0F; });
    }
};

struct SequenceLengths {
    static constexpr int N = 1;
    stc_cuda_attention a;
    stc_cuda_fault *fault;
    int64_t first_row;
    int32_t *queries, *sources;

    // One key and one value of zeros give what no key does: zeros, and a log-sum-exp of 0.
    __device__ void operator()(Span span) const {
        queries[span.at] = a.queries;
        sources[span.at] = larger(key_range_of(a, first_row + span.at, fault).length, 1);
    }
};

// It only moves bits, so one 16-bit type serves both.
struct MaskSources {
    static constexpr int N = WIDEST<bf16>;
    stc_cuda_attention a;
    stc_cuda_fault *fault;
    const bf16 *from;
    bf16 *to;

    __device__ void operator()(Span span) const {
        if (span.row % a.sources >= key_range_of(a, span.row / a.sources, fault).length)
            store(to + span.at, span.count, Vec<bf16>{});
        else if (to != from)
            store(to + span.at, span.count, load<N>(from + span.at, span.count));
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_dropout_mask(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                           stc_cuda_attention_chunk chunk, int64_t stride, void *mask) {
    int64_t rows = chunk.rows * chunk.heads * attention->queries;
    if (attention->dtype == STC_BF16)
        for_each_span(queue, rows, stride, DropoutMask<bf16>{*attention, chunk, (bf16 *)mask});
    else
        for_each_span(queue, rows, stride, DropoutMask<f16>{*attention, chunk, (f16 *)mask});
}

void stc_cuda_sequence_lengths(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                               stc_cuda_attention_chunk chunk, int32_t *queries, int32_t *sources) {
    for_each_span(queue, 1, chunk.rows,
                  SequenceLengths{*attention, queue->fault, chunk.first_row, queries, sources});
}

void stc_cuda_mask_sources(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                           const void *from, void *to) {
    for_each_span(queue, attention->rows * attention->sources, attention->key_stride,
                  MaskSources{*attention, queue->fault, (const bf16 *)from, (bf16 *)to});
}
