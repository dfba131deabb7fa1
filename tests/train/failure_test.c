// A run never hangs, and every failure names its place and cause.
#include "support/probe.h"
#include "support/samples.h"

#include "base/threads/event_count.h"

#include <math.h>

TestSuite(failure, .timeout = 120);

static probe planted;

static void probed(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    tuple->values[0] = apply_probe(c->graph, planted, tuple->values[0]);
}

// Five layers, with the probe in the third.
static stc_trainer *probed_trainer(stc_batch batch, int ranks, double timeout) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < 3; i++)
        net_add_layer(n, i == 1 ? probed : dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fit_y, 0);
    return net_trainer(
        n, batch,
        (stc_trainer_options){.layers_per_stage = ranks == 3 ? (int[]){2, 1, 2} : NULL,
                              .stage_count = 3,
                              .ranks = ranks,
                              .timeout = timeout,
                              .optimizer = stc_adamw(0.1)});
}

static stc_status fail_third_backward(const probe *self, const stc_call *call) {
    (void)call;
    int *backwards = self->context;
    return self->backward && ++*backwards == 3 ? stc_fail(STC_IO_FAILED, "the fuse blew") : STC_OK;
}

Test(failure, an_op_that_fails_on_one_stage_ends_every_stage_with_that_cause) {
    int backwards = 0;
    planted = (probe){.notify = fail_third_backward, .context = &backwards};
    stc_batch batch = vector_batch(STC_F32, 8, 1);
    stc_trainer *trainer = probed_trainer(batch, 3, 3600);
    const char *cause = "rank 1: stage 1, micro-batch 2, backward of layer 'layer2': probe(f32[1, "
                        "12]): the fuse blew";
    stc_result result;
    float weight = 0;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, &result), STC_IO_FAILED, cause);
    EXPECT_ERROR(stc_trainer_step(trainer, batch, &result), STC_IO_FAILED, cause);
    EXPECT_ERROR(stc_trainer_read_weights(trainer, (stc_parameter){1}, 0, 1, &weight),
                 STC_IO_FAILED, cause);
    cr_assert_eq(backwards, 3);
    stc_trainer_destroy(trainer);
}

static stc_event_count release;

static stc_status hang(const probe *self, const stc_call *call) {
    (void)self, (void)call;
    stc_event_count_wait(&release, 0, 0, INFINITY);
    return STC_OK;
}

static void expect_abandonment(int ranks, const char *words) {
    planted = (probe){.notify = hang};
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_trainer *trainer = probed_trainer(batch, ranks, 1);
    stc_result result;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, &result), STC_TIMED_OUT, words);
    stc_trainer_destroy(trainer);

    // The rank comes back to a trainer that has been destroyed, and must find its memory intact.
    stc_event_count_notify(&release);
    stc_event_count never = {0};
    stc_event_count_wait(&never, 0, 0, stc_clock_seconds() + 0.5);
}

Test(failure, a_rank_that_is_stuck_is_named_and_abandoned_at_the_deadline) {
    expect_abandonment(3,
                       "Rank 1 has been silent for 1.0 s (stage 1, micro-batch 0, forward of layer "
                       "'layer2'). Rank 0 is waiting for rank 1 to send in a transfer of gradients "
                       "(stage 0, micro-batch 0). Rank 2 is waiting for rank 1 to send in a "
                       "transfer of activations (stage 2, micro-batch 0). Rank 1 was abandoned");
}

Test(failure, so_is_the_only_rank_which_nobody_else_waits_for) {
    expect_abandonment(1, "no rank has made progress for 1 s");
}

static stc_status dawdle(const probe *self, const stc_call *call) {
    (void)self, (void)call;
    stc_event_count_wait(&release, 0, 0, stc_clock_seconds() + 0.05);
    return STC_OK;
}

Test(failure, a_rank_may_wait_past_the_timeout_for_one_that_is_working) {
    planted = (probe){.notify = dawdle};
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, probed, 0);
    net_add_layer(n, fit_y, 0);
    stc_batch batch = vector_batch(STC_F32, 30, 1);
    stc_trainer *trainer =
        net_trainer(n, batch,
                    (stc_trainer_options){.layers_per_stage = (int[]){2, 2},
                                          .stage_count = 2,
                                          .timeout = 1,
                                          .scheduler = stc_scheduler_find("gpipe")});
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
}

// The run that met a bad step must go on exactly as one that never did.
static void expect_recovery(stc_trainer *shaken, stc_batch good) {
    stc_trainer *calm = probed_trainer(good, 3, 3600);
    stc_result result;
    EXPECT_OK(stc_trainer_step(calm, good, &result));
    EXPECT_OK(stc_trainer_step(calm, good, &result));
    EXPECT_OK(stc_trainer_step(shaken, good, &result));
    cr_assert_eq(result.step, 2);
    for (int i = 0; i < 3; i++) {
        stc_tensor actual = trainer_weights(shaken, i);
        stc_tensor expected = trainer_weights(calm, i);
        expect_close(&actual, &expected, 0, "a weight");
    }
    stc_trainer_destroy(calm);
    stc_trainer_destroy(shaken);
}

static stc_status spoil_gradient(const probe *self, const stc_call *call) {
    if (self->backward && *(const bool *)self->context)
        stc_tensor_set(&call->outputs[0], 0, INFINITY);
    return STC_OK;
}

Test(failure, a_loss_or_a_gradient_that_is_not_finite_names_its_step_and_changes_nothing) {
    for (int in_loss = 0; in_loss < 2; in_loss++) {
        bool spoiling = false;
        planted = (probe){.notify = spoil_gradient, .context = &spoiling};
        stc_batch good = vector_batch(STC_F32, 4, 1);
        stc_batch bad = vector_batch(STC_F32, 4, 1);
        ((float *)bad.tensors[0].data)[20] = in_loss ? NAN : 0;
        stc_trainer *trainer = probed_trainer(good, 3, 3600);
        stc_result result;
        EXPECT_OK(stc_trainer_step(trainer, good, &result));
        spoiling = !in_loss;
        EXPECT_ERROR(stc_trainer_step(trainer, bad, &result), STC_NOT_FINITE,
                     in_loss ? "step 2: the loss is NaN" : "step 2: the gradient norm is NaN");
        spoiling = false;
        expect_recovery(trainer, good);
    }
}

static stc_status lose_weights(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    (void)context, (void)first, (void)count, (void)out_data;
    return stc_fail(STC_INVALID, "the file has no '%s'", parameter->name);
}

Test(failure, weights_that_cannot_be_read_fail_the_creation) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 1), &model));
    stc_trainer_options options = {.ranks = 2, .weights.read = lose_weights};
    EXPECT_ERROR(stc_trainer_create(model, token_batch(2, 2, 1), &options, &trainer), STC_INVALID,
                 "the file has no 'p0'");
    stc_model_destroy(model);
}
