// A head and its loss, on a rank that has some slices of the vocabulary:
//
//     F     statistics of its slices ──all-gather──▶ losses, log_sum_exp
//     I     by chunk of tokens: logits again, dlogits, dweight, and its slices' share of dx
//
// The logits exist only a chunk at a time, and the CPU skips rows with no target. The weight has
// `slices` equal slices, and its first row is class (the rank's tp coordinate) * (its rows).
// Classes from `classes` on are padding, which may fill whole slices. Each slice of the vocabulary
// and of the tokens is computed as if it were alone, so its bits do not depend on the others that
// the rank has, and sums over either are balanced trees, as in ops/sliced_matmul.h.
#ifndef STC_OPS_LOSS_SLICED_HEAD_H
#define STC_OPS_LOSS_SLICED_HEAD_H

#include "ops/loss/linear_cross_entropy.h"

enum { STC_MOST_HEAD_SLICES = 8 };

typedef struct stc_sliced_head {
    int64_t classes;  // of the whole vocabulary
    int slices;       // of this rank's part of it; a power of two
    int token_slices; // likewise, of this rank's tokens
    uint32_t flags;   // STC_HEAD_DX, STC_HEAD_DWEIGHT, STC_HEAD_DBIAS and STC_HEAD_WIDENS
} stc_sliced_head;

// The inputs are numbered by stc_head_operand. Every output is f32 for a 16-bit x.
//
// (x, weight, [bias], targets) → statistics (slices, tokens, 2): the log-sum-exp of the slice's
// logits, which is -inf if it is all padding, and the target's logit, which is 0 if that lies in
// another slice. Both are 0 for a token with no target.
extern const stc_op stc_op_head_statistics;

// (the statistics of all slices, targets) → losses, log_sum_exp, both in the targets' shape
extern const stc_op stc_op_head_losses;

// (x, weight, [bias], targets, dlosses, absent, log_sum_exp) → [dweight], [dbias], [dx]
extern const stc_op stc_op_sliced_head_gradient;

static inline bool stc_op_is_sliced_head(const stc_op *op) {
    return op == &stc_op_head_statistics || op == &stc_op_sliced_head_gradient;
}

// A call of the statistics or of the gradient. What it does not touch is NULL.
typedef struct stc_sliced_head_call {
    stc_dtype dtype; // of x and the logits
    int slices, token_slices;
    int64_t tokens, width;
    int64_t slice_tokens, slice_columns; // a slice's logits are (slice_tokens, slice_columns)
    int64_t first_class, classes;
    const stc_tensor *x, *weight, *bias, *targets, *dlosses, *log_sum_exp;
    const stc_tensor *statistics, *dweight, *dbias, *dx;
} stc_sliced_head_call;

stc_sliced_head_call stc_sliced_head_call_of(const stc_call *call);

// How many of `count` columns from `first` on are not padding.
int64_t stc_classes_among(const stc_sliced_head_call *call, int64_t first, int64_t count);

// Whether a back end's kernel can add the first output to the accumulator that stands for it.
static inline bool stc_sliced_head_can_accumulate(const stc_sliced_head_call *call) {
    const stc_tensor *first = call->dweight ? call->dweight : call->dbias;
    return first && first->type.dtype == STC_F32;
}

// A balanced tree is summed leaf by leaf on a stack of partial sums. A leaf is stored at its level,
// and then each level from there down to the next leaf's is added to the one below it.
enum { STC_MOST_TREE_LEVELS = 4 };

static inline int stc_tree_level(int leaf) {
    return __builtin_popcount((unsigned)leaf);
}

static inline int stc_tree_levels(int leaves) {
    return stc_tree_level(leaves - 1) + 1;
}

#endif
