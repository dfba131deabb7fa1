// Many matmuls of one shape.
#ifndef STC_OPS_BATCHED_MATMUL_H
#define STC_OPS_BATCHED_MATMUL_H

#include <stagecoach/ext/op.h>

#include "ops/loop_nest.h"

// An operand that it transposes is stored with its last two axes swapped. The leading axes of all
// three broadcast: along one that only the result lacks, the products are added up. So the op's
// gradients are the op again.
typedef struct stc_batched_matmul_attributes {
    bool transposes_a, transposes_b;
    stc_type result;
} stc_batched_matmul_attributes;

extern const stc_op stc_op_batched_matmul; // (a, b) → y

// Each matrix of y is the sum over `terms` of a (m, k) b (k, n). Strides count elements.
typedef struct stc_matmul_batch {
    int64_t m, n, k; // k is 0 if there are no terms
    bool transposes_a, transposes_b;
    stc_loop_nest results, terms;
} stc_matmul_batch;

stc_matmul_batch stc_matmul_batch_of(const stc_call *call);

#endif
