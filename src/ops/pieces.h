// The local halves of collectives: what a rank does to the pieces that it sends and receives.
#ifndef STC_OPS_PIECES_H
#define STC_OPS_PIECES_H

#include <stagecoach/collectives.h>
#include <stagecoach/ext/op.h>

typedef struct stc_reduce_attributes {
    stc_reduction reduction;
    int rank;      // this rank's place among the pieces
    int64_t first; // where its own piece starts in x
} stc_reduce_attributes;

// The other ranks' pieces are the rows of the receive buffer, in rank order.
extern const stc_op stc_op_reduce_pieces; // (recv_buffer (ranks - 1, n), x) → y (n)

// Where the piece of a rank is: in the result's tensor, from the element `*out_first` on.
const stc_tensor *stc_piece_of_rank(const stc_call *call, int64_t rank, int64_t *out_first);

typedef struct stc_swap_attributes {
    int64_t a, b;
} stc_swap_attributes;

extern const stc_op stc_op_swap_blocks; // (x) → y

// Takes x as (a, b, rest) and stores it as (b, a, rest), under the same type.
stc_value stc_swap_blocks(stc_graph *graph, stc_value x, int64_t a, int64_t b);

#endif
