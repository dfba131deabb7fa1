// Cross-entropy for each row, with label smoothing s. A class has the weight
//
//     w = (1 - s) * target + s / V
//
// where an integer target stands for a row of zeros with one 1. The loss is the sum of -w * log p.
#ifndef STC_OPS_LOSS_CROSS_ENTROPY_EACH_H
#define STC_OPS_LOSS_CROSS_ENTROPY_EACH_H

#include <stagecoach/ext/op.h>

// The statistics are (rows, 3): the largest logit, the logarithm of the sum of e^(logit - largest),
// and the sum of the weights. An ignored row has zeros.
enum { STC_ROW_STATISTICS = 3 };

// The attributes of both are the smoothing, as a double. Real targets have the logits' dtype, or
// are f32 for 16-bit logits.
extern const stc_op stc_op_cross_entropy_each; // (logits, targets) → losses, statistics

// (logits, targets, statistics, dlosses) → dlogits
extern const stc_op stc_op_cross_entropy_each_gradient;

// Fails if a call in host memory has an integer target that is no class, and is not STC_IGNORE.
STC_MUST_USE stc_status stc_check_class_targets(const stc_call *call);

#endif
