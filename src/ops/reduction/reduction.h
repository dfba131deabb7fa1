// The descriptors of the ops along one axis. The attributes of each begin with its axis, which
// belongs to input 0, or for the gradient of a reduction to its output.
#ifndef STC_OPS_REDUCTION_REDUCTION_H
#define STC_OPS_REDUCTION_REDUCTION_H

#include <stagecoach/ext/op.h>

#include "base/lines.h"

// The attributes of the ops that are no gradients, and of the two gradients of softmax.
typedef struct stc_axis_attributes {
    int64_t axis;  // from 0
    int64_t count; // of a reduction: the entries that it leaves along the axis, or STC_DROPS_AXIS
} stc_axis_attributes;

enum { STC_DROPS_AXIS = -1 };

extern const stc_op stc_op_softmax;              // (x) → y
extern const stc_op stc_op_log_softmax;          // (x) → y
extern const stc_op stc_op_softmax_gradient;     // (dy, y) → dx
extern const stc_op stc_op_log_softmax_gradient; // (dy, y) → dx

extern const stc_op stc_op_sum_over;  // (x) → y
extern const stc_op stc_op_mean_over; // (x) → y

// Each is (x) → values, indices. They differ only in name.
extern const stc_op stc_op_top_k;
extern const stc_op stc_op_max_over;
extern const stc_op stc_op_argmax;

// The attributes of the next three.
typedef struct stc_reduced_attributes {
    int64_t axis;
    stc_type x;
} stc_reduced_attributes;

extern const stc_op stc_op_sum_over_gradient;  // (dy) → dx
extern const stc_op stc_op_mean_over_gradient; // (dy) → dx
extern const stc_op stc_op_top_k_gradient;     // (dvalues, indices) → dx

stc_lines stc_lines_of(stc_type type, int axis);

static inline stc_lines stc_input_lines(const stc_call *call) {
    return stc_lines_of(call->inputs[0].type, (int)*(const int64_t *)call->attributes);
}

static inline stc_lines stc_output_lines(const stc_call *call) {
    return stc_lines_of(call->outputs[0].type, (int)*(const int64_t *)call->attributes);
}

// The k of a call of top-k or of its gradient, whose x has these lines.
static inline int64_t stc_chosen_count(const stc_tensor *values, stc_lines lines) {
    return stc_line_count(lines) ? stc_type_elements(values->type) / stc_line_count(lines) : 0;
}

// The shape rules of a reduction, and of its gradient.
STC_MUST_USE stc_status stc_infer_reduction(stc_call *call);
STC_MUST_USE stc_status stc_infer_reduction_gradient(stc_call *call);

// Records one of the first kind, along an axis that may be negative. `out_outputs` may be NULL.
stc_value stc_apply_along(stc_graph *graph, const stc_op *op, stc_value x, int axis, int64_t count,
                          stc_value *out_outputs);

#endif
