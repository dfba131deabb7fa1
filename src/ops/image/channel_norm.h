// The ops of batch norm, over x (..., C). Moments and sums are (C), and f32 over 16-bit values.
#ifndef STC_OPS_IMAGE_CHANNEL_NORM_H
#define STC_OPS_IMAGE_CHANNEL_NORM_H

#include <stagecoach/ext/op.h>

// The attributes of all but the moments.
typedef struct stc_channel_norm_attributes {
    double epsilon;
    bool own_moments; // they are those of x, and so its gradient flows through them too
} stc_channel_norm_attributes;

// The inputs of all four ops are the first few of these, and any that an op does not use is absent.
typedef enum stc_channel_operand {
    STC_CHANNEL_X,
    STC_CHANNEL_MEAN,
    STC_CHANNEL_VARIANCE,
    STC_CHANNEL_GAIN,
    STC_CHANNEL_BIAS,
    STC_CHANNEL_DY,
    STC_CHANNEL_DGAIN, // these two only with x's own moments
    STC_CHANNEL_DBIAS,
} stc_channel_operand;

extern const stc_op stc_op_channel_moments;        // (x) → mean, biased variance
extern const stc_op stc_op_channel_norm;           // (x, mean, variance, gain, [bias]) → y
extern const stc_op stc_op_channel_gain_gradient;  // (x, mean, variance, dy) → dgain, as a sum
extern const stc_op stc_op_channel_input_gradient; // (all but the bias) → dx

#endif
