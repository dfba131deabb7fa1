// How a GPU cuts the head and its loss into chunks of rows. It needs no CUDA, so a described GPU is
// planned with the same figures.
#ifndef STC_DEVICE_CUDA_HEAD_CHUNKS_H
#define STC_DEVICE_CUDA_HEAD_CHUNKS_H

#include "ops/loss/sliced_head.h"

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

// The partial sums of a tree, by stc_tree_level. Level 0 is the result itself if the first in the
// workspace is 1.
typedef struct stc_tree_layout {
    int first_level;
    int64_t offset, stride;
} stc_tree_layout;

typedef struct stc_sliced_head_chunks {
    // Of each in a token slice but the last. The statistics and the gradient have the same, so that
    // they get the same logits.
    int64_t rows;

    // Offsets in the workspace, after a chunk's logits. The first four are those of copies, or -1:
    // cuBLASLt takes neither a part that is off its alignment nor a weight of another dtype.
    int64_t weight, bias; // a slice
    int64_t x, dx_rows;   // a chunk
    stc_tree_layout dx;
    stc_tree_layout dweight, dbias; // of a slice
    int64_t rest;
} stc_sliced_head_chunks;

stc_sliced_head_chunks stc_sliced_head_chunks_of(const stc_sliced_head_call *call);

#endif
