// A language model's head and its loss as one op. Its gradient takes one of two forms:
//
//                 F                 I                                    W
//     kept        logits, losses    dlogits over them, dx                dweight
//     chunked     losses            by chunk: logits, dx and dweight
//
// Small logits are kept, which leaves each phase one matmul. The chunked form computes the logits
// twice, unless model/head_loss.c finds that its F can be left out.
#ifndef STC_OPS_LOSS_LINEAR_CROSS_ENTROPY_H
#define STC_OPS_LOSS_LINEAR_CROSS_ENTROPY_H

#include <stagecoach/ext/op.h>

enum { STC_MOST_KEPT_LOGIT_BYTES = 32 << 20 };

// The inputs of all three ops. Each has those that it reads.
typedef enum stc_head_operand {
    STC_HEAD_X,
    STC_HEAD_WEIGHT,
    STC_HEAD_BIAS,
    STC_HEAD_TARGETS,
    STC_HEAD_DLOSSES,
    STC_HEAD_LOGITS, // or dlogits, for the weight gradient
    STC_HEAD_LOG_SUM_EXP,
    STC_HEAD_OPERANDS,
} stc_head_operand;

// The first three are the bits of their operands.
enum {
    STC_HEAD_DX = 1 << STC_HEAD_X,
    STC_HEAD_DWEIGHT = 1 << STC_HEAD_WEIGHT,
    STC_HEAD_DBIAS = 1 << STC_HEAD_BIAS,
    STC_HEAD_KEEPS = 1 << 3,            // the forward also gives logits and log_sum_exp
    STC_HEAD_REPLACES_FORWARD = 1 << 4, // a chunked gradient whose losses are the model's
    STC_HEAD_WIDENS = 1 << 5,           // x is f32, and the weight is 16-bit and takes no gradient
};

typedef struct stc_head_attributes {
    int64_t classes;    // the weight's further rows are padding
    int32_t chunk_rows; // a multiple of 8, or 0 for the device's choice
    uint32_t flags;
} stc_head_attributes;

// In 16 bits, logits and dlogits are rounded whether or not they are kept. Kept ones are for these
// ops alone: a device may leave out the rows that have no target, and move the others up.
//
// (x, weight, [bias], targets) → losses, [logits, log_sum_exp]
extern const stc_op stc_op_head;

// chunked: (x, weight, [bias], targets, dlosses) → [dweight], [dbias], losses, [dx]
// kept: (weight, targets, dlosses, logits, log_sum_exp) → dlogits, [dx]
extern const stc_op stc_op_head_gradient;

// (x, targets, dlogits) → dweight or dbias
extern const stc_op stc_op_head_weight_gradient;

static inline bool stc_op_is_head(const stc_op *op) {
    return op == &stc_op_head || op == &stc_op_head_gradient || op == &stc_op_head_weight_gradient;
}

// The shape rule for x, the weight, the bias and the targets.
STC_MUST_USE stc_status stc_check_head_operands(stc_call *call, uint32_t flags);

// A call of any of them, by what it reads and writes. What it does not touch is NULL.
typedef struct stc_head_call {
    stc_dtype dtype;              // of x and the logits
    int64_t rows, width, columns; // x is (rows, width), and the weight (columns, width)
    int64_t classes, chunk_rows;
    const stc_tensor *x, *weight, *bias, *targets, *dlosses;
    const stc_tensor *logits, *log_sum_exp, *dlogits; // kept ones, coming or going
    const stc_tensor *losses, *dx, *dweight, *dbias;  // the logits are computed if there are losses
} stc_head_call;

stc_head_call stc_head_call_of(const stc_op *op, const stc_call *call);

// Records the chunked gradient of the forward's four inputs, and gives its losses. The flags name
// the gradients that are wanted, and the others are left absent.
stc_value stc_chunked_head_gradient(stc_graph *graph, stc_head_attributes attributes,
                                    const stc_value *inputs, stc_value dlosses,
                                    stc_value *out_gradients);

#endif
