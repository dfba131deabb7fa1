// Losses that compare a value with its target element by element.
#ifndef STC_OPS_LOSS_POINTWISE_LOSS_H
#define STC_OPS_LOSS_POINTWISE_LOSS_H

#include <stagecoach/ext/op.h>

// The attributes of all four.
typedef enum stc_measure { STC_SQUARED, STC_ABSOLUTE, STC_LOGISTIC } stc_measure;

// Each is (x, targets) → sum.
extern const stc_op stc_op_squared_error;
extern const stc_op stc_op_absolute_error;
extern const stc_op stc_op_binary_cross_entropy;

extern const stc_op stc_op_loss_gradient; // (x, targets, dsum) → dx

#endif
