#include "run/toy_run.h"

#include <math.h>

SCRATCH_SUITE(evaluation);

// One term is counted by rows and the other by elements of a weight, so their counts differ.
static void two_losses(stc_graph *g, const void *data, stc_tuple *tuple) {
    stc_value x = stc_batch_input(g, "x"), none = {0};
    stc_value y = stc_linear(g, x, stc_use(g, *(const stc_parameter *)data), none);
    stc_add_loss(g, "fit", stc_squared_error(g, y, x), STC_PER_ROW, NULL);
    stc_add_loss(g, "size", stc_sum(g, y), STC_PER_ELEMENT, "x");
    *tuple = (stc_tuple){1, {y}};
}

static stc_model *model;
static stc_trainer *trainer;

static void start_trainer(void) {
    must_succeed(stc_model_create(&model));
    stc_parameter weight = stc_model_add_parameter(model, STC_TYPE(STC_F32, TOY_WIDTH, TOY_WIDTH),
                                                   (stc_parameter_options){.deviation = 1}, "w");
    stc_model_add_layer(model, two_losses, &weight, sizeof weight, "only");
    stc_trainer_options options = {.purpose = STC_EVALUATE, .threads = 1};
    must_succeed(stc_trainer_create(model, toy_batch(TOY_ROWS), &options, &trainer));
}

static void stop_trainer(void) {
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
}

// The toy's four rows, as three and then one.
static stc_status uneven_batch(void *context, int64_t number, stc_batch *out_batch) {
    stc_batch_tensor *tensor = context;
    *tensor = toy_batch(number == 1 ? 3 : 1).tensors[0];
    tensor->data = (const float *)tensor->data + (number == 1 ? 0 : 3 * TOY_WIDTH);
    *out_batch = (stc_batch){tensor, 1};
    return STC_OK;
}

Test(evaluation, uneven_batches_give_the_loss_of_one_large_one) {
    start_trainer();
    stc_evaluation evaluation = {.data = {.get = uneven_batch, .context = &(stc_batch_tensor){0}},
                                 .batches = 2};
    stc_evaluation_result result;
    stc_result whole;
    must_succeed(stc_evaluation_prepare(trainer, &evaluation));
    must_succeed(stc_evaluation_run(trainer, &evaluation, &result));
    must_succeed(stc_trainer_evaluate(trainer, toy_batch(TOY_ROWS), &whole));
    cr_expect(!result.interrupted && result.tokens == TOY_ROWS);
    cr_expect_float_eq(result.loss, whole.loss, 1e-12);
    stop_trainer();
}

static void stop_at_once(void *requests, const stc_evaluation_result *so_far) {
    cr_expect_eq(so_far->tokens, 3);
    stc_request_stop(requests, 1);
}

Test(evaluation, a_request_or_a_deadline_interrupts_it_between_batches) {
    start_trainer();
    stc_requests requests = {0};
    stc_evaluation evaluation = {.data = {.get = uneven_batch, .context = &(stc_batch_tensor){0}},
                                 .batches = 2,
                                 .requests = &requests,
                                 .progress = stop_at_once,
                                 .context = &requests};
    stc_evaluation_result result;
    must_succeed(stc_evaluation_run(trainer, &evaluation, &result));
    cr_expect(result.interrupted && result.tokens == 3);

    evaluation.requests = NULL;
    evaluation.deadline = stc_clock_seconds() - 1;
    must_succeed(stc_evaluation_run(trainer, &evaluation, &result));
    cr_expect(result.interrupted && isnan(result.loss));
    must_refuse(stc_evaluation_run(trainer, &(stc_evaluation){0}, &result), "needs .data");
    stop_trainer();
}

Test(evaluation, a_run_evaluates_when_it_is_due_and_at_its_end_and_that_changes_no_weight) {
    toy_run evaluated = toy_run_in("evaluated"), plain = toy_run_in("plain");
    evaluated.loop.no_checkpoints = true;
    must_succeed(toy_run_start(&evaluated));
    cr_expect_str_eq(evaluated.events, "Bb...e...e..e");

    plain.loop.eval_data.get = NULL;
    plain.loop.eval_batches = plain.loop.eval_every.steps = 0;
    must_succeed(toy_run_start(&plain));
    cr_expect(plain.state.finished && !plain.state.best_step);
    cr_expect(same_contents("evaluated/model/model.safetensors", "plain/model/model.safetensors"));
}

// A batch with "extra" has one more term, which is added before the other.
static void optional_loss(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_value x = stc_batch_input(g, "x");
    if (stc_batch_has(g, "extra"))
        stc_add_loss(g, "extra", stc_sum(g, stc_batch_input(g, "extra")), STC_PER_ROW, NULL);
    stc_add_loss(g, "always", stc_sum(g, x), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {x}};
}

static stc_status batch_with_extra_if_second(void *context, int64_t number, stc_batch *out_batch) {
    static const float x[] = {1, 3}, extra = 100;
    stc_batch_tensor *tensors = context;
    tensors[0] = (stc_batch_tensor){"x", STC_TYPE(STC_F32, 1, 1), &x[number - 1], 0};
    tensors[1] = (stc_batch_tensor){"extra", STC_TYPE(STC_F32, 1, 1), &extra, 0};
    *out_batch = (stc_batch){tensors, (int)number};
    return STC_OK;
}

Test(evaluation, a_term_that_only_some_batches_have_is_divided_by_its_own_count) {
    stc_batch_tensor tensors[2];
    stc_batch example;
    must_succeed(batch_with_extra_if_second(tensors, 1, &example));
    must_succeed(stc_model_create(&model));
    stc_model_add_layer(model, optional_loss, NULL, 0, "only");
    stc_trainer_options options = {.purpose = STC_EVALUATE, .threads = 1};
    must_succeed(stc_trainer_create(model, example, &options, &trainer));
    stc_evaluation evaluation = {.data = {.get = batch_with_extra_if_second, .context = tensors},
                                 .batches = 2};
    stc_evaluation_result result;
    must_succeed(stc_evaluation_run(trainer, &evaluation, &result));
    cr_expect_eq(result.loss, 102, "%g", result.loss);
    cr_expect_eq(result.tokens, 2);
    stop_trainer();
}
