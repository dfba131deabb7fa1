// The elementwise ops on shapes that are drawn from a seed, and at their edges.
#include "support/rig.h"

#include <math.h>

#define UNARY(op, expression) OP(op, 1, stc_##op(g, a), expression)
#define BINARY(op, expression) OP(op, 2, stc_##op(g, a, b), expression)
#define COMPARISON(op, expression) OP(op, 2, weigh(g, stc_##op(g, a, b), a, b), (expression)*a *b)

// OP(name, operands, how it is recorded, the same in plain C). Operands lie from 0.25 to 2 away
// from 0.
#define OPS                                                                                        \
    UNARY(negate, -a)                                                                              \
    UNARY(abs, fabs(a))                                                                            \
    UNARY(sign, copysign(1, a))                                                                    \
    UNARY(exp, exp(a))                                                                             \
    UNARY(log_sigmoid, log(1 / (1 + exp(-a))))                                                     \
    OP(log, 1, stc_log(g, stc_abs(g, a)), log(fabs(a)))                                            \
    OP(sqrt, 1, stc_sqrt(g, stc_abs(g, a)), sqrt(fabs(a)))                                         \
    OP(square, 1, stc_power(g, a, 2), pow(a, 2))                                                   \
    OP(odd_power, 1, stc_power(g, a, -3), pow(a, -3))                                              \
    OP(power, 1, stc_power(g, stc_abs(g, a), 1.7), pow(fabs(a), 1.7))                              \
    OP(clamp, 1, stc_clamp(g, a, -0.5, 1), fmin(fmax(a, -0.5), 1))                                 \
    BINARY(add, a + b)                                                                             \
    BINARY(subtract, a - b)                                                                        \
    BINARY(multiply, (a) * (b))                                                                    \
    BINARY(divide, a / b)                                                                          \
    BINARY(maximum, fmax(a, b))                                                                    \
    BINARY(minimum, fmin(a, b))                                                                    \
    COMPARISON(less, a < b)                                                                        \
    COMPARISON(less_equal, a <= b)                                                                 \
    COMPARISON(greater, a > b)                                                                     \
    COMPARISON(greater_equal, a >= b)                                                              \
    COMPARISON(equal, a == b)                                                                      \
    COMPARISON(not_equal, a != b)                                                                  \
    OP(broadcast_to, 2, stretch(g, a, b), a)                                                       \
    OP(where, 3, stc_where(g, stc_less(g, c, stc_scalar_like(g, c, 0)), a, b), c < 0 ? a : b)

static stc_value weigh(stc_graph *g, stc_value truth, stc_value a, stc_value b) {
    return stc_multiply(g, stc_multiply(g, stc_cast(g, truth, stc_value_type(g, a).dtype), a), b);
}

static stc_value stretch(stc_graph *g, stc_value a, stc_value b) {
    return stc_broadcast_to(g, a, stc_value_type(g, stc_add(g, a, b)));
}

#define OP(name, operands, recorded, expression)                                                   \
    static stc_value record_##name(stc_graph *g, stc_value a, stc_value b, stc_value c) {          \
        (void)b, (void)c;                                                                          \
        return (recorded);                                                                         \
    }                                                                                              \
    static double plain_##name(double a, double b, double c) {                                     \
        (void)b, (void)c;                                                                          \
        return (expression);                                                                       \
    }
OPS
#undef OP

    typedef struct op {
    const char *name;
    int operands;
    stc_value (*record)(stc_graph *g, stc_value a, stc_value b, stc_value c);
    double (*plain)(double a, double b, double c);
} op;

#define OP(name, operands, ...) {#name, operands, record_##name, plain_##name},
static const op ops[] = {OPS};

// ---- On random shapes ----

static int draw(uint64_t seed, uint32_t *turn, int count) {
    return (int)(stc_random_bits(stc_random_derive(5, seed), (*turn)++) % (uint32_t)count);
}

// Each operand lacks some of the leading axes, and has 1 for some others. `last` is the most
// entries along the last axis.
static stc_value record_drawn(rig *r, const op *o, uint64_t seed, int last) {
    uint32_t turn = 0;
    stc_type whole = {r->dtype, draw(seed, &turn, STC_MAX_AXES + 1), {0}};
    for (int axis = 0; axis < whole.axes; axis++)
        whole.shape[axis] = (seed % 16 != 15) + draw(seed, &turn, axis + 1 < whole.axes ? 3 : last);
    stc_value x[3] = {STC_ABSENT, STC_ABSENT, STC_ABSENT};
    for (int k = 0; k < o->operands; k++) {
        int missing = draw(seed, &turn, 3) ? 0 : draw(seed, &turn, whole.axes + 1);
        stc_type type = {r->dtype, whole.axes - missing, {0}};
        for (int axis = 0; axis < type.axes; axis++)
            type.shape[axis] = draw(seed, &turn, 3) ? whole.shape[missing + axis] : 1;
        stc_tensor data = lasting_tensor(type);
        for (int64_t i = 0; i < stc_type_elements(type); i++) // no two operands are near a tie
            stc_tensor_set(&data, i,
                           (draw(seed, &turn, 2) ? 1 : -1) *
                               (0.25 + (4 * draw(seed, &turn, 28) + k + 1) / 64.0));
        x[k] = rig_input(r, k ? STC_INPUT_PARAMETER : STC_INPUT_VARIABLE, data);
    }
    return o->record(r->graph, x[0], x[1], x[2]);
}

static int64_t source_of(stc_type from, stc_type to, int64_t i) {
    int64_t at = 0, stride = 1;
    for (int back = 1; back <= from.axes; i /= to.shape[to.axes - back++]) {
        at += i % to.shape[to.axes - back] % from.shape[from.axes - back] * stride;
        stride *= from.shape[from.axes - back];
    }
    return at;
}

// What plain C gives, with gradients from central differences.
static outcome *plain_outcome(const rig *r, const op *o, const outcome *like) {
    const double step = 1e-6;
    stc_type type = like->output.type;
    outcome *plain = lasting(sizeof *plain);
    plain->output = lasting_tensor(type);
    for (int k = 0; k < o->operands; k++)
        plain->gradients[k] = lasting_tensor(r->data[k].type);
    for (int64_t i = 0; i < stc_type_elements(type); i++) {
        double x[3] = {0}, dy = stc_tensor_get(&r->data[r->count - 1], i);
        for (int k = 0; k < o->operands; k++)
            x[k] = stc_tensor_get(&r->data[k], source_of(r->data[k].type, type, i));
        stc_tensor_set(&plain->output, i, o->plain(x[0], x[1], x[2]));
        for (int k = 0; k < o->operands; k++) {
            double d[3] = {0};
            d[k] = step;
            double rise = o->plain(x[0] + d[0], x[1] + d[1], x[2] + d[2]) -
                          o->plain(x[0] - d[0], x[1] - d[1], x[2] - d[2]);
            ((double *)plain->gradients[k].data)[source_of(r->data[k].type, type, i)] +=
                dy * rise / (2 * step);
        }
    }
    return plain;
}

Test(elementwise, values_and_gradients_are_those_of_plain_c_and_finite_differences) {
    for (const op *o = ops; o < ops + STC_COUNT(ops); o++) {
        for (uint64_t seed = 0; seed < (o->operands > 1 ? 64U : 8U); seed++) {
            rig *r = rig_create(STC_F64, 1);
            stc_value y = record_drawn(r, o, seed, 4);
            rig_differentiate(r, y);
            outcome *actual = rig_run(r, y, (stc_runner_options){.eager = seed % 2});
            outcome *plain = plain_outcome(r, o, actual);
            expect_close(&actual->output, &plain->output, 1e-15, o->name);
            for (int k = 0; k < o->operands; k++) {
                if (!actual->gradients[k].data)
                    actual->gradients[k] = lasting_tensor(r->data[k].type);
                expect_close(&actual->gradients[k], &plain->gradients[k], 1e-8, o->name);
            }
            rig_destroy(r);
        }
    }
}

Test(elementwise, vector_kernels_agree_with_the_reference_and_threads_change_no_bit) {
    const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    for (const op *o = ops; o < ops + STC_COUNT(ops); o++) {
        for (uint64_t seed = 0; seed < (o->operands > 1 ? 18U : 6U); seed++) {
            rig *r = rig_create(dtypes[seed % 3], 1);
            stc_value y = record_drawn(r, o, seed + 100 * (uint64_t)(o - ops), 70);
            rig_differentiate(r, y);
            expect_same_outcome(rig_run(r, y, (stc_runner_options){0}),
                                rig_run(r, y, (stc_runner_options){.eager = true}),
                                rounding_of(r->dtype), o->name);
            rig_destroy(r);
        }
    }
    for (int i = 0; i < STC_COUNT(dtypes); i++) { // large enough to be shared
        rig *r = rig_create(dtypes[i], 1);
        stc_graph *g = r->graph;
        stc_value y = stc_multiply(g, VARIABLE(r, 5, 1, 331), PARAMETER(r, 67, 1));
        y = stc_maximum(g, stc_log_sigmoid(g, y), PARAMETER(r, 5, 67, 1));
        y = stc_where(g, stc_less(g, y, CONSTANT(r, 331)), stc_exp(g, y), PARAMETER(r, 1));
        rig_differentiate(r, y);
        const outcome *one = rig_run(r, y, (stc_runner_options){.threads = 1});
        for (int threads = 2; threads <= 5; threads += 3)
            expect_same_outcome(rig_run(r, y, (stc_runner_options){.threads = threads}), one, 0,
                                "threads");
        rig_destroy(r);
    }
}

// ---- At the edges ----

static stc_value given(rig *r, stc_dtype dtype, int count, const double *numbers) {
    stc_tensor data = lasting_tensor(STC_TYPE(dtype, count));
    for (int i = 0; i < count; i++)
        stc_tensor_set(&data, i, numbers[i]);
    return rig_input(r, STC_INPUT_VARIABLE, data);
}

static void expect_number(const stc_tensor *tensor, int64_t i, double expected, int line) {
    double actual = stc_tensor_get(tensor, i);
    if (!(actual == expected || (isnan(actual) && isnan(expected)) ||
          (isfinite(expected) && fabs(actual - expected) <= 1e-6 * fabs(expected))))
        cr_assert_fail("line %d gives %.9g, not %.9g", line, actual, expected);
}

// The value of an expression of a in f32, and its derivative, from both kinds of kernel.
#define EDGE(expression, at, value, slope)                                                         \
    for (int eager = 0; eager < 2; eager++) {                                                      \
        rig *r = rig_create(STC_F32, 1);                                                           \
        stc_graph *g = r->graph;                                                                   \
        stc_value a = given(r, STC_F32, 1, (double[]){at}), y = (expression);                      \
        expect_edge(r, y, eager, value, slope, __LINE__);                                          \
    }
#define NUMBER(number) stc_scalar_like(g, a, number)

static void expect_edge(rig *r, stc_value y, bool eager, double value, double slope, int line) {
    stc_differentiate(r->graph, &(stc_root){.value = y}, 1);
    const outcome *run = rig_run(r, y, (stc_runner_options){.eager = eager});
    expect_number(&run->output, 0, value, line);
    expect_number(&run->gradients[0], 0, slope, line);
    rig_destroy(r);
}

Test(elementwise, edges_are_as_in_pytorch) {
    EDGE(stc_exp(g, a), -80, exp(-80), exp(-80))
    EDGE(stc_exp(g, a), 89, INFINITY, INFINITY)
    EDGE(stc_exp(g, a), -INFINITY, 0, 0)
    EDGE(stc_log(g, a), 0, -INFINITY, INFINITY)
    EDGE(stc_log(g, a), -1, NAN, -1)
    EDGE(stc_sqrt(g, a), 0, 0, INFINITY)
    EDGE(stc_abs(g, a), 0, 0, 0)
    EDGE(stc_sign(g, a), NAN, 0, 0)
    EDGE(stc_power(g, a, 0), 0, 1, 0)
    EDGE(stc_power(g, a, 0), NAN, 1, 0)
    EDGE(stc_power(g, a, 1), 0, 0, 1)
    EDGE(stc_power(g, a, 0.3), 0, 0, INFINITY)
    EDGE(stc_power(g, a, 1.5), -1, NAN, NAN)
    EDGE(stc_power(g, a, 5), -2, -32, 80)
    EDGE(stc_log_sigmoid(g, a), -1e30, -1e30, 1)
    EDGE(stc_log_sigmoid(g, a), 80, -exp(-80), exp(-80))
    EDGE(stc_log_sigmoid(g, a), INFINITY, 0, 0)
    EDGE(stc_clamp(g, a, 1, 2), 1, 1, 0)
    EDGE(stc_clamp(g, a, 0, 0.1), 0.1, 0.1, 0)
    EDGE(stc_clamp(g, a, 2, 1), 0, 1, 0)
    EDGE(stc_clamp(g, a, 1, 2), NAN, NAN, 0)
    EDGE(stc_maximum(g, a, NUMBER(3)), 3, 3, 0.5)
    EDGE(stc_minimum(g, NUMBER(3), a), 3, 3, 0.5)
    EDGE(stc_maximum(g, a, NUMBER(NAN)), 3, NAN, 1)
    EDGE(stc_minimum(g, a, NUMBER(3)), NAN, NAN, 1)
    EDGE(stc_divide(g, NUMBER(1), a), 0, INFINITY, -INFINITY)
    EDGE(stc_where(g, stc_equal(g, a, a), a, NUMBER(7)), NAN, 7, 0)
}

static void expect_numbers(rig *r, stc_value y, stc_dtype dtype, const double *expected, int count,
                           int line) {
    cr_assert_eq(stc_value_type(r->graph, y).dtype, dtype, "line %d", line);
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){0});
    stc_tensor result;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_read(runner, y, &result));
    cr_assert_eq(stc_type_elements(result.type), count, "line %d", line);
    for (int i = 0; i < count; i++)
        if (stc_tensor_get(&result, i) != expected[i])
            cr_assert_fail("line %d gives %g, not %g", line, stc_tensor_get(&result, i),
                           expected[i]);
    stc_runner_destroy(runner);
}

#define GIVES(y, dtype, ...)                                                                       \
    expect_numbers(r, y, dtype, (double[]){__VA_ARGS__}, STC_COUNT(((double[]){__VA_ARGS__})),     \
                   __LINE__)

Test(elementwise, integers_compare_select_and_convert_exactly) {
    const double large = (1 << 24) + 1; // which f32 does not hold
    for (stc_dtype dtype = STC_I32; dtype <= STC_I64; dtype++) {
        rig *r = rig_create(STC_F32, 1);
        stc_graph *g = r->graph;
        stc_value a = given(r, dtype, 3, (double[]){STC_IGNORE, large - 1, large});
        stc_value scored = stc_not_equal(g, a, NUMBER(STC_IGNORE));
        GIVES(stc_less(g, a, NUMBER(large)), STC_U8, 1, 1, 0);
        GIVES(stc_less_equal(g, a, NUMBER(large - 1)), STC_U8, 1, 1, 0);
        GIVES(stc_greater(g, a, NUMBER(large - 1)), STC_U8, 0, 0, 1);
        GIVES(stc_greater_equal(g, a, NUMBER(large - 1)), STC_U8, 0, 1, 1);
        GIVES(stc_minimum(g, scored, stc_equal(g, a, NUMBER(large))), STC_U8, 0, 0, 1);
        GIVES(stc_where(g, scored, a, NUMBER(0)), dtype, 0, large - 1, large);
        GIVES(stc_clamp(g, a, 0, INFINITY), dtype, 0, large - 1, large);
        GIVES(stc_abs(g, stc_subtract(g, NUMBER(1), a)), dtype, 101, large - 2, large - 1);
        GIVES(stc_cast(g, scored, STC_BF16), STC_BF16, 0, 1, 1);
        GIVES(stc_cast(g, scored, dtype), dtype, 0, 1, 1);
        GIVES(stc_cast(g, a, STC_F64), STC_F64, STC_IGNORE, large - 1, large);
        GIVES(stc_cast(g, a, STC_U8), STC_U8, 156, 0, 1);
        GIVES(stc_sum(g, stc_broadcast_to(g, scored, STC_TYPE(STC_U8, 200, 3))), STC_I32, 400);
        rig_destroy(r);
    }
}

// ---- Memory and rounding ----

Test(elementwise, an_empty_input_needs_no_memory_to_be_read_as_a_result) {
    rig *r = rig_create(STC_F32, 1);
    stc_type type = STC_TYPE(STC_F32, 0, 3);
    stc_value x = rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){type, NULL});
    expect_numbers(r, stc_broadcast_to(r->graph, x, type), STC_F32, NULL, 0, __LINE__);
    rig_destroy(r);
}

Test(elementwise, a_chain_runs_in_place) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = CONSTANT(r, 32, 32), column = CONSTANT(r, 32, 1);
    for (int i = 0; i < 20; i++)
        x = stc_subtract(r->graph, column, stc_log_sigmoid(r->graph, x));
    rig_differentiate(r, x);
    cr_assert_lt(rig_run(r, x, (stc_runner_options){0})->bytes, 3 * 4096L);
    rig_destroy(r);
}

// Here the u8 result has as many bytes as the f32 operand that repeats.
Test(elementwise, a_comparison_never_overwrites_an_operand) {
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    stc_value truth = stc_less(g, stc_negate(g, CONSTANT(r, 1000)), CONSTANT(r, 4, 1));
    stc_value y = stc_cast(g, truth, STC_F32);
    rig_differentiate(r, y);
    expect_same_outcome(rig_run(r, y, (stc_runner_options){0}),
                        rig_run(r, y, (stc_runner_options){.eager = true}), 0, "less");
    rig_destroy(r);
}

// In bf16 each row's 257 would become 256, and the three rows' 771 then 768 and not 772.
Test(elementwise, a_gradient_that_takes_several_sums_is_rounded_once) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value y = stc_broadcast_to(r->graph, VARIABLE(r, 2, 1), STC_TYPE(STC_BF16, 3, 2, 257));
    stc_differentiate(r->graph, &(stc_root){.value = y}, 1);
    cr_assert_eq(stc_tensor_get(&rig_run(r, y, (stc_runner_options){0})->gradients[0], 1), 772);
    rig_destroy(r);
}
