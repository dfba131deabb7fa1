// The ops along one axis, and cross-entropy for each row.
#include "base/integer.h"
#include "support/rig.h"

#include <math.h>

// ---- On seeded random shapes ----

typedef enum kind {
    SOFTMAX,
    LOG_SOFTMAX,
    SUM,
    MEAN,
    MAX,
    TOP_K,
    CLASSES,
    PROBABILITIES,
    KINDS
} kind;

typedef struct example {
    kind kind;
    int axis;
    bool keep_axis;
    int64_t k;
    double smoothing;
    stc_tensor inputs[2];
    int input_count;
    char name[200];
} example;

static int draw(uint64_t key, uint32_t turn, int64_t count) {
    return (int)(stc_random_bits(key, turn) % (uint32_t)count);
}

// It has up to four axes, and at most about so many elements.
static example draw_example(uint64_t seed, stc_dtype dtype, int64_t most) {
    uint64_t key = stc_random_derive(5, seed);
    example e = {.kind = seed % KINDS, .keep_axis = draw(key, 0, 2), .input_count = 1};
    stc_type type = {.dtype = dtype, .axes = 1 + draw(key, 1, 4)};
    for (int i = 0, first = draw(key, 2, type.axes); i < type.axes; i++) {
        int64_t size = 1 + draw(key, 10 + (uint32_t)i, stc_min(most, i ? 40 : 150));
        type.shape[(first + i) % type.axes] = size;
        most = stc_max(most / size, 1);
    }
    e.axis = draw(key, 3, 2L * type.axes) - type.axes;
    e.k = 1 + draw(key, 4, type.shape[(e.axis + type.axes) % type.axes]);
    e.smoothing = draw(key, 5, 3) * 0.5 * draw(key, 6, 3) * 0.5;
    e.inputs[0] = random_tensor(type, key);
    snprintf(e.name, sizeof e.name, "example %d, of %s", (int)seed, stc_type_describe(type).text);
    int64_t classes = stc_type_columns(type);
    if (e.kind == PROBABILITIES) {
        type.dtype = e.keep_axis ? dtype : stc_dtype_widened(dtype);
        e.inputs[e.input_count++] = random_indices(type, 100, seed);
        for (int64_t i = 0; i < stc_type_elements(type); i++)
            stc_tensor_set(&e.inputs[1], i, stc_tensor_get(&e.inputs[1], i) / 64 / (double)classes);
    } else if (e.kind == CLASSES) {
        type.dtype = e.keep_axis ? STC_I32 : STC_I64;
        type.axes--;
        e.inputs[e.input_count++] = random_indices(type, classes, seed);
        for (int64_t i = 1; i < stc_type_elements(type); i += 3)
            stc_tensor_set(&e.inputs[1], i, STC_IGNORE);
    }
    return e;
}

static stc_value record(stc_graph *g, const stc_value *inputs, void *context) {
    const example *e = context;
    switch (e->kind) {
    case SOFTMAX:
        return stc_softmax(g, inputs[0], e->axis);
    case LOG_SOFTMAX:
        return stc_log_softmax(g, inputs[0], e->axis);
    case SUM:
        return stc_sum_over(g, inputs[0], e->axis, e->keep_axis);
    case MEAN:
        return stc_mean_over(g, inputs[0], e->axis, e->keep_axis);
    case MAX:
        return stc_max_over(g, inputs[0], e->axis, e->keep_axis);
    case TOP_K:
        return stc_top_k(g, inputs[0], e->k, e->axis, NULL);
    default:
        return stc_cross_entropy_each(g, inputs[0], inputs[1], e->smoothing);
    }
}

Test(reduction, gradients_agree_with_finite_differences) {
    for (uint64_t seed = 0; seed < 20UL * KINDS; seed++) {
        example e = draw_example(seed, STC_F64, 40);
        EXPECT_OK(
            stc_status_wrap(stc_check_gradient(record, &e, e.inputs, e.input_count), "%s", e.name));
    }
}

Test(reduction, compiled_ops_agree_with_the_reference_and_have_their_bits_on_any_threads) {
    static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    for (uint64_t seed = 0; seed < 33UL * KINDS; seed++) {
        stc_dtype dtype = dtypes[seed % 3];
        example e = draw_example(seed, dtype, seed % 11 ? 2000 : 150000);
        rig *r = rig_create(dtype, 1);
        stc_value inputs[2] = {0};
        for (int i = 0; i < e.input_count; i++)
            inputs[i] = rig_input(
                r, e.kind == CLASSES && i ? STC_INPUT_CONSTANT : STC_INPUT_VARIABLE, e.inputs[i]);
        stc_value y = record(r->graph, inputs, &e);
        rig_differentiate(r, y);
        const outcome *compiled = rig_run(r, y, (stc_runner_options){0});
        expect_same_outcome(compiled, rig_run(r, y, (stc_runner_options){.eager = true}),
                            e.kind == MAX || e.kind == TOP_K ? 0 : rounding_of(dtype), e.name);
        for (int threads = 2; threads <= 3; threads++)
            expect_same_outcome(rig_run(r, y, (stc_runner_options){.threads = threads}), compiled,
                                0, e.name);
        rig_destroy(r);
    }
}

// ---- At the edges, with PyTorch's results ----

#define NUMBERS(...) (const double[]){__VA_ARGS__}, STC_COUNT(((const double[]){__VA_ARGS__}))

static stc_value given(rig *r, stc_type type, const double *numbers, int count) {
    stc_tensor x = lasting_tensor(type);
    for (int i = 0; i < count; i++)
        stc_tensor_set(&x, i, numbers[i]);
    return rig_input(r, stc_dtype_is_real(type.dtype) ? STC_INPUT_VARIABLE : STC_INPUT_CONSTANT, x);
}

// Of the output, or of the first input's gradient under ones. Both kinds of kernel must give them.
static void expect_numbers(rig *r, stc_value y, bool gradient, int line, const double *expected,
                           int count) {
    stc_differentiate(r->graph, &(stc_root){.value = y}, 1);
    for (int eager = 0; eager <= 1; eager++) {
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = eager});
        const stc_tensor *actual = gradient ? &run->gradients[0] : &run->output;
        cr_assert_eq(stc_type_elements(actual->type), count, "line %d", line);
        for (int i = 0; i < count; i++) {
            double a = stc_tensor_get(actual, i), e = expected[i];
            cr_assert(a == e || (isnan(a) && isnan(e)) || (e != 0 && fabs(a - e) < 2e-6),
                      "line %d: element %d is %.9g, not %.9g", line, i, a, e);
        }
    }
    rig_destroy(r);
}

#define EXPECT(gradient, first, expression, ...)                                                   \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 1);                                                           \
        stc_graph *g = r->graph;                                                                   \
        stc_value x = (first);                                                                     \
        expect_numbers(r, (expression), (gradient), __LINE__, NUMBERS(__VA_ARGS__));               \
    } while (0)

#define GIVES(...) EXPECT(false, __VA_ARGS__)
#define HAS_GRADIENT(...) EXPECT(true, __VA_ARGS__)

#define VECTOR_OF(dtype, ...)                                                                      \
    given(r, STC_TYPE(dtype, STC_COUNT(((double[]){__VA_ARGS__}))), NUMBERS(__VA_ARGS__))
#define VECTOR(...) VECTOR_OF(STC_F32, __VA_ARGS__)
#define MATRIX(rows, columns, ...) given(r, STC_TYPE(STC_F32, rows, columns), NUMBERS(__VA_ARGS__))
#define EMPTY(...) given(r, STC_TYPE(STC_F32, __VA_ARGS__), NULL, 0)
#define CLASS(index) given(r, STC_SCALAR(STC_I32), NUMBERS(index))

static const double ln2 = 0.6931471805599453, inf = INFINITY;

Test(reduction, minus_infinity_masks_an_entry_of_a_softmax_and_spoils_no_other_line) {
    GIVES(VECTOR(1000, -inf, 1000), stc_softmax(g, x, 0), 0.5, 0, 0.5);
    GIVES(VECTOR(1000, -inf, 1000), stc_log_softmax(g, x, -1), -ln2, -inf, -ln2);
    HAS_GRADIENT(VECTOR(1000, -inf, 1000), stc_log_softmax(g, x, 0), -0.5, 1, -0.5);
    GIVES(MATRIX(2, 4, -inf, inf, NAN, 3, -inf, 1, 1, 3), stc_softmax(g, x, 0), NAN, NAN, NAN, 0.5,
          NAN, NAN, NAN, 0.5);
    GIVES(MATRIX(4, 2, -inf, -inf, inf, 1, NAN, 1, 3, 3), stc_log_softmax(g, x, 1), NAN, NAN, NAN,
          NAN, NAN, NAN, -ln2, -ln2);
}

Test(reduction, an_empty_axis_has_a_sum_of_zero_and_no_mean) {
    GIVES(EMPTY(2, 0), stc_sum_over(g, x, 1, false), 0, 0);
    GIVES(EMPTY(0, 2), stc_mean_over(g, x, 0, true), NAN, NAN);
    GIVES(EMPTY(2, 0), stc_sum_over(g, stc_softmax(g, x, 1), 1, false), 0, 0);
    GIVES(EMPTY(2, 0), stc_sum_over(g, stc_top_k(g, x, 0, 1, NULL), 1, false), 0, 0);
    HAS_GRADIENT(VECTOR(1, 2), stc_top_k(g, x, 0, 0, NULL), 0, 0);
}

static stc_value top_indices(stc_graph *g, stc_value x, int64_t k) {
    stc_value indices = STC_ABSENT;
    stc_top_k(g, x, k, -1, &indices);
    return indices;
}

Test(reduction, nan_is_the_largest_and_the_first_of_equals_gets_the_gradient) {
    GIVES(MATRIX(2, 3, 1, 7, 7, inf, NAN, NAN), stc_max_over(g, x, 1, false), 7, NAN);
    GIVES(MATRIX(3, 3, 1, 7, 7, inf, NAN, NAN, -inf, -inf, -inf), stc_argmax(g, x, 1, true), 1, 1,
          0);
    GIVES(MATRIX(2, 3, -0.0, 7, 1, 0, 7, 2), stc_argmax(g, x, -2, false), 0, 0, 1);
    HAS_GRADIENT(VECTOR(1, 7, 7), stc_max_over(g, x, 0, false), 0, 1, 0);
    GIVES(VECTOR(2, -inf, 5, NAN, 2, 5), stc_top_k(g, x, 4, 0, NULL), NAN, 5, 5, 2);
    GIVES(VECTOR(2, -inf, 5, NAN, 2, 5), top_indices(g, x, 6), 3, 2, 5, 0, 4, 1);
    HAS_GRADIENT(VECTOR(2, -inf, 5, NAN, 2, 5), stc_top_k(g, x, 4, 0, NULL), 1, 0, 1, 1, 0, 1);
}

Test(reduction, cross_entropy_weighs_the_classes_as_its_targets_and_smoothing_say) {
    // These logits have the probabilities 1/2, 1/4 and 1/4.
    GIVES(VECTOR(ln2, 0, 0), stc_cross_entropy_each(g, x, CLASS(1), 0), 2 * ln2);
    GIVES(VECTOR(ln2, 0, 0), stc_cross_entropy_each(g, x, CLASS(0), 0.3), 1.2 * ln2);
    HAS_GRADIENT(VECTOR(ln2, 0, 0), stc_cross_entropy_each(g, x, CLASS(0), 0.3), -0.3, 0.15, 0.15);
    GIVES(VECTOR(ln2, 0, 0), stc_cross_entropy_each(g, x, VECTOR(1, 1, 0), 0.3), 2.6 * ln2);
    GIVES(MATRIX(2, 2, NAN, 1, 1, 1),
          stc_cross_entropy_each(g, x, VECTOR_OF(STC_I64, STC_IGNORE, 0), 0.1), 0, ln2);
    HAS_GRADIENT(VECTOR(NAN, 1), stc_cross_entropy_each(g, x, CLASS(STC_IGNORE), 0.1), 0, 0);
    GIVES(VECTOR(5000, -inf, 5000), stc_cross_entropy_each(g, x, CLASS(0), 0), ln2);
    HAS_GRADIENT(VECTOR(5000, -inf, 5000), stc_cross_entropy_each(g, x, CLASS(0), 0), -0.5, 0, 0.5);
    GIVES(VECTOR(0, -inf), stc_cross_entropy_each(g, x, CLASS(0), 0.1), inf);
    GIVES(VECTOR(0, -inf), stc_cross_entropy_each(g, x, VECTOR(1, 0), 0), NAN);
}

Test(reduction, f32_targets_are_not_rounded_for_16_bit_logits) {
    GIVES(VECTOR_OF(STC_BF16, 0, 0), stc_cross_entropy_each(g, x, VECTOR(0.501, 0.501), 0),
          1.002 * ln2);
    GIVES(VECTOR(0, 0), stc_cross_entropy_each(g, x, VECTOR_OF(STC_F16, 0.5, 0.5), 0), ln2);
}

// ---- Errors ----

#define REFUSED(expression, words)                                                                 \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 2);                                                           \
        stc_graph *g = r->graph;                                                                   \
        cr_assert_eq((expression).id, 0);                                                          \
        EXPECT_ERROR(stc_graph_status(g), STC_INVALID, words);                                     \
        rig_destroy(r);                                                                            \
    } while (0)

#define V(...) VARIABLE(r, __VA_ARGS__)
#define ZEROS(...) stc_fill(g, STC_TYPE(__VA_ARGS__), 0)

Test(reduction, errors_name_the_op_and_the_cause) {
    REFUSED(stc_softmax(g, V(2, 3), 2), "softmax(f32[2, 3]): there is no axis 2");
    REFUSED(stc_log_softmax(g, V(2, 3), -3), "log_softmax(f32[2, 3]): there is no axis -3");
    REFUSED(stc_softmax(g, STC_ABSENT, 0), "softmax(absent): input 0 is absent");
    REFUSED(stc_sum_over(g, ZEROS(STC_U8, 2), 0, false), "sum_over(u8[2]): input 0 must be real");
    REFUSED(stc_mean_over(g, stc_sum(g, V(2)), 0, false), "there is no axis 0");
    REFUSED(stc_max_over(g, V(2, 0), -1, true), "max_over(f32[2, 0]): axis 1 is empty");
    REFUSED(stc_argmax(g, V(0), 0, false), "argmax(f32[0]): axis 0 is empty");
    REFUSED(stc_argmax(g, ZEROS(STC_F32, 1L << 31), 0, false), "too long for indices of i32");
    REFUSED(top_indices(g, V(2, 3), 4), "top_k(f32[2, 3]): k is 4, but axis 1 has only 3");
    REFUSED(top_indices(g, V(3), -1), "top_k(f32[3]): k is -1, and must be at least 0");
    REFUSED(stc_cross_entropy_each(g, V(2, 3), ZEROS(STC_I32, 3), 0),
            "cross_entropy_each(f32[2, 3], i32[3]): integer targets must have the logits' shape");
    REFUSED(stc_cross_entropy_each(g, V(2, 3), ZEROS(STC_F16, 2), 0),
            "real targets are probabilities, and must have the logits' shape");
    REFUSED(stc_cross_entropy_each(g, V(3), ZEROS(STC_F64, 3), 0), "must have the logits' dtype");
    REFUSED(stc_cross_entropy_each(g, V(2, 3), ZEROS(STC_U8, 2), 0), "must be i32 or i64");
    REFUSED(stc_cross_entropy_each(g, V(2, 0), ZEROS(STC_I32, 2), 0), "a last axis of classes");
    REFUSED(stc_cross_entropy_each(g, V(3), ZEROS(STC_F32, 3), 1.5), "the smoothing is 1.5");
    REFUSED(stc_cross_entropy_each(g, V(3), ZEROS(STC_F32, 3), NAN), "it must be from 0 to 1");
}

Test(reduction, a_target_that_is_no_class_fails_the_run) {
    for (int eager = 0; eager <= 1; eager++) {
        rig *r = rig_create(STC_F32, 1);
        stc_value y = stc_cross_entropy_each(r->graph, V(2, 3), VECTOR_OF(STC_I32, 0, 3), 0);
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = eager});
        EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED, "position 1 is 3, outside 0 to 2");
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}
