// Finite differences hold a gradient to its forward. These hold the forwards to values that were
// worked out apart from the code.
#include "support/rig.h"

#include <math.h>

#define GIVEN(r, type, ...)                                                                        \
    rig_input((r), STC_INPUT_CONSTANT, (stc_tensor){(type), (double[]){__VA_ARGS__}})
#define VECTOR(r, ...)                                                                             \
    GIVEN(r, STC_TYPE(STC_F64, STC_COUNT(((double[]){__VA_ARGS__}))), __VA_ARGS__)
#define EXPECT_VALUES(r, y, ...)                                                                   \
    expect_values((r), (y), (double[]){__VA_ARGS__}, STC_COUNT(((double[]){__VA_ARGS__})))

static stc_tensor forward(const rig *r, stc_value y, uint64_t seed, int64_t step,
                          int64_t first_row) {
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = true});
    stc_runner_seed(runner, seed, step, first_row);
    stc_tensor view;
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_read(runner, y, &view));
    stc_tensor copy = lasting_copy(&view);
    stc_runner_destroy(runner);
    return copy;
}

static void expect_values(const rig *r, stc_value y, double *values, int count) {
    stc_tensor actual = forward(r, y, 0, 0, 0);
    cr_assert_eq(stc_type_elements(actual.type), count);
    expect_close(&actual, &(stc_tensor){actual.type, values}, 1e-9, "the result");
}

Test(values, activations) {
    rig *r = rig_create(STC_F64, 1);
    stc_value x = VECTOR(r, -1, 2);
    EXPECT_VALUES(r, stc_relu(r->graph, x), 0, 2);
    EXPECT_VALUES(r, stc_gelu(r->graph, x), -0.1586552539, 1.9544997361);
    EXPECT_VALUES(r, stc_gelu_tanh(r->graph, x), -0.1588080094, 1.9545976941);
    EXPECT_VALUES(r, stc_silu(r->graph, x), -0.2689414214, 1.7615941560);
    EXPECT_VALUES(r, stc_swiglu(r->graph, x, VECTOR(r, 2, -1)), -0.5378828427, -1.7615941560);
    EXPECT_VALUES(r, stc_sigmoid(r->graph, x), 0.2689414214, 0.8807970780);
    EXPECT_VALUES(r, stc_tanh(r->graph, x), -0.7615941560, 0.9640275801);
    rig_destroy(r);
}

Test(values, matmuls_norms_and_slices) {
    rig *r = rig_create(STC_F64, 1);
    stc_graph *g = r->graph;
    stc_value x = VECTOR(r, 1, 7);
    stc_value w = GIVEN(r, STC_TYPE(STC_F64, 2, 2), 1, 2, 3, 4);
    stc_value b = VECTOR(r, 10, 20);
    EXPECT_VALUES(r, stc_linear(g, x, w, b), 25, 51);
    EXPECT_VALUES(r, stc_matmul(g, x, w, b), 32, 50);
    EXPECT_VALUES(r, stc_linear_add(g, x, w, b, x), 26, 58);
    EXPECT_VALUES(r, stc_matmul_add(g, x, w, STC_ABSENT, x), 23, 37);
    EXPECT_VALUES(r, stc_subtract(g, w, x), 0, -5, 2, -3);
    EXPECT_VALUES(r, stc_layer_norm(g, x, b, x, 16), 1 - 6, 7 + 12);
    EXPECT_VALUES(r, stc_rms_norm(g, x, b, 0), 2, 28);
    EXPECT_VALUES(r, stc_channel_norm(g, w, b, x, NULL, 3), 1 - 5, 7 - 10, 1 + 5, 7 + 10);
    EXPECT_VALUES(r, stc_concatenate(g, w, stc_slice(g, w, 1, 1, 1), 1), 1, 2, 2, 3, 4, 4);
    rig_destroy(r);
}

// With a theta of 8, the three pairs of a head turn by 1, 1/2 and 1/4 for each position.
static void expect_angles(stc_rope_options options, double first, double second, double third) {
    rig *r = rig_create(STC_F64, 1);
    options.head_size = 6;
    options.theta = 8;
    stc_value x = GIVEN(r, STC_TYPE(STC_F64, 1, 1, 6), 1, 0, 1, 0, 1, 0);
    stc_tensor y = forward(
        r, stc_rope(r->graph, x, stc_fill(r->graph, STC_TYPE(STC_I32, 1), 2), options), 0, 0, 0);
    double expected[] = {cos(first), -sin(second), cos(third), sin(first), cos(second), sin(third)};
    expect_close(&y, &(stc_tensor){y.type, expected}, 2e-7, "the rotation"); // the angles are f32
    rig_destroy(r);
}

Test(values, rope_turns_the_halves_of_a_head_by_plain_or_scaled_angles) {
    expect_angles((stc_rope_options){0}, 2, 1, 0.5);
    expect_angles((stc_rope_options){.factor = 4}, 0.5, 0.25, 0.125);
    // In 44 positions the pairs make 7.003, 3.501 and 1.751 turns, so the second is in between.
    double kept = (11 / acos(-1) - 2) / (5 - 2);
    expect_angles(
        (stc_rope_options){.factor = 4, .original_length = 44, .low_turns = 2, .high_turns = 5}, 2,
        kept + (1 - kept) / 4, 0.125);
}

Test(values, looking_up_the_padding_row_gives_it_no_gradient) {
    for (int variant = 0; variant < 4; variant++) {
        rig *r = rig_create(variant & 1 ? STC_BF16 : STC_F32, 1);
        stc_value table = PARAMETER(r, 3, 1);
        stc_value indices = rig_input(
            r, STC_INPUT_CONSTANT, (stc_tensor){STC_TYPE(STC_I32, 5), (int32_t[]){1, 2, 0, 1, 2}});
        stc_value y = stc_padded_embedding(r->graph, table, indices, 1);
        stc_differentiate(r->graph, &(stc_root){.value = y}, 1);
        const outcome *run = rig_run(r, y, (stc_runner_options){.eager = variant & 2});
        cr_assert_eq(stc_tensor_get(&run->output, 0), stc_tensor_get(&r->data[0], 1));
        for (int row = 0; row < 3; row++)
            cr_assert_eq(stc_tensor_get(&run->gradients[0], row), ((double[]){1, 0, 2})[row]);
        rig_destroy(r);
    }
}

Test(values, losses) {
    rig *r = rig_create(STC_F64, 1);
    stc_graph *g = r->graph;
    stc_value x = VECTOR(r, 0, 800);
    stc_value t = VECTOR(r, 1, 0);
    EXPECT_VALUES(r, stc_squared_error(g, x, t), 640001);
    EXPECT_VALUES(r, stc_absolute_error(g, x, t), 801);
    EXPECT_VALUES(r, stc_binary_cross_entropy(g, x, t), 800 + log(2));
    stc_value logits = GIVEN(r, STC_TYPE(STC_F64, 2, 2), 900, 900 + log(3), 5, 6);
    stc_value classes = rig_input(r, STC_INPUT_CONSTANT,
                                  (stc_tensor){STC_TYPE(STC_I32, 2), (int32_t[]){0, STC_IGNORE}});
    EXPECT_VALUES(r, stc_cross_entropy(g, logits, classes), log(4));
    logits = GIVEN(r, STC_TYPE(STC_F64, 2, 3), 900, 900 + log(3), NAN, 5, 6, 1e9);
    EXPECT_VALUES(r, stc_padded_cross_entropy(g, logits, classes, 2), log(4));
    rig_destroy(r);
}

Test(values, attention_sees_only_the_past_when_it_is_causal) {
    rig *r = rig_create(STC_F64, 1);
    // Two positions of (query, key, value). Each query scores the keys 0 and log 3.
    stc_value packed = GIVEN(r, STC_TYPE(STC_F64, 1, 2, 3), 1, 0, 4, 1, log(3), 8);
    EXPECT_VALUES(r, stc_self_attention(r->graph, packed, (stc_attention_options){.heads = 1}), 7,
                  7);
    EXPECT_VALUES(
        r,
        stc_self_attention(r->graph, packed, (stc_attention_options){.heads = 1, .causal = true}),
        4, 7);
    rig_destroy(r);
}

static double share_that_agrees(const double *a, const double *b, int count) {
    double share = 0;
    for (int i = 0; i < count; i++)
        share += (double)(a[i] == b[i]) / count;
    return share;
}

Test(values, a_dropout_mask_follows_the_seed_the_step_the_row_and_the_op) {
    enum { ROW = 10000 };
    rig *r = rig_create(STC_F64, 2);
    stc_value ones = stc_fill(r->graph, STC_TYPE(STC_F64, 2, ROW), 1);
    stc_value y = stc_dropout(r->graph, ones, 0.25);
    const double *mask = forward(r, y, 1, 1, 0).data;
    double mean = 0;
    for (int i = 0; i < ROW; i++)
        mean += mask[i] / ROW;
    cr_assert_float_eq(mean, 1, 0.03);

    // Row 1 of the batch has one mask, wherever its micro-batch starts.
    cr_assert_float_eq(share_that_agrees(mask + ROW, forward(r, y, 1, 1, 1).data, ROW), 1, 1e-9);
    const double *others[] = {mask + ROW, forward(r, y, 2, 1, 0).data, forward(r, y, 1, 2, 0).data,
                              forward(r, stc_dropout(r->graph, ones, 0.25), 1, 1, 0).data};
    for (int i = 0; i < STC_COUNT(others); i++)
        cr_assert_float_eq(share_that_agrees(mask, others[i], ROW), 0.75 * 0.75 + 0.25 * 0.25,
                           0.03);
    rig_destroy(r);
}
