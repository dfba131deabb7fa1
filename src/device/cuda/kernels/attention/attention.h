// The launchers of attention's kernels. What kernels.h says of all launchers holds for these.
#ifndef STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_H
#define STC_DEVICE_CUDA_KERNELS_ATTENTION_ATTENTION_H

#include <stagecoach/tensor.h>

#include "base/host_device.h"
#include "base/integer.h"
#include "device/cuda/queue.h"

STC_BEGIN_C

// The limits on the head size, and on both the sources and the queries of all heads of a row.
enum { STC_CUDA_WIDEST_HEAD = 256, STC_CUDA_MOST_POSITIONS = 1 << 28 };

// Further than any key is from any query.
enum { STC_CUDA_ANY_DISTANCE = 4 * STC_CUDA_MOST_POSITIONS };

// The positions from `first` up to `end`. There are none if `end` is not the greater.
typedef struct stc_cuda_range {
    int32_t first, end;
} stc_cuda_range;

// A bias of either kind. For query t and key s, its column is s, or by distance s less the query's
// place, and is then clamped. A stride is in elements, and is 0 along an axis that is broadcast.
typedef struct stc_cuda_bias {
    const void *data; // where the column is 0, or NULL for no bias
    int64_t row_stride, head_stride, query_stride, column_stride;
    int lowest, highest;
    bool by_distance;
} stc_cuda_bias;

// What stc_cuda_find_documents makes of the positions.
typedef struct stc_cuda_documents {
    stc_cuda_range *of_token;  // (rows, queries), as far as each row's length
    int32_t *starts;           // (rows, queries + 1): of each document, and then the row's length
    int32_t *counts, *lengths; // (rows), and both 0 for a row that raised the fault
} stc_cuda_documents;

// Over 16-bit values, the probabilities and their gradients are rounded on their way into the
// tensor cores. A length, a past, a slot or a position that is not valid raises the queue's fault,
// and its row sees nothing.
typedef struct stc_cuda_attention {
    stc_dtype dtype;
    int64_t rows, key_rows;
    int queries, sources, heads, key_heads, head_size;
    int before, after; // a query sees the keys that are at most so many places from its own
    float scale;
    float soft_cap, inverse_cap; // or 0
    uint32_t threshold;          // of dropout
    float gain;                  // 1 / (1 - its rate)
    bool keyed_by_query;         // the random keys are (rows, queries, heads), and not (rows)
    bool has_documents;
    int most, longest; // bounds on a row's documents

    int64_t query_stride, key_stride; // in elements, from one position to the next
    const void *query, *key, *value;
    const uint64_t *random_keys; // these five may be NULL
    const int32_t *lengths, *past, *slots, *positions;
    stc_cuda_bias bias;
    void *output;
    float *log_sum_exp;

    stc_cuda_documents documents; // the launchers fill this in
} stc_cuda_attention;

// Each has the layout of what it is the gradient of.
typedef struct stc_cuda_attention_gradients {
    const void *output;
    void *query, *key, *value;
} stc_cuda_attention_gradients;

// ---- documents.cu ----

static inline int64_t stc_cuda_documents_workspace(int64_t rows, int64_t tokens) {
    return stc_round_up(12 * rows * (tokens + 1), 16);
}

// Checks the positions, and gives the attention with its `documents`, which lie in the workspace.
// Without documents it does nothing.
stc_cuda_attention stc_cuda_find_documents(const stc_cuda_queue *queue,
                                           const stc_cuda_attention *attention, void *workspace);

// ---- attention.cu, attention_gradient.cu and bias_gradient.cu ----

int64_t stc_cuda_attention_workspace(const stc_cuda_attention *attention);
void stc_cuda_attend(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                     void *workspace);

// The gradient's workspace for splitting groups, so that each head gets its own blocks, or 0 if it
// does not. A model with large groups has few key heads, and so too few blocks to fill a GPU unless
// its rows are long. In short rows the traffic would cost more than it saves. Splitting changes the
// order of the sums, so the choice must not depend on how many rows or key heads there are.
static inline int64_t stc_cuda_group_terms_bytes(const stc_cuda_attention *a) {
    bool splits = a->heads / a->key_heads > 4 && a->sources > 128 && a->sources <= 16384;
    return splits ? 2 * a->rows * a->sources * a->heads * a->head_size * (int64_t)sizeof(float) : 0;
}

int64_t stc_cuda_attention_gradient_workspace(const stc_cuda_attention *attention);
void stc_cuda_attention_gradient(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                                 const stc_cuda_attention_gradients *gradients, void *workspace);

// dbias has the type of the bias.
int64_t stc_cuda_bias_gradient_workspace(const stc_cuda_attention *attention);
void stc_cuda_bias_gradient(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                            const void *doutput, const stc_tensor *dbias, void *workspace);

// ---- cudnn_operands.cu: for cuDNN, and so in bf16 and f16 ----

// Each row's count of queries, and its length. A row that sees nothing gets a length of 1.
void stc_cuda_sequence_lengths(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                               int64_t first_row, int64_t rows, int32_t *queries, int32_t *sources);

// Copies the first columns of an operand with as many positions as the keys, and stores zeros from
// each row's length on. Strides are in elements, from one position to the next.
void stc_cuda_copy_zero_padded(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                               void *to, int64_t to_stride, const void *from, int64_t from_stride,
                               int64_t columns);

// Documents as ragged sequences. Each array is (rows, count). Sequences beyond a row's documents
// are empty, but a row with none gets one of one token.
typedef struct stc_cuda_sequences {
    int64_t count;
    int32_t *lengths;
    int64_t *offsets[4]; // each sequence's first token, times the stride
    int64_t strides[4];
} stc_cuda_sequences;

void stc_cuda_list_sequences(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                             const stc_cuda_sequences *sequences);

// The log-sum-exps of documents, as (queries, heads) for each row and each chunk of so many heads.
typedef struct stc_cuda_token_major {
    float *data;
    int heads;
    int64_t chunk_stride;
} stc_cuda_token_major;

// Copies them to the attention's own, with zeros from each row's length on.
void stc_cuda_transpose_log_sum_exp(const stc_cuda_queue *queue,
                                    const stc_cuda_attention *attention,
                                    stc_cuda_token_major other);

// Stores zeros from each row's length on: in the gradients of key and value, and with documents in
// the query's too. If `gradients` is NULL, it does so in the output of documents.
void stc_cuda_clear_padding(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                            const stc_cuda_attention_gradients *gradients);

STC_END_C

#endif
