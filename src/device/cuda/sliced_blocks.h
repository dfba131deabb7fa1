// The blocks in which a GPU runs a sliced matmul, and the workspace for them. All of that follows
// from the types alone, so a plan for GPUs that are only described has it too.
#ifndef STC_DEVICE_CUDA_SLICED_BLOCKS_H
#define STC_DEVICE_CUDA_SLICED_BLOCKS_H

#include "device/cuda/blas.h"
#include "ops/sliced_matmul.h"

// An operand is a grid of blocks: its row or column slices, by the inner slices.
typedef struct stc_sliced_operand {
    int slices;
    int64_t outer, padded_outer; // a block's size other than the inner one
    bool inner_is_last;          // of its axes as it is stored
    bool is_padded;

    // With a copy, the blocks lie end to end at `offset` in the workspace. Otherwise they already
    // do in the operand.
    bool is_copied;
    int64_t offset, block_bytes;
} stc_sliced_operand;

typedef struct stc_sliced_blocks {
    stc_blas_shape shape; // of every call of cuBLASLt, whose workspace comes first
    stc_sliced_operand a, b;
    int64_t products; // the offset of one block's f32 results, one for each inner slice
    int64_t workspace_bytes;
} stc_sliced_blocks;

stc_sliced_blocks stc_sliced_blocks_of(const stc_call *call);

#endif
