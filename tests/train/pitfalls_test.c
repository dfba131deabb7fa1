// Cases in which pipeline trainers are known to go wrong.
#include "support/samples.h"

enum { POSITIONS = 100 };

static void sum_x(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value x = stc_multiply(c->graph, net_input(c, "x"), net_use(c, 0));
    net_loss(c, "mean", stc_sum(c->graph, x), STC_PER_TARGET, "targets");
}

// Its rows have 10 targets where x is 1, and 100 where it is 2.
static stc_batch ten_and_a_hundred_targets(void) {
    static float x[2][POSITIONS];
    static int32_t targets[2][POSITIONS];
    static stc_batch_tensor tensors[2];
    for (int at = 0; at < POSITIONS; at++) {
        x[0][at] = at < 10 ? 1 : 0;
        x[1][at] = 2;
        targets[0][at] = at < 10 ? 0 : STC_IGNORE;
    }
    tensors[0] = (stc_batch_tensor){"x", STC_TYPE(STC_F32, 2, POSITIONS), x, 0};
    tensors[1] = (stc_batch_tensor){"targets", STC_TYPE(STC_I32, 2, POSITIONS), targets, 0};
    return (stc_batch){tensors, 2};
}

static net *summing_net(void) {
    net *n = net_create(STC_F32);
    net_add_layer(n, sum_x, net_add_parameter(n, 0, POSITIONS));
    for (int at = 0; at < POSITIONS; at++)
        stc_tensor_set(&n->weights[0], at, 1);
    return n;
}

Test(pitfalls, the_loss_is_a_mean_over_targets_and_no_mean_of_micro_batches) {
    stc_batch batch = ten_and_a_hundred_targets();
    for (int replicas = 1; replicas <= 2; replicas++) {
        stc_trainer *trainer =
            net_trainer(summing_net(), batch, (stc_trainer_options){.replicas = replicas});
        stc_result result;
        EXPECT_OK(stc_trainer_step(trainer, batch, &result));
        cr_assert_eq(result.loss, 210.0 / 110);
        stc_trainer_destroy(trainer);
    }
}

static void sum_by_row_and_penalize(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value w = net_use(c, 0);
    net_loss(c, "rows", stc_sum(c->graph, stc_multiply(c->graph, net_input(c, "x"), w)),
             STC_PER_ROW, NULL);
    net_loss(c, "penalty", stc_sum(c->graph, stc_multiply(c->graph, w, w)), STC_PER_STEP, NULL);
}

Test(pitfalls, losses_per_token_and_per_row_have_their_own_divisors_and_a_penalty_counts_once) {
    stc_batch batch = ten_and_a_hundred_targets();
    net *n = summing_net();
    net_add_layer(n, sum_by_row_and_penalize, 0);
    stc_tensor expected = lasting_tensor(n->weights[0].type);
    for (int at = 0; at < POSITIONS; at++)
        stc_tensor_set(&expected, at, (at < 10 ? 3 : 2) * (1.0 / 110 + 1.0 / 2) + 2);
    for (int replicas = 1; replicas <= 3; replicas++) {
        stc_trainer *trainer =
            net_trainer(n, batch, (stc_trainer_options){.ranks = 2, .replicas = replicas});
        stc_result result;
        EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
        cr_assert_float_eq(result.loss, 210.0 / 110 + 210.0 / 2 + POSITIONS, 1e-12);
        stc_tensor gradient = trainer_gradient(trainer, 0);
        expect_close(&gradient, &expected, rounding_of(STC_F32), "the gradient");
        stc_trainer_destroy(trainer);
    }
}

Test(pitfalls, the_copies_of_a_tied_weight_stay_the_same_to_the_bit) {
    const net *n = transformer(STC_F32, 1);
    stc_trainer *trainer =
        net_trainer(n, token_batch(4, 3, 1),
                    (stc_trainer_options){.ranks = 2,
                                          .replicas = 2,
                                          .scheduler = stc_scheduler_find("1f1b"),
                                          .sharding.strategy = STC_SHARD_NONE,
                                          .optimizer = stc_adamw(0.01)});
    for (uint64_t step = 1; step <= 10; step++)
        EXPECT_OK(stc_trainer_step(trainer, token_batch(4, 3, step), NULL));
    stc_tensor expected = trainer_weights(trainer, 0);
    cr_assert_neq(stc_tensor_get(&expected, 0), stc_tensor_get(&n->weights[0], 0));
    for (int rank = 0; rank < 4; rank++) {
        stc_tensor copy = lasting_tensor(expected.type);
        EXPECT_OK(
            stc_trainer_read_shard(trainer, STC_WEIGHTS, (stc_parameter){1}, rank, copy.data));
        expect_close(&copy, &expected, 0, "a rank's copy");
    }
    stc_trainer_destroy(trainer);
}

Test(pitfalls, every_layer_runs_where_the_stages_do_not_divide_them) {
    stc_batch batch = vector_batch(STC_F64, 5, 1);
    expect_equals_plain(dense_net(STC_F64, 5 - 2), &batch, 1, (stc_trainer_options){.ranks = 2});
    expect_equals_plain(dense_net(STC_F64, 30 - 2), &batch, 1, (stc_trainer_options){.ranks = 4});
}

// The threads' transport buffers no send.
Test(pitfalls, four_interleaved_stages_on_two_ranks_finish_with_sends_that_block) {
    stc_batch batch = vector_batch(STC_F64, 5, 1);
    expect_equals_plain(dense_net(STC_F64, 4), &batch, 1,
                        (stc_trainer_options){.ranks = 2,
                                              .scheduler = stc_scheduler_find("interleaved"),
                                              .timeout = 60});
}

static void stash_and_go_on(net_context *c, stc_tuple *tuple) {
    read_x(c, tuple);
    dense(c, tuple);
    net_stash(c, 0, tuple->values[0]);
}

static void join_and_fit(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_multiply(c->graph, tuple->values[0], net_fetch(c, 0));
    fit_y(c, tuple);
}

Test(pitfalls, both_gradient_paths_add_up_where_the_first_stage_also_feeds_the_third) {
    net *n = net_create(STC_F64);
    net_add_layer(n, stash_and_go_on, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, join_and_fit, 0);
    stc_batch batch = vector_batch(STC_F64, 4, 1);
    expect_equals_plain(n, &batch, 1, (stc_trainer_options){.ranks = 3});
}
