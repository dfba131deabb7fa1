// The ops that compute a formula of formulas.h on operands that broadcast.
#ifndef STC_OPS_ELEMENTWISE_ELEMENTWISE_H
#define STC_OPS_ELEMENTWISE_ELEMENTWISE_H

#include <stagecoach/ext/op.h>

#include "ops/elementwise/formulas.h"
#include "ops/elementwise/strides.h"

// The attributes of these two are an stc_formula.
extern const stc_op stc_op_elementwise; // (a, [b], [c or dy]) → y, da or db, at the common shape
extern const stc_op stc_op_comparison;  // (a, b) → y, as u8

extern const stc_op stc_op_broadcast; // (x) → y; attributes: a type with y's shape

// Of a call of one of those, or of a cast.
stc_formula stc_formula_of(const stc_op *op, const stc_call *call);
stc_strides stc_call_strides(const stc_call *call);

// Whether f32 holds each operand and the result exactly: none is f64, i32 or i64, and it is no
// arithmetic on u8.
bool stc_computes_in_f32(const stc_call *call);

unsigned stc_formula_traits(stc_formula_name name);

// The gradient of broadcasting: x summed down to `type`, with one rounding.
stc_value stc_sum_to(stc_graph *graph, stc_value x, stc_type type);

#endif
