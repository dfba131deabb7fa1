// The public functions of the elementwise ops.
#include "ops/elementwise/elementwise.h"

#include "graph/caller.h"
#include "graph/sum.h"
#include "ops/ops.h"

#include <math.h>

// Each defines the function stc_NAME.
#define UNARY(function, formula)                                                                   \
    stc_value stc_##function(stc_graph *graph, stc_value x) {                                      \
        STC_NAME_OP(graph, #function, x);                                                          \
        return STC_APPLY(graph, &stc_op_elementwise, &(stc_formula){.name = (formula)}, x);        \
    }

#define BINARY(function, op, formula)                                                              \
    stc_value stc_##function(stc_graph *graph, stc_value a, stc_value b) {                         \
        STC_NAME_OP(graph, #function, a, b);                                                       \
        return STC_APPLY(graph, &(op), &(stc_formula){.name = (formula)}, a, b);                   \
    }

UNARY(negate, STC_FORMULA_NEGATE)
UNARY(abs, STC_FORMULA_ABS)
UNARY(sign, STC_FORMULA_SIGN)
UNARY(exp, STC_FORMULA_EXP)
UNARY(log, STC_FORMULA_LOG)
UNARY(sqrt, STC_FORMULA_SQRT)
UNARY(log_sigmoid, STC_FORMULA_LOG_SIGMOID)

BINARY(subtract, stc_op_elementwise, STC_FORMULA_SUBTRACT)
BINARY(divide, stc_op_elementwise, STC_FORMULA_DIVIDE)
BINARY(maximum, stc_op_elementwise, STC_FORMULA_MAXIMUM)
BINARY(minimum, stc_op_elementwise, STC_FORMULA_MINIMUM)
BINARY(less, stc_op_comparison, STC_FORMULA_LESS)
BINARY(less_equal, stc_op_comparison, STC_FORMULA_LESS_EQUAL)
BINARY(greater, stc_op_comparison, STC_FORMULA_GREATER)
BINARY(greater_equal, stc_op_comparison, STC_FORMULA_GREATER_EQUAL)
BINARY(equal, stc_op_comparison, STC_FORMULA_EQUAL)
BINARY(not_equal, stc_op_comparison, STC_FORMULA_NOT_EQUAL)

// Where one operand repeats over the leading axes of the other, there is an op with fusions.
static stc_value commute(stc_graph *graph, const stc_op *repeating, stc_formula_name name,
                         stc_value a, stc_value b) {
    stc_type first = stc_value_type(graph, a), second = stc_value_type(graph, b);
    if (a.id && b.id && stc_repeats_over(second, first))
        return STC_APPLY(graph, repeating, NULL, a, b);
    if (a.id && b.id && stc_repeats_over(first, second))
        return STC_APPLY(graph, repeating, NULL, b, a);
    return STC_APPLY(graph, &stc_op_elementwise, &(stc_formula){.name = name}, a, b);
}

stc_value stc_add(stc_graph *graph, stc_value a, stc_value b) {
    STC_NAME_OP(graph, "add", a, b);
    return commute(graph, &stc_op_add, STC_FORMULA_ADD, a, b);
}

stc_value stc_multiply(stc_graph *graph, stc_value a, stc_value b) {
    STC_NAME_OP(graph, "multiply", a, b);
    return commute(graph, &stc_op_multiply, STC_FORMULA_MULTIPLY, a, b);
}

stc_value stc_where(stc_graph *graph, stc_value condition, stc_value a, stc_value b) {
    STC_NAME_OP(graph, "where", condition, a, b);
    return STC_APPLY(graph, &stc_op_elementwise, &(stc_formula){.name = STC_FORMULA_WHERE},
                     condition, a, b);
}

stc_value stc_broadcast_to(stc_graph *graph, stc_value x, stc_type type) {
    STC_NAME_OP(graph, "broadcast_to", x);
    stc_type own = stc_value_type(graph, x);
    if (x.id && type.dtype != own.dtype)
        return stc_graph_fail(graph, "%s has another dtype", stc_type_describe(type).text);
    if (x.id && stc_graph_ok(graph) && stc_type_equal(own, type))
        return x;
    return STC_APPLY(graph, &stc_op_broadcast, &type, x);
}

// ---- With constants ----

// The number as the kernels for x will have it.
static double as_computed(const stc_graph *graph, stc_value x, double number) {
    return stc_dtype_widened(stc_value_type(graph, x).dtype) == STC_F32 ? (float)number : number;
}

// Fails the graph if x has an integer dtype that does not hold the number.
static void check_number(stc_graph *graph, stc_value x, double number) {
    stc_dtype dtype = stc_value_type(graph, x).dtype;
    double end = dtype == STC_U8 ? 256 : dtype == STC_I32 ? 0x1p31 : 0x1p63;
    if (!stc_dtype_is_real(dtype) &&
        !(number >= (dtype == STC_U8 ? 0 : -end) && number < end && number == floor(number)))
        stc_graph_fail(graph, "its dtype does not hold %g", number);
}

stc_value stc_scalar_like(stc_graph *graph, stc_value x, double number) {
    STC_NAME_OP(graph, "scalar_like", x);
    if (!x.id)
        return stc_graph_fail(graph, "input 0 is absent");
    check_number(graph, x, number);
    return stc_fill(graph, STC_SCALAR(stc_value_type(graph, x).dtype), number);
}

stc_value stc_power(stc_graph *graph, stc_value x, double exponent) {
    STC_NAME_OP(graph, "power", x);
    stc_formula formula = {.name = STC_FORMULA_POWER,
                           .p = as_computed(graph, x, exponent),
                           .q = as_computed(graph, x, exponent - 1)};
    if (!isfinite(formula.p))
        return stc_graph_fail(graph, "the exponent is %g; it must be finite", formula.p);
    return STC_APPLY(graph, &stc_op_elementwise, &formula, x);
}

stc_value stc_clamp(stc_graph *graph, stc_value x, double low, double high) {
    STC_NAME_OP(graph, "clamp", x);
    if (isnan(low) || isnan(high))
        return stc_graph_fail(graph, "a bound is NaN; for none, give an infinity");
    if (low != -INFINITY)
        check_number(graph, x, low);
    if (high != INFINITY)
        check_number(graph, x, high);
    stc_formula formula = {.name = STC_FORMULA_CLAMP,
                           .p = as_computed(graph, x, low),
                           .q = as_computed(graph, x, high)};
    return STC_APPLY(graph, &stc_op_elementwise, &formula, x);
}
