// The head and its loss in one op, against the plain ops and finite differences.
#include "ops/loss/linear_cross_entropy.h"
#include "support/rig.h"

#include <math.h>

typedef enum form { KEPT, CHUNKED, PLAIN } form;

typedef struct problem {
    stc_dtype dtype;
    int64_t rows, length, width, classes, padding;
    unsigned frozen; // a bit for each of x, the weight and the bias
    bool unbiased;
    int64_t scored; // one token in so many has a target, or with 0 none does
} problem;

static stc_tensor scaled(stc_type type, uint64_t seed, double factor) {
    stc_tensor tensor = random_tensor(type, seed);
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&tensor, i, factor * stc_tensor_get(&tensor, i));
    return tensor;
}

// Its inputs are in the order of the op's.
static rig *rig_of(problem p) {
    rig *r = rig_create(p.dtype, p.rows);
    int64_t columns = p.classes + p.padding;
    stc_tensor reals[] = {random_tensor(STC_TYPE(p.dtype, p.rows, p.length, p.width), 1),
                          scaled(STC_TYPE(p.dtype, columns, p.width), 2, 2 / sqrt((double)p.width)),
                          random_tensor(STC_TYPE(p.dtype, columns), 3)};
    for (int i = 0; i < STC_COUNT(reals); i++)
        rig_input(r, p.frozen >> i & 1U ? STC_INPUT_CONSTANT : STC_INPUT_VARIABLE, reals[i]);
    stc_tensor targets =
        random_indices(STC_TYPE(p.length % 2 ? STC_I32 : STC_I64, p.rows, p.length), p.classes, 4);
    for (int64_t i = 0; i < p.rows * p.length; i++)
        if (!p.scored || (i + 1) % p.scored)
            stc_tensor_set(&targets, i, STC_IGNORE);
    rig_input(r, STC_INPUT_CONSTANT, targets);
    return r;
}

static stc_value record(stc_graph *g, const stc_value *in, stc_value bias, int64_t classes,
                        form f) {
    if (f == KEPT)
        return stc_linear_cross_entropy(g, in[0], in[1], bias, in[3], classes);
    stc_head_attributes attributes = {classes, .chunk_rows = 8};
    return STC_APPLY(g, &stc_op_head, &attributes, in[0], in[1], bias, in[3]);
}

// The plain ops give only a sum, so each token gets its own.
static stc_value plain_losses(stc_graph *g, stc_value logits, stc_value targets, int64_t classes) {
    stc_type type = stc_value_type(g, targets), all = stc_value_type(g, logits);
    int64_t tokens = stc_type_elements(type);
    logits = stc_reshape(g, logits, STC_TYPE(all.dtype, tokens, stc_type_columns(all)));
    targets = stc_reshape(g, targets, STC_TYPE(type.dtype, tokens));
    type.dtype = stc_dtype_widened(all.dtype);
    stc_value losses = STC_ABSENT;
    for (int64_t i = 0; i < tokens; i++) {
        stc_value loss = stc_padded_cross_entropy(g, stc_slice(g, logits, 0, i, 1),
                                                  stc_slice(g, targets, 0, i, 1), classes);
        loss = stc_reshape(g, loss, STC_TYPE(type.dtype, 1));
        losses = i ? stc_concatenate(g, losses, loss, 0) : loss;
    }
    return stc_reshape(g, losses, type);
}

// Each token's loss has a random gradient of its own.
static const outcome *run(rig *r, problem p, form f, stc_runner_options options) {
    const stc_value *in = r->inputs;
    stc_value bias = p.unbiased ? STC_ABSENT : in[2];
    stc_value losses = f == PLAIN ? plain_losses(r->graph, stc_linear(r->graph, in[0], in[1], bias),
                                                 in[3], p.classes)
                                  : record(r->graph, in, bias, p.classes, f);
    rig_differentiate(r, losses);
    const outcome *result = rig_run(r, losses, options);
    rig_destroy(r);
    return result;
}

static const outcome *solve(problem p, form f, stc_runner_options options) {
    return run(rig_of(p), p, f, options);
}

static stc_value of_five_classes(stc_graph *graph, const stc_value *inputs, void *context) {
    return record(graph, inputs, inputs[2], 5, *(const form *)context);
}

Test(head, both_forms_agree_with_finite_differences) {
    rig *r = rig_of((problem){STC_F64, 2, 7, 3, 5, .padding = 2, .scored = 2});
    for (form f = KEPT; f < PLAIN; f++)
        EXPECT_OK(stc_check_gradient(of_five_classes, &f, r->data, 4));
    rig_destroy(r);
}

static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16, STC_F64};

Test(head, any_gradient_of_the_losses_gives_what_the_plain_ops_give_whatever_is_frozen) {
    for (int variant = 0; variant < 7 * 4 * 3; variant++) {
        problem p = {dtypes[variant % 4],
                     1 + variant % 3,
                     1 + variant * 5 % 13,
                     .width = 1 + variant * 7 % 19,
                     .classes = 1 + variant * 11 % 70,
                     .padding = variant % 5 ? 0 : 9,
                     .frozen = (unsigned)variant % 7,
                     .unbiased = variant % 7 != 3 && variant % 3 == 1,
                     .scored = variant / 7 % 4};
        const outcome *plain = solve(p, PLAIN, (stc_runner_options){.eager = true});
        for (int way = 0; way < 4; way++)
            expect_same_outcome(solve(p, way % 2, (stc_runner_options){.eager = way / 2}), plain,
                                rounding_of(p.dtype), way % 2 ? "chunked" : "kept");
    }
}

// The wide one has its 16-bit weight widened in two parts.
Test(head, the_gradients_of_x_and_the_weight_have_the_bits_of_the_plain_ops_on_any_threads) {
    for (int variant = 0; variant < 6; variant++) {
        problem p = variant < 3 ? (problem){dtypes[variant % 3], 3, 11, 33, 4099, 5, .scored = 1}
                                : (problem){dtypes[variant % 3], 2, 10, 2100, 521, .scored = 2};
        const outcome *plain = solve(p, PLAIN, (stc_runner_options){0});
        for (int way = 0; way < 4; way++) {
            const outcome *head =
                solve(p, way % 2, (stc_runner_options){.threads = way < 2 ? 1 : 3});
            expect_close(&head->output, &plain->output, 0, "the losses");
            expect_close(&head->gradients[0], &plain->gradients[0], 0, "dx");
            expect_close(&head->gradients[1], &plain->gradients[1], 0, "dweight");
            expect_close(&head->gradients[2], &plain->gradients[2], rounding_of(p.dtype), "dbias");
        }
    }
}

Test(head, a_token_with_no_target_is_never_read) {
    problem p = {STC_F32, 2, 15, 6, 11, .scored = 3};
    for (int way = 0; way < 4; way++) {
        stc_runner_options options = {.eager = way / 2};
        rig *r = rig_of(p);
        for (int64_t i = 0; i < stc_type_elements(r->data[0].type); i++)
            if (stc_tensor_get(&r->data[3], i / p.width) == STC_IGNORE)
                stc_tensor_set(&r->data[0], i, NAN);
        expect_same_outcome(run(r, p, way % 2, options), solve(p, way % 2, options), 0, "with NaN");
    }
}

Test(head, a_frozen_weight_in_16_bits_is_never_widened_whole) {
    const outcome *results[2];
    for (int plain = 0; plain < 2; plain++) {
        rig *r = rig_create(STC_F32, 1);
        stc_graph *g = r->graph;
        stc_value x = VARIABLE(r, 9, 2100);
        stc_value stored =
            rig_input(r, STC_INPUT_CONSTANT, scaled(STC_TYPE(STC_BF16, 600, 2100), 1, 0.05));
        stc_value targets =
            rig_input(r, STC_INPUT_CONSTANT, random_indices(STC_TYPE(STC_I32, 9), 600, 2));
        stc_value weight = stc_cast(g, stored, STC_F32);
        stc_value losses = plain
                               ? plain_losses(g, stc_linear(g, x, weight, STC_ABSENT), targets, 600)
                               : stc_linear_cross_entropy(g, x, weight, STC_ABSENT, targets, 0);
        rig_differentiate(r, losses);
        results[plain] = rig_run(r, losses, (stc_runner_options){0});
        rig_destroy(r);
    }
    expect_same_outcome(results[0], results[1], 0, "from 16 bits");
    cr_assert_lt(results[0]->bytes, 600L * 2100);
}

Test(head, a_target_outside_the_classes_fails_the_run) {
    for (int way = 0; way < 4; way++) {
        rig *r = rig_of((problem){STC_F32, 1, 3, 2, 5, .padding = 3, .scored = 1});
        stc_tensor_set(&r->data[3], 2, way % 2 ? 5 : -1);
        stc_value losses = record(r->graph, r->inputs, STC_ABSENT, 5, KEPT);
        stc_runner *runner = rig_runner(r, losses, (stc_runner_options){.eager = way / 2});
        EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED,
                     way % 2 ? "is 5, outside" : "is -1, outside");
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

static void expect_refusal(stc_type weight, stc_type bias, stc_type targets, int64_t classes,
                           const char *words) {
    stc_graph *g = NULL;
    EXPECT_OK(stc_graph_create(NULL, &g));
    stc_type types[] = {STC_TYPE(STC_F32, 2, 3, 4), weight, bias, targets};
    stc_value in[4];
    for (int i = 0; i < 4; i++)
        in[i] = stc_input(g, STC_INPUT_VARIABLE, types[i]);
    cr_assert_eq(stc_linear_cross_entropy(g, in[0], in[1], in[2], in[3], classes).id, 0);
    EXPECT_ERROR(stc_graph_status(g), STC_INVALID, words);
    stc_graph_destroy(g);
}

Test(head, a_bad_shape_is_named) {
    stc_type weight = STC_TYPE(STC_F32, 5, 4), bias = STC_TYPE(STC_F32, 5);
    stc_type targets = STC_TYPE(STC_I32, 2, 3);
    expect_refusal(STC_TYPE(STC_F32, 4, 5), bias, targets, 0, "x has 4 channels");
    expect_refusal(STC_SCALAR(STC_F32), bias, targets, 0, "the weight two");
    expect_refusal(STC_TYPE(STC_BF16, 5, 4), bias, targets, 0, "the dtype of input 0");
    expect_refusal(weight, STC_TYPE(STC_F32, 4), targets, 0, "bias must be a vector of 5");
    expect_refusal(weight, bias, STC_TYPE(STC_I32, 6), 0, "the targets must have x's shape");
    expect_refusal(weight, bias, STC_TYPE(STC_F32, 2, 3), 0, "must be i32 or i64");
    expect_refusal(weight, bias, targets, 6, "6 classes, but the weight has 5 rows");
    expect_refusal(weight, bias, targets, -1, "-1 classes");
}
