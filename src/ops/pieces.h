// The local halves of collectives: what a rank does to the pieces that it sends and receives.
#ifndef STC_OPS_PIECES_H
#define STC_OPS_PIECES_H

#include <stagecoach/collectives.h>
#include <stagecoach/ext/op.h>

typedef struct stc_reduce_attributes {
    stc_reduction reduction;
    int rank;      // this rank's place among the pieces
    int64_t first; // where its own piece starts in x

    // A sum takes each run of so many ranks as a balanced tree, and then the runs in order. With 0
    // a run is one rank.
    int tree;
} stc_reduce_attributes;

// The other ranks' pieces are the rows of the receive buffer, in rank order. Without x, all are.
extern const stc_op stc_op_reduce_pieces; // (recv_buffer (ranks - 1, n), [x]) → y (n)

static inline int64_t stc_piece_count(const stc_call *call) {
    return call->inputs[0].type.shape[0] + stc_call_has(call, 1);
}

// The sum of `count` terms from `first` on, as that of its first `count / 2` and that of the rest.
// Each term and each sum is rounded to the dtype that `dtype` is summed in.
double stc_tree_sum(stc_dtype dtype, double (*term)(const void *context, int index),
                    const void *context, int first, int count);

// Where the piece of a rank is: in the result's tensor, from the element `*out_first` on.
const stc_tensor *stc_piece_of_rank(const stc_call *call, int64_t rank, int64_t *out_first);

// The tree sum of one element of a call's pieces, over `count` ranks from `first` on.
double stc_sum_of_ranks(const stc_call *call, int64_t index, int first, int count);

typedef struct stc_swap_attributes {
    int64_t a, b;
} stc_swap_attributes;

extern const stc_op stc_op_swap_blocks; // (x) → y

// Takes x as (a, b, rest) and stores it as (b, a, rest), under the same type.
stc_value stc_swap_blocks(stc_graph *graph, stc_value x, int64_t a, int64_t b);

#endif
