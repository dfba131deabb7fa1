// Putting a tensor's axes in another order.
#ifndef STC_OPS_INDEXING_PERMUTE_H
#define STC_OPS_INDEXING_PERMUTE_H

#include <stagecoach/ext/op.h>

#include "ops/loop_nest.h"

// Entries past the last axis are 0.
typedef struct stc_permutation {
    int order[STC_MAX_AXES];
} stc_permutation;

extern const stc_op stc_op_permute; // (x) → y; its attributes are an stc_permutation

// The one that undoes it.
stc_permutation stc_inverse_permutation(const stc_permutation *permutation, int axes);

// What the kernel of a call has to do: transpose some matrices, whose elements are the runs of
// bytes that stay together. Strides count runs. For each of the matrices,
//
//     y[row * y_stride + column] = x[column * x_stride + row]
typedef struct stc_transposition {
    int64_t run_bytes;
    int64_t rows, columns;
    int64_t x_stride, y_stride;
    stc_loop_nest matrices; // x is its operand a
} stc_transposition;

// The tensor must not be empty.
stc_transposition stc_transposition_of(const stc_call *call);

// If `value` was made by swapping the last two axes of one that can be read in its place, that one.
// Otherwise it is absent.
stc_value stc_untransposed(const stc_graph *graph, stc_value value);

#endif
