// A flattened micro-batch has its rows end to end, without their padding, as one row:
//
//     batch    row 0 │ a a a . . │       tokens      │ a a a c c c c . │
//              row 1 │ b b . . . │       positions   │ 0 1 2 0 1 2 3 0 │
//              row 2 │ c c c c . │       origins     │ 0 0 0 2 2 2 2 0 │ the row, from the first
//                                                    │ 0 1 2 0 1 2 3 0 │ the place in it
//
// The origins give each token the random numbers that it has in its padded row.
#ifndef STC_MODEL_BATCH_FLATTEN_H
#define STC_MODEL_BATCH_FLATTEN_H

#include "base/heap.h"
#include "model/batch/batch.h"

#define STC_TOKEN_ORIGINS "token origins" // i32[1, tokens, 2]

// What a compiled model knows of its flattened rows.
typedef struct stc_flattening {
    const char *lengths;          // the batch's tensor of them; NULL if nothing is flattened
    int64_t most, longest, usual; // as in stc_documents
} stc_flattening;

typedef STC_LIST(stc_batch_tensor) stc_batch_tensors;

// The tensors of a micro-batch of `tokens` tokens, without data. They replace those in the list.
STC_MUST_USE stc_status stc_flatten_shapes(stc_batch batch, const char *lengths, int64_t tokens,
                                           stc_heap *heap, stc_batch_tensors *out_tensors);

// Copies one of those tensors to host memory. A tensor of targets is padded with STC_IGNORE.
void stc_copy_flattened(stc_batch batch, stc_batch_part part, const char *lengths,
                        const stc_batch_tensor *shape, bool is_targets, char *to);

#endif
