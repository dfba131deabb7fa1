// The ops of an optimizer step. Whatever changes from step to step reaches them in two small f64
// tensors, so the step runs on the device from end to end.
#ifndef STC_OPS_UPDATE_H
#define STC_OPS_UPDATE_H

#include <stagecoach/ext/op.h>

#include "ops/exact_sum.h"

// The host writes a table of these before each update, with an entry for each parameter id.
// Entry 0 is for the verdict.
typedef struct stc_update_settings {
    double idle; // 1 leaves the parameter out of the norm, and only clears its gradient
    double learning_rate;
    double weight_decay;
    double clip; // 0 for none
    double loss_scale;
    double momentum;
    double betas[2];
    double epsilon;
    double corrections[2]; // 1 - beta^t, for the parameter's update t
} stc_update_settings;

// The device decides these from the gradients of all ranks.
typedef struct stc_grad_norm {
    double norm;  // if it is not finite, every parameter is idle
    double scale; // what gradients are multiplied by, to clip them and to undo the loss scale
} stc_grad_norm;

STC_HOST_DEVICE stc_grad_norm stc_grad_norm_of(const stc_update_settings *settings,
                                               const stc_exact_sum *squares) {
    double norm = sqrt(stc_exact_sum_value(squares)) / settings->loss_scale;
    // PyTorch's clip_grad_norm_ adds the same small number.
    double clipping = settings->clip > 0 ? fmin(1.0, settings->clip / (norm + 1e-6)) : 1;
    stc_grad_norm grad_norm = {norm, clipping / settings->loss_scale};
    return grad_norm;
}

// A loss of any dtype lies in the low bytes of a 64-bit cell. An alarm is the bits that are all set
// only if it is not finite, or so large that a sum of such losses might not be. Zero is no alarm.
uint64_t stc_inf_mask_of(stc_dtype dtype);

STC_HOST_DEVICE bool stc_found_inf(uint64_t inf_mask, uint64_t loss) {
    return inf_mask && (loss & inf_mask) == inf_mask;
}

// The norm is built from blocks of this many elements, counted from the start of each tensor.
enum { STC_NORM_BLOCK = 1024 };

// The attributes of the ops below but for the verdict and the screen: where one parameter lies in
// their operands.
typedef struct stc_segment {
    int parameter;
    int64_t first;
    int64_t count;
} stc_segment;

extern const stc_op stc_op_add_squares; // (settings, sum, gradient): sum, an stc_exact_sum, grows
extern const stc_op stc_op_grad_norm;   // (settings, sums of all ranks) → verdict

// (alarm, losses, sum), all i64: each loss that sets off the alarm counts in the sum as a term that
// is not finite. So it stops the update on every rank, with no word from the host.
extern const stc_op stc_op_found_inf;

// Both leave the gradient zero.
extern const stc_op stc_op_sgd;   // (settings, verdict, weight, gradient, [velocity])
extern const stc_op stc_op_adamw; // (settings, verdict, weight, gradient, mean, square)

enum {
    STC_UPDATE_SETTINGS,
    STC_UPDATE_GRAD_NORM,
    STC_UPDATE_WEIGHT,
    STC_UPDATE_GRADIENT,
    STC_UPDATE_STATE
};

// The settings of a call's parameter.
const stc_update_settings *stc_settings_of(const stc_call *call);

// Whether a call of an optimizer is only to clear the gradient.
bool stc_update_is_idle(const stc_call *call);

#endif
