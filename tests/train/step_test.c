// A whole step queues its update before the host has seen the loss. It must end as its halves do.
#include "support/samples.h"

#include <math.h>

// With two replicas, the last row is past the losses that are checked first for infinities.
enum { ROWS = 70, WEIGHTS = 2 };

static stc_status step_in_halves(stc_trainer *trainer, stc_batch batch, stc_result *out_result) {
    STC_TRY(stc_trainer_backward(trainer, batch, out_result));
    return stc_trainer_update(trainer, out_result);
}

static stc_trainer *four_ranks(const net *n, stc_batch example, bool synchronized) {
    stc_trainer *trainer = net_trainer(n, example,
                                       (stc_trainer_options){.layers_per_stage = (int[]){2, 2},
                                                             .stage_count = 2,
                                                             .replicas = 2,
                                                             .sharding.strategy = STC_SHARD_FULL,
                                                             .optimizer = stc_adamw(0.01)});
    stc_trainer_synchronize(trainer, synchronized);
    return trainer;
}

static void expect_same_state(stc_trainer *actual, stc_trainer *expected) {
    const stc_state states[] = {STC_WEIGHTS, STC_GRADIENT, STC_FIRST_MOMENT, STC_SECOND_MOMENT};
    for (int i = 0; i < WEIGHTS; i++) {
        for (int k = 0; k < STC_COUNT(states); k++) {
            stc_tensor found = trainer_state(actual, states[k], i);
            stc_tensor wanted = trainer_state(expected, states[k], i);
            expect_close(&found, &wanted, 0, "the state");
        }
        cr_assert_eq(stc_trainer_updates(actual, (stc_parameter){i + 1}),
                     stc_trainer_updates(expected, (stc_parameter){i + 1}));
    }
}

Test(step, a_bad_loss_on_one_rank_stops_every_ranks_update_though_all_gradients_are_finite) {
    const struct {
        stc_dtype dtype;
        int row;
        double value;
        const char *words;
    } cases[] = {
        {STC_F32, 0, NAN, "step 2: the loss is NaN"},
        {STC_F32, ROWS - 1, -INFINITY, "step 2: the loss is infinite"},
        {STC_F64, ROWS - 2, NAN, "step 2: the loss is NaN"},
        {STC_F64, 3, 1e308, "step 2: the loss is infinite"}, // two of these would overflow
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        const net *n = bystander_net(cases[i].dtype);
        stc_batch good = vector_batch(n->dtype, ROWS, 1), bad = vector_batch(n->dtype, ROWS, 2);
        stc_tensor_set(&(stc_tensor){bad.tensors[1].type, (void *)bad.tensors[1].data},
                       (int64_t)cases[i].row * WIDTH, cases[i].value);
        stc_trainer *calm = four_ranks(n, good, i % 2), *shaken = four_ranks(n, good, i % 2);
        stc_result expected, result;
        for (int round = 0; round < 2; round++) {
            EXPECT_OK(step_in_halves(calm, good, &expected));
            EXPECT_OK(stc_trainer_step(shaken, good, &result));
            cr_assert(result.step == round + 1 && result.loss == expected.loss &&
                      result.gradient_norm == expected.gradient_norm);
            if (round)
                break;
            EXPECT_ERROR(step_in_halves(shaken, bad, &result), STC_NOT_FINITE, cases[i].words);
            EXPECT_ERROR(stc_trainer_step(shaken, bad, &result), STC_NOT_FINITE, cases[i].words);
            cr_assert(!isfinite(result.loss) && result.gradient_norm == 0);
        }
        expect_same_state(shaken, calm);
        stc_trainer_destroy(calm);
        stc_trainer_destroy(shaken);
    }
}

static void expect_same_timeline(stc_timeline actual, stc_timeline expected) {
    cr_assert(actual.count == expected.count && actual.pass_count == expected.pass_count);
    for (int64_t i = 0; i < actual.count; i++) {
        const stc_span *a = &actual.spans[i], *b = &expected.spans[i];
        cr_assert(a->kind == b->kind && a->rank == b->rank && a->stage == b->stage &&
                  a->micro_batch == b->micro_batch && a->step == b->step && a->pass == b->pass &&
                  a->unit == b->unit && a->start <= a->end);
    }
    for (int i = 0; i < actual.pass_count; i++)
        cr_assert_eq(actual.passes[i].updated, expected.passes[i].updated);
}

Test(step, a_traced_one_has_the_bits_of_an_untraced_one_and_the_timeline_of_its_halves) {
    const net *n = bystander_net(STC_F32);
    stc_batch good = vector_batch(n->dtype, 5, 1), bad = vector_batch(n->dtype, 5, 2);
    stc_tensor_set(&(stc_tensor){bad.tensors[1].type, (void *)bad.tensors[1].data}, 0, NAN);
    for (int synchronized = 0; synchronized < 2; synchronized++) {
        stc_trainer *traced = four_ranks(n, good, synchronized);
        stc_trainer *halved = four_ranks(n, good, synchronized);
        stc_trainer *untraced = four_ranks(n, good, synchronized);
        stc_trainer_record(traced, true);
        stc_trainer_record(halved, true);
        for (int round = 0; round < 2; round++) {
            EXPECT_ERROR(stc_trainer_step(traced, bad, NULL), STC_NOT_FINITE, "the loss is NaN");
            EXPECT_ERROR(step_in_halves(halved, bad, NULL), STC_NOT_FINITE, "the loss is NaN");
            EXPECT_OK(stc_trainer_step(traced, good, NULL));
            EXPECT_OK(step_in_halves(halved, good, NULL));
            EXPECT_OK(stc_trainer_step(untraced, good, NULL));
        }
        expect_same_state(traced, untraced);
        expect_same_timeline(stc_trainer_timeline(traced), stc_trainer_timeline(halved));
        stc_trainer_destroy(traced);
        stc_trainer_destroy(halved);
        stc_trainer_destroy(untraced);
    }
}

static void add_uncounted_nan(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    net_loss(c, "void", stc_fill(c->graph, STC_SCALAR(STC_F32), NAN), STC_PER_TARGET, "targets");
}

Test(step, a_term_with_nothing_to_count_cannot_stop_the_update) {
    net *n = dense_net(STC_F32, 2);
    n->layers[1].forward = add_uncounted_nan;
    stc_batch vectors = vector_batch(STC_F32, 2, 1);
    stc_batch_tensor tensors[] = {
        vectors.tensors[0],
        vectors.tensors[1],
        {.name = "targets", .type = STC_TYPE(STC_I32, 2), .data = (int32_t[]){-100, -100}},
    };
    stc_batch batch = {tensors, STC_COUNT(tensors)};
    stc_trainer *whole = four_ranks(n, batch, true), *halved = four_ranks(n, batch, true);
    EXPECT_OK(stc_trainer_step(whole, batch, NULL));
    EXPECT_OK(step_in_halves(halved, batch, NULL));
    cr_assert_eq(stc_trainer_updates(whole, (stc_parameter){1}), 1);
    expect_same_state(whole, halved);
    stc_trainer_destroy(whole);
    stc_trainer_destroy(halved);
}

Test(step, it_may_take_the_last_of_several_announced_batches_and_updates_no_sooner) {
    const net *n = dense_net(STC_F32, 2);
    stc_batch batches[] = {vector_batch(STC_F32, 4, 1), vector_batch(STC_F32, 3, 2)};
    stc_trainer *whole = four_ranks(n, batches[0], false);
    stc_trainer *halved = four_ranks(n, batches[0], false);
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(stc_trainer_announce(whole, batches[i]));
        EXPECT_OK(stc_trainer_announce(halved, batches[i]));
    }
    EXPECT_ERROR(stc_trainer_step(whole, batches[0], NULL), STC_INVALID, "1 of its 2 batches");
    EXPECT_OK(stc_trainer_step(whole, batches[1], NULL));
    EXPECT_OK(stc_trainer_backward(halved, batches[0], NULL));
    EXPECT_OK(step_in_halves(halved, batches[1], NULL));
    expect_same_state(whole, halved);
    stc_trainer_destroy(whole);
    stc_trainer_destroy(halved);
}
