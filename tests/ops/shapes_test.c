#include "support/rig.h"

#include <stagecoach/ext/op.h>

#include <math.h>

#define REFUSED(expression, words)                                                                 \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 2);                                                           \
        stc_graph *g = r->graph;                                                                   \
        cr_assert_eq((expression).id, 0);                                                          \
        EXPECT_ERROR(stc_graph_status(g), STC_INVALID, words);                                     \
        rig_destroy(r);                                                                            \
    } while (0)

#define V(...) VARIABLE(r, __VA_ARGS__)
#define INTEGERS(...) stc_fill(g, STC_TYPE(STC_I32, __VA_ARGS__), 0)
#define PER_ROW(...) ((stc_attention_rows){__VA_ARGS__})
#define ROPE(...) ((stc_rope_options){__VA_ARGS__})
#define WINDOW(...) ((stc_window){__VA_ARGS__})
#define HEADS(...) ((stc_attention_options){__VA_ARGS__})

Test(shapes, operands_that_do_not_fit_are_refused_with_the_cause) {
    REFUSED(stc_add(g, V(2, 3), V(2)), "along axis -1 the sizes are 3 and 2");
    REFUSED(stc_multiply(g, V(2), INTEGERS(2)), "one dtype");
    REFUSED(stc_add(g, V(2), STC_ABSENT), "input 1 is absent");
    REFUSED(stc_gelu(g, INTEGERS(2)), "must be real");
    REFUSED(stc_matmul(g, V(2, 3), V(4, 3), STC_ABSENT), "as (in, out), takes 4");
    REFUSED(stc_linear(g, V(2, 3), V(4, 3), V(3)), "the bias must be a vector of 4");
    REFUSED(stc_linear_add(g, V(2, 3), V(4, 3), STC_ABSENT, V(4)), "the residual must have");
    REFUSED(stc_swiglu(g, V(2, 3), V(3)), "gate and up must have one shape");
    REFUSED(stc_embedding(g, V(5, 3), V(2)), "must be i32 or i64");
    REFUSED(stc_layer_norm(g, V(2, 3), V(2), STC_ABSENT, 1e-5), "the gain must be a vector of 3");
    REFUSED(stc_dropout(g, V(2, 3), 1), "the dropout rate is 1");
    REFUSED(stc_dropout(g, V(3, 3), 0.5), "the batch's 2 rows");
    REFUSED(stc_self_attention(g, V(2, 3, 10), HEADS(.heads = 2)),
            "10 channels do not divide into 6");
    REFUSED(stc_self_attention(g, V(2, 3, 12), HEADS(0)), "0 heads");
    REFUSED(stc_attention(g, V(2, 3, 4), V(2, 5, 4), V(2, 6, 4), HEADS(.heads = 2)),
            "key and value");
    REFUSED(stc_attention(g, V(2, 3, 4), V(2, 2, 4), V(2, 2, 4), HEADS(.heads = 2, .causal = true)),
            "at least as many keys");
    REFUSED(stc_ragged_attention(g, V(2, 3, 4), V(2, 3, 4), V(2, 3, 4),
                                 PER_ROW(.lengths = INTEGERS(3)), HEADS(.heads = 2)),
            "the lengths must be i32[2]");
    REFUSED(stc_ragged_attention(g, V(2, 3, 4), V(2, 3, 4), V(2, 3, 4),
                                 PER_ROW(.past = INTEGERS(2)), HEADS(.heads = 2)),
            "a past needs a causal mask");
    REFUSED(stc_rope(g, V(2, 3, 6), INTEGERS(3), ROPE(.head_size = 3)), "an even head size");
    REFUSED(stc_rope(g, V(2, 3, 6), INTEGERS(3), ROPE(.head_size = 4)), "heads * 4");
    REFUSED(stc_rope(g, V(2, 3, 6), INTEGERS(2), ROPE(.head_size = 2)), "i32[3] or i32[2, 3]");
    REFUSED(stc_rope(g, V(2, 3, 6), INTEGERS(3), ROPE(.head_size = 2, .theta = -1)), "above 0");
    REFUSED((stc_store_rows(g, V(5, 3), INTEGERS(2), V(3, 3)), V(1)), "a row of 3 for each index");
    REFUSED(stc_slice(g, V(2, 3), 1, 2, 2), "does not have 2 entries from 2 on");
    REFUSED(stc_concatenate(g, V(2, 3), V(3, 3), 1), "only along axis 1");
    REFUSED(stc_reshape(g, V(2, 3), STC_TYPE(STC_F32, 5)),
            "f32[5] does not have the same elements");
    REFUSED(stc_join(g, V(2), V(2)), "join takes a phony");
    REFUSED(stc_cross_entropy(g, V(2, 3), INTEGERS(3)), "the logits' shape");
    REFUSED(stc_padded_cross_entropy(g, V(2, 3), INTEGERS(2), 4), "4 classes, but rows of 3");
    REFUSED(stc_padded_cross_entropy(g, V(2, 3), INTEGERS(2), 0), "0 classes, but rows of 3");
    REFUSED(stc_squared_error(g, V(2, 3), V(3)), "the type of the values");
}

Test(shapes, an_error_names_the_op_that_was_called) {
    REFUSED(stc_tanh(g, INTEGERS(2)), "tanh(i32[2]): input 0 must be real");
    REFUSED(stc_scale(g, INTEGERS(2), 2), "scale(i32[2]): input 0 must be real");
    REFUSED(stc_matmul(g, V(2, 3), V(4, 3), STC_ABSENT),
            "matmul(f32[2, 3], f32[4, 3], absent): x has 3");
    REFUSED(stc_rms_norm(g, V(2, 3), V(2), 1e-5), "rms_norm(f32[2, 3], f32[2]): the gain");
    REFUSED(stc_self_attention(g, V(2, 3, 10), HEADS(.heads = 2)),
            "self_attention(f32[2, 3, 10]): ");
    REFUSED(stc_max_pool(g, INTEGERS(1, 4, 4, 3), WINDOW(.size = {2, 2})),
            "max_pool(i32[1, 4, 4, 3]): images must be real");
    REFUSED(stc_convolution(g, INTEGERS(1, 5, 5, 3), INTEGERS(4, 2, 2, 3), STC_ABSENT, WINDOW(0)),
            "convolution(i32[1, 5, 5, 3], i32[4, 2, 2, 3], absent): ");
    REFUSED(stc_channel_norm(g, V(3), V(3), STC_ABSENT, NULL, 0),
            "channel_norm(f32[3], f32[3], absent): ");
    REFUSED(stc_slice(g, V(2, 3), -3, 0, 1), "slice(f32[2, 3]): there is no axis -3");
    REFUSED(stc_concatenate(g, V(2), V(2), 1), "concatenate(f32[2], f32[2]): there is no axis 1");
}

Test(shapes, elementwise_operands_that_do_not_fit_are_refused_with_the_cause) {
    REFUSED(stc_divide(g, V(4, 2, 3), V(3, 1)),
            "divide(f32[4, 2, 3], f32[3, 1]): the shapes do not broadcast: along axis -2");
    REFUSED(stc_less(g, V(2), INTEGERS(2)), "less(f32[2], i32[2]): the operands must have one");
    REFUSED(stc_maximum(g, V(2), STC_ABSENT), "maximum(f32[2], absent): input 1 is absent");
    REFUSED(stc_exp(g, INTEGERS(2)), "exp(i32[2]): input 0 must be real");
    REFUSED(stc_where(g, V(2), V(2), V(2)), "the condition must be u8");
    REFUSED(stc_where(g, stc_equal(g, V(2), V(2)), STC_ABSENT, V(2)), "input 1 is absent");
    REFUSED(stc_add(g, stc_fill(g, STC_TYPE(STC_F32, 1 << 30, 1), 0),
                    stc_fill(g, STC_TYPE(STC_F32, 1 << 30), 0)),
            "cannot have the type");
    REFUSED(stc_broadcast_to(g, V(2, 3), STC_TYPE(STC_F32, 1, 3)), "shrink to f32[1, 3]");
    REFUSED(stc_broadcast_to(g, V(3), STC_TYPE(STC_F32, -1, 3)), "there is no type f32[-1, 3]");
    REFUSED(stc_broadcast_to(g, V(3), STC_TYPE(STC_F64, 3)), "f64[3] has another dtype");
    REFUSED(stc_power(g, V(2), NAN), "it must be finite");
    REFUSED(stc_clamp(g, V(2), NAN, 1), "clamp(f32[2]): a bound is NaN");
    REFUSED(stc_clamp(g, INTEGERS(2), 0.5, 1), "does not hold 0.5");
    REFUSED(stc_scalar_like(g, INTEGERS(2), 0x1p31), "scalar_like(i32[2]): its dtype does not");
    REFUSED(stc_cast(g, V(2), STC_I32), "the new dtype must be real");
}

static void differentiate_badly(stc_graph *g, stc_backward *backward) {
    backward->input_gradients[0] = stc_tanh(g, INTEGERS(2));
}

Test(shapes, an_error_in_a_gradient_rule_names_its_op) {
    static const stc_op op = {.name = "mine", .gradient = differentiate_badly};
    rig *r = rig_create(STC_F32, 2);
    stc_differentiate(r->graph, &(stc_root){.value = STC_APPLY(r->graph, &op, NULL, V(2))}, 1);
    EXPECT_ERROR(stc_graph_status(r->graph), STC_INVALID,
                 "the gradient of mine: activation(i32[2]): input 0 must be real");
    rig_destroy(r);
}

#define SHAPED(expression, ...)                                                                    \
    cr_assert(stc_type_equal(stc_value_type(g, expression), STC_TYPE(STC_F32, __VA_ARGS__)))

Test(shapes, an_axis_may_count_from_the_end_and_a_size_may_be_left_open) {
    REFUSED(stc_reshape(g, V(2, 3), STC_TYPE(STC_F32, -1, 4)),
            "f32[-1, 4] does not have the same elements");
    REFUSED(stc_reshape(g, V(2, 3), STC_TYPE(STC_F32, -1, -1)), "an axis of -1 open");
    REFUSED(stc_reshape(g, V(2, 0), STC_TYPE(STC_F32, -1, 0)), "an axis of -1 open");
    REFUSED(stc_reshape(g, V(2, 3), STC_TYPE(STC_F32, -2, -3)), "the same elements");
    rig *r = rig_create(STC_F32, 2);
    stc_graph *g = r->graph;
    SHAPED(stc_reshape(g, V(2, 3, 4), STC_TYPE(STC_F32, 4, -1)), 4, 6);
    SHAPED(stc_reshape(g, V(2, 0), STC_TYPE(STC_F32, -1, 3)), 0, 3);
    SHAPED(stc_slice(g, V(2, 3, 4), -2, 1, 2), 2, 2, 4);
    SHAPED(stc_concatenate(g, V(2, 3), V(2, 4), -1), 2, 7);
    rig_destroy(r);
}

Test(shapes, images_and_windows_that_do_not_fit_are_refused_with_the_cause) {
    REFUSED(stc_convolution(g, V(2, 3, 5, 5), V(4, 3, 2, 2), STC_ABSENT, WINDOW(0)),
            "has 5 channels, but the weight, as (out, KH, KW, in), takes 2");
    REFUSED(stc_convolution(g, V(5, 5, 3), V(4, 2, 2, 3), STC_ABSENT, WINDOW(0)), "(B, H, W, in)");
    REFUSED(stc_convolution(g, V(1, 5, 5, 3), V(4, 2, 2, 3), V(3), WINDOW(0)), "a vector of 4");
    REFUSED(stc_convolution(g, V(1, 5, 5, 3), V(4, 2, 2, 3), V(4), WINDOW(.size = {3, 3})),
            "the window's size is 3, but the weight's is 2");
    REFUSED(stc_convolution(g, V(1, 5, 5, 3), V(4, 2, 2, 3), V(4), WINDOW(.dilation = {1, 5})),
            "spans 6 pixels, but with its padding the width is only 5");
    REFUSED(stc_convolution(g, V(1, 5, 5, 3), V(4, 2, 2, 3), V(4), WINDOW(.stride = {-1, 1})),
            "stride -1");
    REFUSED(stc_convolution(g, V(1, 5, 5, 3), V(4, 2, 2, 3), V(4), WINDOW(.padding = {INT32_MAX})),
            "the padded height");
    REFUSED(stc_transposed_convolution(g, V(1, 2, 2, 3), V(3, 2, 2, 4), V(4),
                                       WINDOW(.output_padding = {1, 0})),
            "below the stride");
    REFUSED(stc_transposed_convolution(g, V(1, 2, 2, 3), V(3, 2, 2, 4), V(4),
                                       WINDOW(.padding = {0, 2})),
            "leaves nothing");
    REFUSED(stc_max_pool(g, V(1, 4, 4, 3), WINDOW(.size = {2})), "the width the window has size 0");
    REFUSED(stc_max_pool(g, V(1, 4, 4, 3), WINDOW(.size = {2, 2}, .padding = {2, 2})),
            "at most half");
    REFUSED(stc_average_pool(g, INTEGERS(1, 4, 4, 3), WINDOW(.size = {2, 2})), "must be real");
    REFUSED(stc_channel_norm(g, V(4, 3), V(4), STC_ABSENT, NULL, 0),
            "the gain must be a vector of 3");
    REFUSED(stc_channel_norm(g, V(3), V(3), STC_ABSENT, NULL, 0), "an axis before its channels");
    REFUSED(stc_channel_norm(g, V(4, 3), V(3), V(3), &(stc_moments){.mean = V(3)}, 0),
            "or neither");
    REFUSED(stc_batch_norm(g, V(4, 3), V(3), V(3), (stc_running_moments){0}, 0), "a running mean");
}

Test(shapes, an_index_outside_its_table_fails_the_run) {
    for (int variant = 0; variant < 4; variant++) {
        rig *r = rig_create(STC_F32, 1);
        stc_value table = VARIABLE(r, 2, 2);
        stc_value indices =
            rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){STC_TYPE(STC_I32, 2), (int32_t[]){1, 2}});
        stc_value y = (variant & 1 ? stc_embedding : stc_cross_entropy)(r->graph, table, indices);
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = variant & 2});
        EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED,
                     "the index at position 1 is 2, outside 0 to 1");
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}
