// What a user's own loop can do between and within steps.
#include "support/samples.h"

#include <math.h>

static stc_parameter weight;

static void fit_with_a_penalty(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_value x = tuple->values[0], w = stc_use(graph, weight);
    stc_dtype dtype = stc_value_type(graph, x).dtype;
    stc_value size = stc_sum(graph, stc_multiply(graph, w, w));
    stc_add_loss(graph, "fit", stc_squared_error(graph, x, stc_batch_input(graph, "y")),
                 STC_PER_ROW, NULL);
    stc_add_loss(graph, "penalty",
                 stc_multiply(graph, size, stc_use_scalar(graph, "strength", dtype)), STC_PER_STEP,
                 NULL);
}

static void first_layer(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data;
    *tuple = (stc_tuple){1, {stc_batch_input(graph, "x")}};
}

Test(loop, each_step_sees_its_own_value_of_a_named_scalar) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_model_create(&model));
    weight = stc_model_add_parameter(model, STC_TYPE(STC_F32, 3),
                                     (stc_parameter_options){.mean = 2}, "w");
    stc_model_add_scalar(model, "other", -1);
    stc_model_add_scalar(model, "strength", 0.125);
    stc_model_add_layer(model, first_layer, NULL, 0, "first");
    stc_model_add_layer(model, fit_with_a_penalty, NULL, 0, "last");
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_trainer_options options = {.ranks = 2, .replicas = 2, .optimizer = stc_sgd(1)};
    EXPECT_OK(stc_trainer_create(model, batch, &options, &trainer));
    double w = 2;
    for (int step = 0; step < 3; step++) {
        double strength = ldexp(0.125, -step);
        stc_result result;
        if (step)
            EXPECT_OK(stc_trainer_set_scalar(trainer, "strength", strength));
        EXPECT_OK(stc_trainer_step(trainer, batch, &result));
        cr_assert_eq(result.terms[1].sum / (double)result.terms[1].count, strength * 3 * w * w);
        w -= 2 * strength * w;
        stc_tensor actual = trainer_weights(trainer, 0);
        cr_assert_eq(stc_tensor_get(&actual, 2), w);
    }
    EXPECT_ERROR(stc_trainer_set_scalar(trainer, "strenght", 1), STC_INVALID,
                 "no scalar 'strenght'");
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
}

// Parameter 0 is tied across the stages. With f16 its gradient lies scaled.
Test(loop, a_gradient_that_is_written_is_the_one_that_the_update_takes) {
    const net *n = transformer(STC_F32, 1);
    stc_batch batch = token_batch(5, 3, 1);
    stc_tensor given = random_tensor(n->weights[0].type, 7);
    for (int variant = 0; variant < 4; variant++) {
        stc_trainer *trainer = net_trainer(
            n, batch,
            (stc_trainer_options){
                .ranks = 2,
                .replicas = 1 + variant,
                .sharding.strategy = STC_SHARD_NONE + variant % 3,
                .precision = {.parameters = variant % 2 ? STC_F16 : STC_F32, .loss_scale = 8},
                .optimizer = stc_sgd(1)});
        stc_trainer_synchronize(trainer, variant != 2);
        EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
        EXPECT_OK(stc_trainer_write(trainer, STC_GRADIENT, (stc_parameter){1}, 0,
                                    stc_type_elements(given.type), given.data));
        stc_tensor read = trainer_gradient(trainer, 0), expected = lasting_copy(&n->weights[0]);
        expect_close(&read, &given, 0, "the gradient");
        EXPECT_OK(stc_trainer_update(trainer, NULL));
        for (int64_t i = 0; i < stc_type_elements(given.type); i++)
            stc_tensor_set(&expected, i, stc_tensor_get(&expected, i) - stc_tensor_get(&given, i));
        stc_tensor actual = trainer_weights(trainer, 0);
        expect_close(&actual, &expected, 0, "the weights");
        stc_trainer_destroy(trainer);
    }
}

Test(loop, two_rounds_of_four_micro_batches_give_the_bits_of_one_round_of_eight) {
    net *n = transformer(STC_F32, 1);
    n->dropout = 0.1;
    stc_batch whole = token_batch(8, 3, 1);
    stc_batch_tensor halves[2][2];
    for (int i = 0; i < 4; i++) {
        stc_batch_tensor *half = &halves[i / 2][i % 2];
        *half = whole.tensors[i % 2];
        half->type.shape[0] = 4;
        half->data = (const char *)half->data + i / 2 * stc_type_bytes(half->type);
    }
    stc_trainer_options options = {.ranks = 2, .optimizer = stc_sgd(1)};
    stc_trainer *once = net_trainer(n, whole, options), *twice = net_trainer(n, whole, options);
    EXPECT_OK(stc_trainer_step(once, whole, NULL));
    for (int i = 0; i < 2; i++)
        EXPECT_OK(stc_trainer_announce(twice, (stc_batch){halves[i], 2}));
    for (int i = 0; i < 2; i++)
        EXPECT_OK(stc_trainer_backward(twice, (stc_batch){halves[i], 2}, NULL));
    EXPECT_OK(stc_trainer_update(twice, NULL));
    for (int i = 0; i < n->parameter_count; i++) {
        stc_tensor actual = trainer_weights(twice, i), expected = trainer_weights(once, i);
        expect_close(&actual, &expected, 0, "a weight");
    }
    stc_trainer_destroy(once);
    stc_trainer_destroy(twice);
}

// A loss that is the sum of weight * x has x for its gradient.
static void weigh(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value x = net_input(c, c->argument ? "y" : "x");
    net_loss(c, "sum", stc_sum(c->graph, stc_multiply(c->graph, x, net_use(c, c->argument))),
             STC_PER_STEP, NULL);
}

static stc_batch sparse_batch(int64_t rows, float first_x, float other_x, float y) {
    stc_batch batch = vector_batch(STC_F32, rows, 1);
    for (int64_t i = 0; i < rows * WIDTH; i++) {
        ((float *)batch.tensors[0].data)[i] = i % WIDTH ? 0 : i ? other_x : first_x;
        ((float *)batch.tensors[1].data)[i] = i % WIDTH ? 0 : y;
    }
    return batch;
}

static net *two_weighings(void) {
    net *n = net_create(STC_F32);
    for (int i = 0; i < 2; i++)
        net_add_layer(n, weigh, net_add_parameter(n, 0, WIDTH));
    return n;
}

Test(loop, stage_norms_of_3_and_4_make_5_and_a_clip_at_1_scales_both_by_a_fifth) {
    const net *n = two_weighings();
    stc_batch batch = sparse_batch(1, 3, 3, 4);
    stc_trainer_options options = {.ranks = 2, .optimizer = stc_sgd(1)};
    options.optimizer.clip = 1;
    stc_trainer *trainer = net_trainer(n, batch, options);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_assert_eq(result.gradient_norm, 5);
    for (int i = 0; i < 2; i++) {
        stc_tensor after = trainer_weights(trainer, i);
        cr_assert_float_eq(stc_tensor_get(&n->weights[i], 0) - stc_tensor_get(&after, 0),
                           0.2 * (3 + i), 1e-6);
    }
    stc_trainer_destroy(trainer);
}

// In bf16, 256 + 1 is 256. The loss is divided by 512 micro-batches, of which 255 add nothing.
Test(loop, in_bf16_256_and_then_256_ones_add_up_to_512) {
    stc_batch batch = sparse_batch(512, 256, 1, 0);
    for (int64_t row = 257; row < 512; row++)
        ((float *)batch.tensors[0].data)[row * WIDTH] = 0;
    stc_trainer *trainer =
        net_trainer(two_weighings(), batch,
                    (stc_trainer_options){.ranks = 2, .precision.parameters = STC_BF16});
    EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
    stc_tensor gradient = trainer_gradient(trainer, 0);
    cr_assert_eq(stc_tensor_get(&gradient, 0) * 512, 512);
    stc_trainer_destroy(trainer);
}
