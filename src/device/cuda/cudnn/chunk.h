// What cuDNN is given of an attention at a time, and the workspace for it. All of that follows from
// the types alone, so a plan for GPUs that are only described has it too.
#ifndef STC_DEVICE_CUDA_CUDNN_CHUNK_H
#define STC_DEVICE_CUDA_CUDNN_CHUNK_H

#include "base/integer.h"
#include "device/cuda/cudnn/module.h"
#include "device/device.h"

// The chunks of a launch are equal, and so share a plan. Each has whole rows, or some of one row's
// key heads with their queries' heads. Documents are ragged sequences: a chunk is then one of our
// rows, and the rows of its shape are that row's documents. But causal rows of one document each
// are dense.
typedef struct stc_cudnn_chunk {
    const char *obstacle; // why cuDNN cannot be given the launch; with one, no bytes are needed
    bool too_long;        // the obstacle is only the workspace
    stc_cudnn_shape shape;

    // cuDNN's own workspace comes first. These offsets follow, each of them aligned like it.
    int64_t log_sum_exp; // copies of the chunk's, or of all that are ragged; 0 if none is needed
    int64_t query_lengths, source_lengths;
    // Copies of the whole operands, with zeros beyond each row's length; 0 if none is needed.
    int64_t query, key, value, doutput;
    int64_t documents;  // the workspace of stc_cuda_find_documents
    int64_t offsets[4]; // of the documents in query, key, output and log-sum-exp
    int64_t workspace_bytes;
} stc_cudnn_chunk;

// For a launch of attention or of its gradient.
stc_cudnn_chunk stc_cudnn_chunk_of(const stc_launch *launch);

static inline int64_t stc_cudnn_log_sum_exp_bytes(const stc_cudnn_shape *shape) {
    return 4 * shape->rows * shape->heads * shape->queries;
}

// Of ragged sequences, the elements from one row's lengths or offsets to the next row's, and from
// one chunk's log-sum-exps to the next chunk's. Both keep the alignment.
static inline int64_t stc_cudnn_sequences_stride(const stc_cudnn_shape *shape) {
    return stc_round_up(shape->rows + 1, STC_CUDNN_ALIGNMENT / 4);
}

static inline int64_t stc_cudnn_token_major_stride(const stc_cudnn_shape *shape, int64_t tokens) {
    return stc_round_up(tokens * shape->heads, STC_CUDNN_ALIGNMENT / 4);
}

// What is set aside for cuDNN itself. Planning has no GPU to ask, so this is a bound of our own.
int64_t stc_cudnn_workspace_bytes(const stc_cudnn_shape *shape);

// Why a GPU of this capability is not asked for a plan, or NULL.
const char *stc_cudnn_known_obstacle(const stc_cudnn_shape *shape, int capability);

#endif
