// The optimizers' ops.
#ifndef STC_OPS_UPDATE_OPTIMIZER_H
#define STC_OPS_UPDATE_OPTIMIZER_H

#include "ops/update/grad_norm.h"

// Both leave the gradient zero.
extern const stc_op stc_op_sgd;   // (settings, grad norm, weight, gradient, [velocity])
extern const stc_op stc_op_adamw; // (settings, grad norm, weight, gradient, mean, square)

// Whether a call of an optimizer is only to clear the gradient.
bool stc_update_is_idle(const stc_call *call);

#endif
