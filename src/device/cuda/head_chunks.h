// How a GPU cuts the head and its loss into chunks of rows. It needs no CUDA, so a described GPU is
// planned with the same figures.
#ifndef STC_DEVICE_CUDA_HEAD_CHUNKS_H
#define STC_DEVICE_CUDA_HEAD_CHUNKS_H

#include "ops/loss/linear_cross_entropy.h"

typedef struct stc_head_chunks {
    int64_t rows; // of each but the last

    // Where rows with no target are left out, a multiple of this many remain. It is 0 for a head so
    // small that it leaves none out.
    int64_t tile_rows;

    // Offsets in the workspace: a chunk's logits unless they are kept, the order of the rows and a
    // chunk of x or dx in that order, the weight if it has to be widened, f32 totals for gradients
    // that are 16-bit, and then what the matmuls need.
    int64_t logits, order, gathered, weight, dweight, dbias, rest;
} stc_head_chunks;

stc_head_chunks stc_head_chunks_of(const stc_head_call *call);

#endif
