// Rows' lengths and documents in the forms that cuDNN takes, and the zeros that it leaves out.
// Where a kernel only moves bits, one 16-bit type serves both.
#include "device/cuda/kernels/attention/attention.cuh"

namespace stc {
namespace {

struct SequenceLengths {
    static constexpr int N = 1;
    stc_cuda_attention a;
    stc_cuda_fault *fault;
    int64_t first_row;
    int32_t *queries, *sources;

    // One key and one value of zeros give what no key does: zeros, and a log-sum-exp of 0.
    __device__ void operator()(Span span) const {
        queries[span.at] = a.queries;
        sources[span.at] = larger(mask_of(a, first_row + span.at, fault).keys, 1);
    }
};

struct CopyZeroPadded {
    static constexpr int N = WIDEST<bf16>;
    stc_cuda_attention a;
    stc_cuda_fault *fault;
    bf16 *to;
    const bf16 *from;
    int64_t to_stride, from_stride;

    __device__ void operator()(Span span) const {
        Vec<bf16> values = {};
        if (span.row % a.sources < mask_of(a, span.row / a.sources, fault).keys)
            values = load<N>(from + span.row * from_stride + span.column, span.count);
        store(to + span.row * to_stride + span.column, span.count, values);
    }
};

struct ListSequences {
    static constexpr int N = 1;
    stc_cuda_attention a;
    stc_cuda_sequences sequences;

    __device__ int start_of(int64_t row, int64_t sequence) const {
        int64_t count = a.documents.counts[row];
        if (count == 0)
            return sequence > 0;
        return a.documents.starts[row * (a.queries + 1) + smaller(sequence, count)];
    }

    __device__ void operator()(Span span) const {
        int start = start_of(span.row, span.column);
        sequences.lengths[span.at] = start_of(span.row, span.column + 1) - start;
#pragma unroll
        for (int i = 0; i < 4; i++)
            sequences.offsets[i][span.at] = start * sequences.strides[i];
    }
};

struct TransposeLogSumExp {
    static constexpr int N = 1;
    stc_cuda_attention a;
    stc_cuda_token_major other;

    __device__ void operator()(Span span) const {
        const float *theirs = other.data + span.row / other.heads * other.chunk_stride +
                              span.column * other.heads + span.row % other.heads;
        bool is_real = span.column < a.documents.lengths[span.row / a.heads];
        a.log_sum_exp[span.at] = is_real ? *theirs : 0;
    }
};

// Padding is usually short, so a row has few blocks, which take a token at a time.
struct ClearPadding {
    static constexpr int N = WIDEST<bf16>, THREADS = 256, SHARED_BYTES = 0, BLOCKS_OF_ROW = 128;

    struct Part {
        void *data;
        int64_t stride, columns;
    };

    stc_cuda_attention a;
    stc_cuda_fault *fault;
    Part parts[3];

    __device__ void clear(Part part, int64_t token) const {
        for (int64_t column = threadIdx.x * N; column < part.columns; column += THREADS * N)
            store((bf16 *)part.data + token * part.stride + column,
                  int(smaller<int64_t>(N, part.columns - column)), Vec<bf16>{});
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < a.rows * BLOCKS_OF_ROW; number += gridDim.x) {
            int64_t row = number / BLOCKS_OF_ROW;
            int64_t first = mask_of(a, row, fault).keys + number % BLOCKS_OF_ROW;
            for (int64_t s = first; s < a.sources; s += BLOCKS_OF_ROW)
#pragma unroll
                for (int i = 0; i < 3; i++)
                    clear(parts[i], row * a.sources + s);
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_sequence_lengths(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                               int64_t first_row, int64_t rows, int32_t *queries,
                               int32_t *sources) {
    for_each_span(queue, 1, rows,
                  SequenceLengths{*attention, queue->fault, first_row, queries, sources});
}

void stc_cuda_copy_zero_padded(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                               void *to, int64_t to_stride, const void *from, int64_t from_stride,
                               int64_t columns) {
    const stc_cuda_attention &a = *attention;
    for_each_span(
        queue, a.rows * a.sources, columns,
        CopyZeroPadded{a, queue->fault, (bf16 *)to, (const bf16 *)from, to_stride, from_stride});
}

void stc_cuda_list_sequences(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                             const stc_cuda_sequences *sequences) {
    for_each_span(queue, attention->rows, sequences->count, ListSequences{*attention, *sequences});
}

void stc_cuda_transpose_log_sum_exp(const stc_cuda_queue *queue,
                                    const stc_cuda_attention *attention,
                                    stc_cuda_token_major other) {
    const stc_cuda_attention &a = *attention;
    for_each_span(queue, a.rows * a.heads, a.queries, TransposeLogSumExp{a, other});
}

void stc_cuda_clear_padding(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                            const stc_cuda_attention_gradients *gradients) {
    const stc_cuda_attention &a = *attention;
    int64_t query_columns = a.has_documents ? int64_t(a.heads) * a.head_size : 0;
    int64_t key_columns = int64_t(a.key_heads) * a.head_size;
    ClearPadding functor = {a, queue->fault, {{a.output, query_columns, query_columns}}};
    if (gradients) {
        functor.parts[0] = {gradients->query, a.query_stride, query_columns};
        functor.parts[1] = {gradients->key, a.key_stride, key_columns};
        functor.parts[2] = {gradients->value, a.key_stride, key_columns};
    }
    int64_t blocks = a.rows * smaller<int64_t>(ClearPadding::BLOCKS_OF_ROW, a.sources);
    launch(queue, functor, blocks);
}
