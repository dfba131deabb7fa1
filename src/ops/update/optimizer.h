// The optimizers' ops.
#ifndef STC_OPS_UPDATE_OPTIMIZER_H
#define STC_OPS_UPDATE_OPTIMIZER_H

#include "ops/update/grad_norm.h"

// Both leave the gradient zero.
extern const stc_op stc_op_sgd;   // (settings, grad norm, weight, gradient, [velocity])
extern const stc_op stc_op_adamw; // (settings, grad norm, weight, gradient, mean, square)

typedef struct stc_store_attributes {
    stc_segment segment; // of the target
    int64_t from;        // where its elements start in the source
} stc_store_attributes;

// (settings, grad norm, target, source): copies a result of a rule's step, unless the call is idle.
enum { STC_STORE_TARGET = STC_UPDATE_WEIGHT, STC_STORE_SOURCE };
extern const stc_op stc_op_store_update;

// Whether a call of an optimizer is only to clear the gradient.
bool stc_update_is_idle(const stc_call *call);

#endif
