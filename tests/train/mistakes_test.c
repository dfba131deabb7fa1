// Mistakes that would give a wrong number are refused, or reported where they may be meant.
#include "support/samples.h"

#include <criterion/redirect.h>
#include <stdio.h>
#include <string.h>

// net_trainer would fill in what these tests leave out.
static stc_trainer *bare_trainer(const net *n, stc_trainer_options options) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    EXPECT_OK(net_model(n, &model));
    EXPECT_OK(stc_trainer_create(model, vector_batch(STC_F32, 2, 1), &options, &trainer));
    stc_model_destroy(model);
    return trainer;
}

Test(mistakes, with_no_optimizer_an_update_is_refused_and_all_else_works) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer *trainer = bare_trainer(dense_net(STC_F32, 1), (stc_trainer_options){0});
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID, "no optimizer");
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
    EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
    EXPECT_ERROR(stc_trainer_update(trainer, NULL), STC_INVALID, "set .optimizer");
    stc_trainer_destroy(trainer);
}

Test(mistakes, a_learning_rate_of_zero_that_was_asked_for_is_none) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer *trainer =
        bare_trainer(dense_net(STC_F32, 1), (stc_trainer_options){.optimizer = stc_sgd(0)});
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_trainer_destroy(trainer);
}

static net *net_with_spare_parameters(void) {
    net *n = dense_net(STC_F32, 1);
    n->options[net_add_parameter(n, 0, WIDTH)].frozen = true;
    net_add_parameter(n, 0, WIDTH);
    net_add_parameter(n, 0, WIDTH);
    return n;
}

Test(mistakes, a_parameter_that_no_layer_uses_is_named_on_stderr, .init = cr_redirect_stderr) {
    stc_trainer_destroy(
        bare_trainer(net_with_spare_parameters(), (stc_trainer_options){.ranks = 2}));
    cr_assert_stderr_eq_str("stagecoach: warning: parameter 'p2' and 1 more will never be trained: "
                            "no layer uses it, or no "
                            "loss depends on it. If that is meant, declare it frozen\n");
}

static void count_warning(void *count, const char *warning) {
    *(int *)count += strstr(warning, "'p2'") ? 1 : 100;
}

Test(mistakes, or_to_the_programs_own_function_and_only_if_it_was_meant_to_train) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    int count = 0;
    stc_trainer_options options = {.warn = count_warning, .warn_context = &count};
    stc_trainer_destroy(net_trainer(dense_net(STC_F32, 2), batch, options));
    stc_trainer_destroy(net_trainer(net_with_spare_parameters(), batch, options));
    options.purpose = STC_EVALUATE;
    stc_trainer_destroy(net_trainer(net_with_spare_parameters(), batch, options));
    cr_assert_eq(count, 1);
}

static void drop_x(net_context *c, stc_tuple *tuple) {
    stc_value x = stc_dropout(c->graph, net_input(c, "x"), 0.5);
    net_loss(c, "sum", stc_sum(c->graph, x), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {x}};
}

Test(mistakes, dropout_on_a_tensor_whose_rows_are_not_axis_0_is_refused_whatever_its_sizes) {
    net *n = net_create(STC_F32);
    net_add_layer(n, drop_x, 0);
    for (int rows = 1; rows <= 4; rows++) {
        stc_batch_tensor x = {"x", STC_TYPE(STC_F32, 4, 4, WIDTH), .split_axis = 1};
        stc_trainer_options options = {.micro_batch_rows = rows};
        stc_trainer *trainer = NULL;
        EXPECT_ERROR(net_try_trainer(n, (stc_batch){&x, 1}, options, &trainer), STC_INVALID,
                     "the first axis of");
        x.split_axis = 0;
        stc_trainer_destroy(net_trainer(n, (stc_batch){&x, 1}, options));
    }
}

Test(mistakes, so_is_a_prediction_whose_first_axis_only_has_as_many_entries_as_the_rows) {
    net *n = net_create(STC_F32);
    net_add_layer(n, drop_x, 0);
    stc_batch_tensor x = {"x", STC_TYPE(STC_F32, 2, 4, WIDTH), .split_axis = 1};
    stc_trainer_options options = {.purpose = STC_PREDICT, .micro_batch_rows = 2};
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, (stc_batch){&x, 1}, options, &trainer), STC_INVALID,
                 "the first axis of a result must run over the batch's rows");
}

Test(mistakes, a_step_whose_batches_are_not_those_that_were_announced_is_dropped) {
    net *n = dense_net(STC_F32, 1);
    stc_batch small = vector_batch(STC_F32, 2, 1), large = vector_batch(STC_F32, 4, 2);
    stc_trainer_options options = {.optimizer = stc_sgd(0.1)};
    stc_trainer *shaken = net_trainer(n, large, options), *calm = net_trainer(n, large, options);
    EXPECT_OK(stc_trainer_announce(shaken, small));
    EXPECT_OK(stc_trainer_announce(shaken, small));
    EXPECT_OK(stc_trainer_backward(shaken, large, NULL));
    EXPECT_ERROR(stc_trainer_backward(shaken, small, NULL), STC_INVALID,
                 "those that were announced");

    EXPECT_OK(stc_trainer_step(shaken, large, NULL));
    EXPECT_OK(stc_trainer_step(calm, large, NULL));
    stc_tensor actual = trainer_weights(shaken, 0), expected = trainer_weights(calm, 0);
    expect_close(&actual, &expected, 0, "a weight");
    stc_trainer_destroy(shaken);
    stc_trainer_destroy(calm);
}
