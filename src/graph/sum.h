// The ops that differentiation itself records: gradients start from a fill, meet in sums, and are
// cast where a sum is wider than its terms.
#ifndef STC_GRAPH_SUM_H
#define STC_GRAPH_SUM_H

#include <stagecoach/ext/op.h>

extern const stc_op stc_op_fill;     // () → y; its attributes are an stc_fill_attributes
extern const stc_op stc_op_cast;     // (x) → y; attributes: y's dtype
extern const stc_op stc_op_add;      // (a, b) → a + b
extern const stc_op stc_op_sum_rows; // (x) → the sum over its leading axes; attributes: y's type
extern const stc_op stc_op_accumulate; // (total, x): total += x

typedef struct stc_fill_attributes {
    double number;
    stc_type type;
} stc_fill_attributes;

// Whether b has the dtype of a and the shape of its last axes, so that it repeats over the others.
bool stc_repeats_over(stc_type b, stc_type a);

// The shape rule of ops whose second input does so.
STC_MUST_USE stc_status stc_infer_repeated(stc_call *call);

// The gradient of that repetition: x summed down to `type`, which is that of its last axes.
stc_value stc_sum_rows(stc_graph *graph, stc_value x, stc_type type);

// Adds x to `total`, an input of the graph with the same type, or in f32 for a 16-bit x.
void stc_accumulate(stc_graph *graph, stc_value total, stc_value x);

#endif
