// The ops that work element by element. <stagecoach/ops.h> includes this header, and what it says
// of dtypes and errors holds here too.
//
// Operands broadcast as in NumPy: their shapes are aligned at the last axis, and an axis that is
// missing or has size 1 repeats. Its gradient is summed in a fixed order. Dtypes are never
// promoted, so the operands of an op share one. Integers are exact up to 2^53.
//
// At NaN, infinities and kinks, values and gradients are PyTorch's.
#ifndef STAGECOACH_ELEMENTWISE_H
#define STAGECOACH_ELEMENTWISE_H

#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

// x in another dtype, or x itself if it has that one. Anything becomes the nearest real, and its
// gradient is cast back. Only an integer becomes an integer, which wraps around if it does not fit.
// A value from stc_batch_input is cast from the batch's own numbers.
stc_value stc_cast(stc_graph *graph, stc_value x, stc_dtype dtype);

// A scalar in the dtype of x, as the other operand of an op: stc_less(g, x, stc_scalar_like(g, x,
// 0)). An integer dtype must hold the number exactly.
stc_value stc_scalar_like(stc_graph *graph, stc_value x, double number);

// A copy of x that repeats to fill `type`, which has the dtype of x.
stc_value stc_broadcast_to(stc_graph *graph, stc_value x, stc_type type);

// ---- On reals and integers, as is stc_add ----

stc_value stc_subtract(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_multiply(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_negate(stc_graph *graph, stc_value x);

// The gradient of stc_abs is 0 at 0. stc_sign gives -1, 0 or 1, and 0 for NaN.
stc_value stc_abs(stc_graph *graph, stc_value x);
stc_value stc_sign(stc_graph *graph, stc_value x);

// NaN if either is. Equal operands each get half of the gradient.
stc_value stc_maximum(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_minimum(stc_graph *graph, stc_value a, stc_value b);

// The smaller of `high` and the larger of x and `low`. A bound may be infinite, and is never
// rounded to 16 bits. The gradient passes between the bounds, and is 0 at them.
stc_value stc_clamp(stc_graph *graph, stc_value x, double low, double high);

// Each gives u8: 1 where it holds, and 0 elsewhere. Of NaN, only stc_not_equal holds. For results
// of theirs, stc_minimum is "and" and stc_maximum is "or".
stc_value stc_less(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_less_equal(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_greater(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_greater_equal(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_equal(stc_graph *graph, stc_value a, stc_value b);
stc_value stc_not_equal(stc_graph *graph, stc_value a, stc_value b);

// a where the u8 condition is not 0, and b elsewhere. What is not chosen may be NaN, and gets a
// gradient of 0.
stc_value stc_where(stc_graph *graph, stc_value condition, stc_value a, stc_value b);

// ---- On reals ----

stc_value stc_divide(stc_graph *graph, stc_value a, stc_value b);

// The factor and the exponent are never rounded to 16 bits. The exponent must be finite, and with 0
// the result is 1 and the gradient 0 whatever x is.
stc_value stc_scale(stc_graph *graph, stc_value x, double factor);
stc_value stc_power(stc_graph *graph, stc_value x, double exponent);

stc_value stc_exp(stc_graph *graph, stc_value x);
stc_value stc_log(stc_graph *graph, stc_value x);
stc_value stc_sqrt(stc_graph *graph, stc_value x);

// log(sigmoid(x)), which keeps its precision however large x is.
stc_value stc_log_sigmoid(stc_graph *graph, stc_value x);

// Activations. stc_gelu is the exact form; GPT-2 uses the tanh form.
stc_value stc_relu(stc_graph *graph, stc_value x);
stc_value stc_gelu(stc_graph *graph, stc_value x);
stc_value stc_gelu_tanh(stc_graph *graph, stc_value x);
stc_value stc_silu(stc_graph *graph, stc_value x);
stc_value stc_sigmoid(stc_graph *graph, stc_value x);
stc_value stc_tanh(stc_graph *graph, stc_value x);

// silu(gate) * up, for two values of one type. It saves only those two for its gradient.
stc_value stc_swiglu(stc_graph *graph, stc_value gate, stc_value up);

STC_END_DECLARATIONS

#endif
