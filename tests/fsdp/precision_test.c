#include "support/probe.h"
#include "support/world.h"

#include <string.h>

// Three layers of 16-bit rounding, each way: a few units of bf16's 2^-8, or of f16's 2^-11.
Test(precision, gradients_are_those_of_f32_to_16_bit_rounding_and_master_weights_take_tiny_steps) {
    const net *n = dense_net(STC_F32, 3);
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    const outcome *plain = net_run_plain(n, n->weights, batch);
    for (int variant = 0; variant < 2 * STRATEGIES; variant++) {
        stc_trainer_options options = {
            .ranks = 2,
            .replicas = 4,
            .sharding = sharding_number(variant / 2, 4),
            .optimizer = stc_sgd(1e-5),
            .precision = {.parameters = variant % 2 ? STC_F16 : STC_BF16, .loss_scale = 1024}};
        stc_trainer *trainer = net_trainer(n, batch, options);
        stc_result trained, evaluated;
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, &evaluated));
        EXPECT_OK(stc_trainer_backward(trainer, batch, &trained));
        cr_assert(trained.loss == evaluated.loss &&
                  trained.loss != stc_tensor_get(&plain->output, 0));
        stc_tensor gradient = trainer_gradient(trainer, 0);
        expect_close(&gradient, &plain->gradients[0], variant % 2 ? 0x1p-11 : 0x1p-8, "a gradient");
        EXPECT_OK(stc_trainer_update(trainer, NULL));
        stc_tensor expected = lasting_copy(&n->weights[0]), actual = trainer_weights(trainer, 0);
        for (int64_t e = 0; e < stc_type_elements(expected.type); e++)
            stc_tensor_set(&expected, e,
                           stc_tensor_get(&expected, e) - 1e-5 * stc_tensor_get(&gradient, e));
        expect_close(&actual, &expected, 0x1p-23, "a weight");
        stc_trainer_destroy(trainer);
    }
}

static stc_status keep_output(const probe *self, const stc_call *call) {
    if (!self->backward)
        *(stc_tensor *)self->context = lasting_copy(&call->inputs[0]);
    return STC_OK;
}

static stc_tensor last_output;

static void dense_with_dropout(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_dropout(c->graph, tuple->values[0], c->net->dropout);
    dense(c, tuple);
    tuple->values[0] = apply_probe(
        c->graph, (probe){.notify = keep_output, .context = &last_output}, tuple->values[0]);
}

static stc_tensor output_of(stc_mode mode, double dropout, stc_trainer_options options) {
    net *n = dense_net(STC_F32, 2);
    n->layers[2].forward = dense_with_dropout;
    n->dropout = dropout;
    stc_batch batch = vector_batch(STC_F32, 1, 1); // so one rank runs the probe, once
    stc_trainer *trainer = net_trainer(n, batch, options);
    EXPECT_OK(
        (mode == STC_TRAIN ? stc_trainer_backward : stc_trainer_evaluate)(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
    return last_output;
}

Test(precision, evaluation_gives_the_outputs_of_a_training_forward_without_dropout) {
    const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    for (int variant = 0; variant < 3 * STRATEGIES; variant++) {
        stc_trainer_options options = {.replicas = 2,
                                       .sharding = sharding_number(variant / 3, 2),
                                       .precision.parameters = dtypes[variant % 3]};
        stc_tensor expected = output_of(STC_TRAIN, 0, options);
        stc_tensor evaluated = output_of(STC_EVALUATE, 0.5, options);
        stc_tensor dropped = output_of(STC_TRAIN, 0.5, options);
        expect_close(&evaluated, &expected, 0, "the outputs");
        cr_assert_neq(stc_tensor_get(&dropped, 0), stc_tensor_get(&expected, 0));
    }
}

static stc_dtype seen[3];

static void note_dtypes(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    stc_value values[] = {tuple->values[0], net_use(c, 0), net_use(c, 1)};
    for (int i = 0; i < 3; i++)
        seen[i] = stc_value_type(c->graph, values[i]).dtype;
}

Test(precision, parameters_and_buffers_have_types_of_their_own) {
    net *n = dense_net(STC_F32, 1);
    n->layers[0].forward = note_dtypes;
    n->options[net_add_parameter(n, 0, 3)].buffer = true;
    stc_trainer_options options = {.precision = {.parameters = STC_BF16, .buffers = STC_F16}};
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 1, 1), options);
    cr_assert(seen[0] == STC_BF16 && seen[1] == STC_BF16 && seen[2] == STC_F16);
    stc_tensor buffer = trainer_weights(trainer, 1);
    expect_close(&buffer, &n->weights[1], 0, "the buffer as it is stored");
    stc_trainer_destroy(trainer);
}

static stc_tensor train_in_pure_f16(int strategy, unsigned offload) {
    const net *n = dense_net(STC_F16, 2);
    stc_batch batch = vector_batch(STC_F16, 2, 1);
    stc_trainer *trainer =
        net_trainer(n, batch,
                    (stc_trainer_options){.replicas = 2,
                                          .offload = offload,
                                          .sharding = sharding_number(strategy, 2),
                                          .optimizer = stc_sgd(0.5)});
    cr_assert_eq(stc_trainer_local_bytes(trainer, STC_WEIGHTS, 0, 0), strategy ? 2048 : 4096);
    for (int step = 0; step < 3; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_tensor weights = trainer_weights(trainer, 0);
    cr_assert(weights.type.dtype == STC_F16 &&
              stc_tensor_get(&weights, 1) != stc_tensor_get(&n->weights[0], 1));
    stc_trainer_destroy(trainer);
    return weights;
}

Test(precision, pure_f16_with_no_master_copy_equals_ddp_with_and_without_offload) {
    stc_tensor expected = train_in_pure_f16(0, 0);
    for (int variant = 1; variant < 2 * STRATEGIES; variant++) {
        stc_tensor actual = train_in_pure_f16(variant / 2, variant % 2 * ALL_OFFLOADS);
        expect_close(&actual, &expected, 0, "the weights");
    }
}

static bool overflowing;

static stc_status overflow(const probe *self, const stc_call *call) {
    if (self->backward && overflowing)
        stc_tensor_set(&call->outputs[0], 0, 1e6); // beyond f16
    return STC_OK;
}

static void fragile(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    tuple->values[0] = apply_probe(c->graph, (probe){.notify = overflow}, tuple->values[0]);
}

Test(precision, an_overflow_on_one_stage_skips_the_step_everywhere_and_the_scale_recovers) {
    net *n = dense_net(STC_F32, 2);
    n->layers[1].forward = fragile;
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_trainer *trainer = net_trainer(
        n, batch,
        (stc_trainer_options){
            .layers_per_stage = (int[]){2, 2},
            .stage_count = 2,
            .replicas = 2,
            .optimizer = stc_adamw(0.01),
            .precision = {.parameters = STC_F16, .loss_scale = 256, .growth_steps = 2}});
    const double scales[] = {256, 256, 128, 128, 256};
    const stc_state states[] = {STC_WEIGHTS, STC_FIRST_MOMENT, STC_SECOND_MOMENT};
    for (int step = 0; step < STC_COUNT(scales); step++) {
        stc_tensor before[2][STC_COUNT(states)]; // each stage has one parameter
        for (int stage = 0; stage < 2; stage++)
            for (int i = 0; i < STC_COUNT(states); i++)
                before[stage][i] = trainer_state(trainer, states[i], stage);
        stc_result result;
        overflowing = step == 1;
        EXPECT_OK(stc_trainer_step(trainer, batch, &result));
        cr_assert(result.overflowed == overflowing && result.loss_scale == scales[step] &&
                  result.step == step + 1);
        for (int stage = 0; stage < 2; stage++) {
            for (int i = 0; i < STC_COUNT(states); i++) {
                stc_tensor after = trainer_state(trainer, states[i], stage);
                size_t bytes = (size_t)stc_type_bytes(after.type);
                cr_assert_eq(memcmp(after.data, before[stage][i].data, bytes) == 0, overflowing);
            }
        }
    }
    cr_assert_eq(stc_trainer_updates(trainer, (stc_parameter){2}), 4);
    stc_trainer_destroy(trainer);
}
