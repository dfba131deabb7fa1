// The descriptors of the built-in ops and their operands, for devices that have kernels for them.
// An operand in brackets may be absent, and d before a name is its gradient. Over 16-bit
// values, every sum, dsum, statistics and log_sum_exp below is f32.
#ifndef STC_OPS_OPS_H
#define STC_OPS_OPS_H

#include <stagecoach/ext/op.h>
#include <stagecoach/ops.h>

#include "base/chunks.h"

extern const stc_op stc_op_multiply; // (a, b) → y, where b repeats over the leading axes of a
extern const stc_op stc_op_scale; // (x, factors) → y, a multiplication whose factors are widened

// The attributes of the next two.
typedef enum stc_activation {
    STC_RELU,
    STC_GELU,
    STC_GELU_TANH,
    STC_SILU,
    STC_SIGMOID,
    STC_TANH,
} stc_activation;

extern const stc_op stc_op_activation;          // (x) → y
extern const stc_op stc_op_activation_gradient; // (dy, x) → dx

extern const stc_op stc_op_swiglu;          // (gate, up) → y
extern const stc_op stc_op_swiglu_gradient; // (dy, gate, up) → dgate, dup

// The attributes of the next two. Their input gradient is stc_op_linear under the other layout.
typedef enum stc_weight_layout { STC_IN_OUT, STC_OUT_IN } stc_weight_layout;

extern const stc_op stc_op_linear;          // (x, weight, [bias]) → y
extern const stc_op stc_op_linear_add;      // (x, weight, [bias], residual) → y
extern const stc_op stc_op_linear_gradient; // (a (..., m), b (..., n)) → aᵀ b, as (m, n)

// The attributes of the next two.
typedef struct stc_embedding_attributes {
    int64_t padding; // the row whose lookups add nothing to the gradient, or -1

    // 0, or the rows of a whole table of which each tp rank has a part, with `table`'s shape. The
    // indices and the padding then count in the whole. Another rank's rows give zeros, and take no
    // gradient.
    int64_t vocabulary;

    stc_type table;
} stc_embedding_attributes;

extern const stc_op stc_op_embedding;          // (table, indices) → y
extern const stc_op stc_op_embedding_gradient; // (dy, indices) → dtable

// The row of a call's table that the index at a position names, or -1 if another rank has it. For
// the gradient, the padding's is -1 too.
STC_MUST_USE stc_status stc_embedding_row(const stc_call *call, bool gradient, int64_t position,
                                          int64_t *out_row);

extern const stc_op stc_op_range; // () → y; attributes: the count, as an int64_t

// (table, indices, rows), and it updates the table. A device may run it on any dtype.
extern const stc_op stc_op_store_rows;

// The index at a position, if it is inside a table of `limit` rows.
STC_MUST_USE stc_status stc_read_index(const stc_tensor *indices, int64_t position, int64_t limit,
                                       int64_t *out_index);

typedef struct stc_norm_attributes {
    double epsilon;
    bool centered; // layer norm, not RMS norm
    int sums;      // how many outputs the gradient has beside dx, from 0 to 2
} stc_norm_attributes;

// statistics is (rows, 2): the mean, and 1 / sqrt(variance + epsilon).
extern const stc_op stc_op_norm; // (x, gain, [bias]) → y, statistics

// (dy, x, statistics, gain) → dx, [gain sums], [bias sums]. The pass that makes dx also adds up the
// terms of dgain and dbias over each chunk of rows, as (chunks, columns). Their rows add up to
// those gradients, so the weights' phase reads neither dy nor x.
extern const stc_op stc_op_norm_gradient;
enum { STC_NORM_CHUNK_ROWS = 16 };

// Those of a call of it. With three axes or more, the first counts sequences. With no sums, each
// row is a chunk.
stc_chunks stc_norm_chunks_of(const stc_call *call);

// It is its own gradient. Its attributes are the rate, as a double.
extern const stc_op stc_op_dropout; // (x, keys) → y

// The angle of pair i is the f32 product of the position and frequencies[i]. With those negated,
// the op is its own gradient.
typedef struct stc_rope_attributes {
    int head_size;
    float frequencies[STC_MAX_ROPE_SIZE / 2];
} stc_rope_attributes;

extern const stc_op stc_op_rope; // (x, positions) → y

// The inputs of attention and of its gradients. All from KEY to DISTANCE_BIAS may be absent.
typedef enum stc_attention_operand {
    STC_ATTENTION_QUERY,
    STC_ATTENTION_KEY,
    STC_ATTENTION_VALUE,

    // For dropout. From (B), head h of query t has the key derive(keys[b], t * heads + h); from
    // (B, T, heads), its own element. A source's bits are at its place in its document.
    STC_ATTENTION_RANDOM_KEYS,

    STC_ATTENTION_LENGTHS, // these four are those of stc_attention_rows
    STC_ATTENTION_PAST,
    STC_ATTENTION_SLOTS,      // never in the gradients
    STC_ATTENTION_POSITIONS,  // with them, a query at or past its row's length sees nothing
    STC_ATTENTION_SCORE_BIAS, // these two are those of stc_attention_bias; one at most is there
    STC_ATTENTION_DISTANCE_BIAS,
    STC_ATTENTION_OUTPUT, // from here on, only in the gradients
    STC_ATTENTION_LOG_SUM_EXP,
    STC_ATTENTION_DOUTPUT,
} stc_attention_operand;

// The attributes of the next three.
typedef struct stc_attention_attributes {
    stc_attention_options options; // with no defaults left in them
    int64_t most, longest, usual;  // of stc_documents; 0 without positions

    // 1 if a key head's bits must not depend on how many others there are, and else 0. Only cuDNN
    // does not promise that. It is wide so that the struct gains no padding.
    int64_t exact;
} stc_attention_attributes;

// With key and value absent, the first input holds all three, and so does the one gradient. A query
// that sees no key, or only with a bias of -inf, has 0 for its y and its log_sum_exp. Whatever no
// query sees has a gradient of 0.
extern const stc_op stc_op_attention;               // → y, log_sum_exp
extern const stc_op stc_op_attention_gradient;      // → dquery, dkey, dvalue
extern const stc_op stc_op_attention_bias_gradient; // → dbias

static inline bool stc_op_is_attention(const stc_op *op) {
    return op == &stc_op_attention || op == &stc_op_attention_gradient;
}

static inline bool stc_op_is_matmul(const stc_op *op) {
    return op == &stc_op_linear || op == &stc_op_linear_add || op == &stc_op_linear_gradient;
}

// Fails if a length, a past, a slot or a position in host memory is out of range, or if a row's
// documents exceed their bounds.
STC_MUST_USE stc_status stc_attention_check_rows(const stc_call *call);

// How many sources the average query is expected to see. A cache is taken to be half full.
double stc_attention_mean_sources(const stc_call *call);

// Where one of query, key and value lies: head h of position p, counted over all rows, starts at
// element offset + p * stride + h * head_size of an operand.
typedef struct stc_attention_part {
    int operand;
    int64_t offset;
    int64_t stride;
} stc_attention_part;

typedef struct stc_attention_shape {
    int64_t rows, queries, sources, head_size; // B, T, S, D
    stc_attention_part query, key, value;
} stc_attention_shape;

stc_attention_shape stc_attention_shape_of(const stc_call *call);

// The attributes of both are the count of classes, as an int64_t. Further columns are padding.
extern const stc_op stc_op_cross_entropy; // (logits, targets) → sum, log_sum_exp
// (logits, targets, log_sum_exp, dsum) → dlogits
extern const stc_op stc_op_cross_entropy_gradient;

// Checks the targets and stores the sum, given the call's log_sum_exp.
STC_MUST_USE stc_status stc_cross_entropy_finish(const stc_call *call);

#endif
