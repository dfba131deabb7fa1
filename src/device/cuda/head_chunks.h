// How a GPU cuts the head and its loss into chunks of rows. It needs no CUDA, so a described GPU is
// planned with the same figures.
#ifndef STC_DEVICE_CUDA_HEAD_CHUNKS_H
#define STC_DEVICE_CUDA_HEAD_CHUNKS_H

#include "ops/loss/linear_cross_entropy.h"

typedef struct stc_head_chunks {
    int64_t rows; // of each but the last

    // Offsets in the workspace: a chunk's logits unless they are kept, the weight if it has to be
    // widened, f32 totals for gradients that are 16-bit, and then what the matmuls need.
    int64_t logits, weight, dweight, dbias, rest;
} stc_head_chunks;

stc_head_chunks stc_head_chunks_of(const stc_head_call *call);

#endif
