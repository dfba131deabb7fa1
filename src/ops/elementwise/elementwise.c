#include "ops/elementwise/elementwise.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "base/status.h"
#include "ops/elementwise/scalar.h"

#include <inttypes.h>

unsigned stc_formula_traits(stc_formula_name name) {
#define TRAITS(name, traits, ...) traits,
    static const unsigned char all[] = {STC_FORMULAS(TRAITS)};
    return all[name];
}

stc_formula stc_formula_of(const stc_op *op, const stc_call *call) {
    return op == &stc_op_elementwise || op == &stc_op_comparison
               ? *(const stc_formula *)call->attributes
               : (stc_formula){.name = STC_FORMULA_COPY};
}

stc_strides stc_call_strides(const stc_call *call) {
    stc_type operands[STC_FORMULA_OPERANDS];
    for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
        operands[i] = stc_call_has(call, i) ? call->inputs[i].type : STC_SCALAR(STC_F32);
    return stc_strides_of(call->outputs[0].type, operands);
}

// The last input is never a condition.
bool stc_computes_in_f32(const stc_call *call) {
    stc_dtype from = call->inputs[call->input_count - 1].type.dtype;
    stc_dtype to = call->outputs[0].type.dtype;
    return stc_dtype_widened(from) == STC_F32 ? to != STC_F64
                                              : from == STC_U8 && stc_dtype_widened(to) == STC_F32;
}

// ---- Shapes ----

static stc_status broadcast_with(stc_type *result, stc_type operand) {
    stc_type both = {result->dtype, (int)stc_max(result->axes, operand.axes), {0}};
    for (int back = 0; back < both.axes; back++) {
        int64_t a = stc_size_from_end(result, back), b = stc_size_from_end(&operand, back);
        STC_REQUIRE(a == b || a == 1 || b == 1,
                    "the shapes do not broadcast: along axis %d the sizes are %" PRId64
                    " and %" PRId64 ", and neither is 1",
                    -1 - back, a, b);
        both.shape[both.axes - 1 - back] = a == 1 ? b : a;
    }
    *result = both;
    return STC_OK;
}

static stc_status infer(stc_call *call) {
    stc_formula_name name = ((const stc_formula *)call->attributes)->name;
    int first = name == STC_FORMULA_WHERE; // of the operands that share the result's dtype
    STC_REQUIRE(!first || call->inputs[0].type.dtype == STC_U8,
                "the condition must be u8, as a comparison gives it");
    stc_type *result = &call->outputs[0].type;
    result->dtype = call->inputs[first].type.dtype;
    for (int i = 1; i < call->input_count; i++) {
        bool optional = ((const stc_formula *)call->attributes)->part == STC_PART_DA;
        STC_REQUIRE(stc_call_has(call, i) || optional, "input %d is absent", i);
        if (!stc_call_has(call, i))
            continue;
        STC_REQUIRE(call->inputs[i].type.dtype == result->dtype,
                    "the operands must have one dtype; convert one with stc_cast");
        STC_TRY(broadcast_with(result, call->inputs[i].type));
    }
    STC_REQUIRE(stc_dtype_is_real(result->dtype) || stc_formula_traits(name) & STC_ON_INTEGERS,
                "input 0 must be real");
    return STC_OK;
}

static stc_status infer_comparison(stc_call *call) {
    STC_TRY(infer(call));
    call->outputs[0].type.dtype = STC_U8;
    return STC_OK;
}

static stc_status infer_broadcast(stc_call *call) {
    stc_type type = *(const stc_type *)call->attributes;
    type.dtype = call->inputs[0].type.dtype;
    STC_REQUIRE(stc_type_is_valid(type), "there is no type %s", stc_type_describe(type).text);
    STC_TRY(broadcast_with(&call->outputs[0].type, type));
    STC_REQUIRE(stc_type_equal(call->outputs[0].type, type), "it would have to shrink to %s",
                stc_type_describe(type).text);
    return STC_OK;
}

// ---- Gradients ----

// Of an input, at the result's shape.
static stc_value gradient_of(stc_graph *graph, const stc_backward *backward, int input) {
    stc_formula formula = *(const stc_formula *)backward->attributes;
    stc_value dy = backward->output_gradients[0], a = backward->inputs[0], b = backward->inputs[1];
    switch (formula.name) {
    case STC_FORMULA_ADD:
    case STC_FORMULA_SUBTRACT:
        return dy;
    case STC_FORMULA_NEGATE:
        return stc_negate(graph, dy);
    case STC_FORMULA_MULTIPLY:
        return stc_multiply(graph, dy, input ? a : b);
    case STC_FORMULA_WHERE: {
        stc_value zero = stc_scalar_like(graph, dy, 0);
        return input == 1 ? stc_where(graph, a, dy, zero) : stc_where(graph, a, zero, dy);
    }
    default:
        if (formula.name == STC_FORMULA_DIVIDE && input == 0)
            return stc_divide(graph, dy, b);
        formula.part = input ? STC_PART_DB : STC_PART_DA;
        return STC_APPLY(graph, &stc_op_elementwise, &formula, a, b, dy);
    }
}

// The first input's comes last, since it is the one that most likely can take the memory of dy.
static void differentiate(stc_graph *graph, stc_backward *backward) {
    bool subtracts = ((const stc_formula *)backward->attributes)->name == STC_FORMULA_SUBTRACT;
    for (int i = backward->input_count - 1; i >= 0; i--) {
        if (!backward->wanted[i])
            continue;
        stc_value sum = stc_sum_to(graph, gradient_of(graph, backward, i),
                                   stc_value_type(graph, backward->inputs[i]));
        backward->input_gradients[i] = subtracts && i == 1 ? stc_negate(graph, sum) : sum;
    }
}

static void differentiate_broadcast(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = stc_sum_to(graph, backward->output_gradients[0],
                                              stc_value_type(graph, backward->inputs[0]));
}

// ---- The reference kernel ----

typedef double real;

static real evaluate(stc_formula formula, real a, real b, real c) {
    const real dy = c, p = formula.p, q = formula.q;
    real y = 0;
#define STC_COMPUTE(expression) y = (expression)
    STC_SWITCH_ON_FORMULA(formula) // NOLINT(bugprone-branch-clone)
    return y;
}

static stc_status compute(stc_formula formula, const stc_call *call) {
    stc_strides s = stc_call_strides(call);
    for (int64_t first = 0; first < s.elements; first += s.shape[0]) {
        int64_t starts[STC_FORMULA_OPERANDS];
        stc_run_starts(&s, first / s.shape[0], starts);
        for (int64_t at = 0; at < s.shape[0]; at++) {
            real x[STC_FORMULA_OPERANDS] = {0};
            for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
                if (stc_call_has(call, i))
                    x[i] = stc_tensor_get(&call->inputs[i], starts[i] + at * s.of[i][0]);
            stc_tensor_set(&call->outputs[0], first + at, evaluate(formula, x[0], x[1], x[2]));
        }
    }
    return STC_OK;
}

static stc_status compute_formula(const stc_call *call) {
    return compute(*(const stc_formula *)call->attributes, call);
}

static stc_status broadcast(const stc_call *call) {
    return compute(stc_formula_of(&stc_op_broadcast, call), call);
}

// An input with as many bytes as the result has as many elements too, so none of them repeats.
const stc_op stc_op_elementwise = {
    .name = "elementwise",
    .attributes_size = sizeof(stc_formula),
    .compared_size = sizeof(stc_formula),
    .infer = infer,
    .gradient = differentiate,
    .kernel = compute_formula,
    .optional = 1U << 1,
    .overwrites = 1U << 0 | 1U << 1 | 1U << 2,
};

// Here that does not hold, so it overwrites nothing.
const stc_op stc_op_comparison = {
    .name = "comparison",
    .attributes_size = sizeof(stc_formula),
    .compared_size = sizeof(stc_formula),
    .infer = infer_comparison,
    .kernel = compute_formula,
};

const stc_op stc_op_broadcast = {
    .name = "broadcast_to",
    .attributes_size = sizeof(stc_type),
    .infer = infer_broadcast,
    .gradient = differentiate_broadcast,
    .kernel = broadcast,
};
