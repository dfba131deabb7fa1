// The ops of an optimizer step. Whatever changes from step to step reaches them in two small f64
// tensors, so the step runs on the device from end to end.
#ifndef STC_OPS_UPDATE_H
#define STC_OPS_UPDATE_H

#include <stagecoach/ext/op.h>

#include "ops/exact_sum.h"

// The host writes these before each update.
typedef struct stc_update_settings {
    double learning_rate;
    double weight_decay;
    double clip; // 0 for none
    double momentum;
    double betas[2];
    double epsilon;
    double corrections[2]; // 1 - beta^t, for update t
} stc_update_settings;

// The device decides these from the gradients of all ranks.
typedef struct stc_update_verdict {
    double norm;  // if it is not finite, the update clears the gradients and changes nothing else
    double scale; // what clipping multiplies the gradients by
} stc_update_verdict;

// The norm is built from blocks of this many elements, counted from the start of each tensor.
enum { STC_NORM_BLOCK = 1024 };

extern const stc_op stc_op_add_squares; // (sum, gradient): sum, an stc_exact_sum, grows
extern const stc_op stc_op_verdict;     // (sums of all ranks, settings) → verdict

// The attributes of both are a bool: whether weight decay applies. They leave the gradient zero.
extern const stc_op stc_op_sgd;   // (settings, verdict, weight, gradient, [velocity])
extern const stc_op stc_op_adamw; // (settings, verdict, weight, gradient, mean, square)

enum {
    STC_UPDATE_SETTINGS,
    STC_UPDATE_VERDICT,
    STC_UPDATE_WEIGHT,
    STC_UPDATE_GRADIENT,
    STC_UPDATE_STATE
};

#endif
