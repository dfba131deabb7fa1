// Ops along one axis. An axis below 0 counts from the end, so -1 is the last. x is real, and a real
// result has its dtype. <stagecoach/ops.h> includes this header.
#ifndef STAGECOACH_REDUCTION_H
#define STAGECOACH_REDUCTION_H

#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

// An entry of -inf is masked: its probability is 0. Where all are masked, or one is inf or NaN,
// all results along the axis are NaN. Each saves only its result for its gradient.
stc_value stc_softmax(stc_graph *graph, stc_value x, int axis);
stc_value stc_log_softmax(stc_graph *graph, stc_value x, int axis);

// The result lacks the axis, or with `keep_axis` has one entry there. Over an empty axis a sum is 0
// and a mean is NaN.
stc_value stc_sum_over(stc_graph *graph, stc_value x, int axis, bool keep_axis);
stc_value stc_mean_over(stc_graph *graph, stc_value x, int axis, bool keep_axis);

// The largest entry, and its index as i32. NaN is larger than any number. Of equal entries the
// first is chosen, and it gets the whole gradient. An empty axis is refused.
stc_value stc_max_over(stc_graph *graph, stc_value x, int axis, bool keep_axis);
stc_value stc_argmax(stc_graph *graph, stc_value x, int axis, bool keep_axis);

// The k largest entries in that same order, from the largest down. `out_indices` gets their indices
// as i32, and may be NULL.
stc_value stc_top_k(stc_graph *graph, stc_value x, int64_t k, int axis, stc_value *out_indices);

// The cross-entropy of each row of logits (..., V), as (...). It is f32 for 16-bit logits.
//
// Targets are integers (...), of which STC_IGNORE gives a loss of 0, or probabilities (..., V),
// which take a gradient. Those may be f32 for 16-bit logits, and a batch's are read unrounded.
// `smoothing`, from 0 to 1, is the share of each target that is spread evenly over all classes.
stc_value stc_cross_entropy_each(stc_graph *graph, stc_value logits, stc_value targets,
                                 double smoothing);

STC_END_DECLARATIONS

#endif
