// What the ops of an optimizer step share. Whatever changes from step to step reaches them in two
// small f64 tensors, these settings and an stc_grad_norm, so the step runs on the device from end
// to end.
#ifndef STC_OPS_UPDATE_SETTINGS_H
#define STC_OPS_UPDATE_SETTINGS_H

#include <stagecoach/ext/op.h>

// The host writes a table of these before each update, with an entry for each parameter id.
// Entry 0 is for stc_op_grad_norm.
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
    double number;         // t
} stc_update_settings;

// The attributes of the ops that work on one parameter: where it lies in their operands.
typedef struct stc_segment {
    int parameter;
    int64_t first;
    int64_t count;
} stc_segment;

// The inputs of an optimizer. The ops of the gradient norm also have the settings first.
enum {
    STC_UPDATE_SETTINGS,
    STC_UPDATE_GRAD_NORM,
    STC_UPDATE_WEIGHT,
    STC_UPDATE_GRADIENT,
    STC_UPDATE_STATE
};

// The settings of a call's parameter, in the memory of its device.
static inline const stc_update_settings *stc_settings_of(const stc_call *call) {
    const stc_update_settings *table =
        (const stc_update_settings *)call->inputs[STC_UPDATE_SETTINGS].data;
    return &table[((const stc_segment *)call->attributes)->parameter];
}

#endif
