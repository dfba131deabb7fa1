// What a run refuses before it takes a step.
#include "run/toy_run.h"

SCRATCH_SUITE(resume_checks);

static void refuses(toy_run toy, const char *cause) {
    must_refuse(toy_run_start(&toy), cause);
    cr_expect_str_empty(toy.events, "%s", cause);
}

static void begin_a_run(void) {
    toy_run toy = toy_run_in("run");
    toy.stop_after = 4;
    must_succeed(toy_run_start(&toy));
}

Test(resume_checks, a_changed_setting_is_refused_by_name_and_the_run_stays_as_it_was) {
    toy_run_whole();
    begin_a_run();
    toy_run changed[12];
    for (int index = 0; index < STC_COUNT(changed); index++)
        changed[index] = toy_run_resuming("run");
    changed[0].data_version = "two";
    refuses(changed[0],
            "cannot resume run: data_version was one and is now two, which would change "
            "the result; put it back, or add .allow_change data_version");
    changed[1].trainer.seed = 6;
    refuses(changed[1], "seed was 5 and is now 6");
    changed[2].trainer.optimizer = stc_sgd(0.01);
    refuses(changed[2], "and is now sgd with momentum 0");
    changed[3].trainer.micro_batch_rows = 2;
    refuses(changed[3], "micro_batch_rows was 1 and is now 2");
    changed[3].trainer.micro_batch_rows = 0;
    changed[3].trainer.usual_row_length = 8;
    refuses(changed[3], "usual_row_length was not set and is now 8");
    changed[4].rows = 2;
    refuses(changed[4], "batch.x was f32[4, 4] and is now f32[2, 4]");
    changed[5].loop.rates = &(stc_rate_schedule){.peak = 0.02};
    refuses(changed[5], "learning_rate was 0.01 and is now 0.02");
    changed[6].loop.rates = NULL;
    refuses(changed[6], "rates was cosine with minimum 0 and warmup_steps 2 and is now constant");
    changed[7].loop.steps = 3;
    refuses(changed[7], ".steps would end the run after step 3, but run has taken 4");
    changed[8].data_version = NULL;
    refuses(changed[8], "data_version was one and is now not set");
    changed[9].frozen = "bias1";
    refuses(changed[9], "frozen was no parameter and is now 1 parameter (fingerprint ");
    stc_rate_schedule longer = *changed[10].loop.rates;
    longer.total_steps *= 2;
    changed[10].loop.rates = &longer;
    refuses(changed[10], "total_steps was 8 and is now 16");
    must_succeed(toy_run_start(&changed[11]));
    expect_same_as_whole("run");
}

static void two_linears(stc_graph *g, const void *data, stc_tuple *tuple) {
    const stc_parameter *weights = data;
    stc_value x = stc_batch_input(g, "x"), y = x;
    for (int index = 0; index < 2; index++)
        y = stc_linear(g, y, stc_use(g, weights[index]), (stc_value){0});
    stc_add_loss(g, "fit", stc_squared_error(g, y, x), STC_PER_ROW, NULL);
    *tuple = (stc_tuple){1, {y}};
}

static stc_status resume_and_destroy(stc_model *model, stc_batch example,
                                     const stc_trainer_options *options,
                                     const stc_loop_options *loop) {
    stc_run *run = NULL;
    stc_trainer *trainer = NULL;
    must_succeed(stc_run_open(&(stc_run_options){.folder = "run", .resume = true}, &run));
    stc_status status = stc_run_create_trainer(run, model, example, options, &trainer);
    if (!status)
        status = stc_run_train(run, trainer, loop);
    stc_trainer_destroy(trainer);
    stc_run_close(run);
    stc_model_destroy(model);
    return status;
}

// Of the two parameters, number `grouped` is in the optimizer's one group.
static stc_status train_with_a_group(int grouped) {
    stc_model *model = NULL;
    stc_parameter weights[2];
    must_succeed(stc_model_create(&model));
    for (int index = 0; index < 2; index++)
        weights[index] = stc_model_add_parameter(
            model, STC_TYPE(STC_F32, TOY_WIDTH, TOY_WIDTH),
            (stc_parameter_options){.deviation = 0.1, .group = index == grouped}, "w%d", index);
    stc_model_add_layer(model, two_linears, weights, sizeof weights, "only");

    toy_run toy = toy_run_resuming("run");
    stc_trainer_options options = {.optimizer = stc_sgd(0.01),
                                   .groups = &(stc_optimizer_group){.rate_factor = 0.5},
                                   .group_count = 1};
    stc_loop_options loop = {.steps = 2, .data = {.get = toy_run_batch, .context = &toy}};
    return resume_and_destroy(model, toy_batch(TOY_ROWS), &options, &loop);
}

Test(resume_checks, a_group_that_has_other_parameters_is_refused) {
    must_succeed(train_with_a_group(0));
    must_refuse(train_with_a_group(1), "groups[0] was 1 parameter (fingerprint ");
    must_succeed(train_with_a_group(0));
}

static void bigram(stc_graph *g, const void *table, stc_tuple *tuple) {
    stc_value logits = stc_embedding(g, stc_use(g, *(const stc_parameter *)table),
                                     stc_batch_input(g, STC_INPUT_IDS));
    stc_add_loss(g, "loss", stc_cross_entropy(g, logits, stc_batch_input(g, STC_TARGETS)),
                 STC_PER_ROW, NULL);
    tuple->count = 0;
}

static stc_status get_ragged_batch(void *context, int64_t number, stc_batch *out_batch) {
    static const int32_t ids[2][4] = {{1, 2, 3, 0}, {3, 1, 0, 0}}, lengths[2] = {3, 2};
    stc_batch_tensor *tensors = context;
    (void)number;
    tensors[0] = (stc_batch_tensor){STC_INPUT_IDS, STC_TYPE(STC_I32, 2, 4), ids, 0};
    tensors[1] = (stc_batch_tensor){STC_TARGETS, STC_TYPE(STC_I32, 2, 4), ids, 0};
    tensors[2] = (stc_batch_tensor){STC_LENGTHS, STC_TYPE(STC_I32, 2), lengths, 0};
    *out_batch = (stc_batch){tensors, 3};
    return STC_OK;
}

static stc_status train_with_mean_length(double mean_length) {
    stc_model *model = NULL;
    must_succeed(stc_model_create(&model));
    stc_parameter table = stc_model_add_parameter(model, STC_TYPE(STC_F32, 4, 4),
                                                  (stc_parameter_options){0}, "table");
    stc_model_add_layer(model, bigram, &table, sizeof table, "only");

    stc_batch_tensor tensors[3];
    stc_batch example;
    must_succeed(get_ragged_batch(tensors, 0, &example));
    stc_trainer_options options = {.optimizer = stc_sgd(0.01),
                                   .row_lengths = STC_LENGTHS,
                                   .padding_free = true,
                                   .row_statistics.mean_length = mean_length};
    stc_loop_options loop = {.steps = 2, .data = {.get = get_ragged_batch, .context = tensors}};
    return resume_and_destroy(model, example, &options, &loop);
}

Test(resume_checks, other_statistics_of_padding_free_rows_are_refused) {
    must_succeed(train_with_mean_length(2.5));
    must_refuse(train_with_mean_length(3), "row_statistics was mean_length 2.5,");
    must_succeed(train_with_mean_length(2.5));
}

Test(resume_checks, a_change_that_is_allowed_takes_effect_and_holds_from_then_on) {
    begin_a_run();
    toy_run toy = toy_run_resuming("run");
    toy.options.allow_change =
        (const char *[]){"optimizer", "learning_rate", "rates", "total_steps", NULL};
    toy.trainer.optimizer = stc_sgd(0.125);
    toy.loop.rates = NULL;
    must_succeed(toy_run_start(&toy));
    cr_expect(toy.state.finished && toy.state.totals.last.lr == 0.125);
    refuses(toy_run_resuming("run"), "optimizer was sgd");
}

Test(resume_checks, a_run_is_replaced_only_on_request_and_its_steps_stay_until_the_new_one_ends) {
    begin_a_run();
    refuses(toy_run_in("run"), ".folder run already holds a run; add .resume to go on with it");
    toy_run toy = toy_run_in("run");
    toy.options.overwrite = true;
    toy.stop_after = 1;
    must_succeed(toy_run_start(&toy));
    cr_expect(exists("run/checkpoints/replaced/step-4"));
    toy = toy_run_resuming("run");
    must_succeed(toy_run_start(&toy));
    cr_expect(toy.state.first_step == 2 && !exists("run/checkpoints/replaced"));
}

Test(resume_checks, a_file_that_no_run_wrote_is_never_replaced) {
    put_text("mine/model/model.safetensors", "precious");
    toy_run toy = toy_run_in("mine");
    toy.options.overwrite = true;
    refuses(toy, "would replace mine/model/model.safetensors, which no run wrote");
    toy = toy_run_in("run");
    toy.options.trace = "run/summary.json";
    refuses(toy, ".trace run/summary.json is one of the run's own paths");
}

Test(resume_checks, a_run_whose_steps_are_gone_does_not_start_again) {
    begin_a_run();
    must_succeed(stc_saved_remove("run/checkpoints"));
    refuses(toy_run_resuming("run"), "its run has saved before, but run/checkpoints holds no step");
}

Test(resume_checks, a_damaged_step_is_set_aside_with_a_warning) {
    toy_run_whole();
    begin_a_run();
    put_text("run/checkpoints/step-4/manifest.json", "{");
    toy_run toy = toy_run_resuming("run");
    must_succeed(toy_run_start(&toy));
    cr_expect(toy.state.first_step == 3 && strstr(toy.warnings, "step-4"), "%s", toy.warnings);
    expect_same_as_whole("run");
}

Test(resume_checks, a_folder_that_another_run_is_using_is_refused) {
    begin_a_run();
    stc_run *holder = NULL;
    must_succeed(stc_run_open(&(stc_run_options){.folder = "run", .resume = true}, &holder));
    refuses(toy_run_resuming("run"), ".folder run is in use by another run");
    stc_run_close(holder);
}

static void save_with_notes(const char *folder, const char *notes) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_trainer_options options = toy_run_in(NULL).trainer;
    must_succeed(toy_model(4, &model));
    must_succeed(stc_trainer_create(model, toy_batch(TOY_ROWS), &options, &trainer));
    must_succeed(stc_trainer_step(trainer, toy_batch(TOY_ROWS), NULL));
    must_succeed(stc_trainer_save(trainer, folder, &(stc_save_options){.notes = notes}));
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
}

Test(resume_checks, a_step_of_another_program_or_of_a_later_version_is_refused) {
    save_with_notes("foreign/checkpoints", "row 4");
    refuses(toy_run_resuming("foreign"), "step-1 was not saved by a run");
    save_with_notes("later/checkpoints", "{\"train_format\": 2}");
    refuses(toy_run_resuming("later"), "step-1 was saved by a later version");
}

Test(resume_checks, options_that_make_no_sense_are_refused_before_the_folder_is_made) {
    toy_run bad[9];
    for (int index = 0; index < STC_COUNT(bad); index++)
        bad[index] = toy_run_resuming("run");
    bad[0].options.overwrite = true;
    refuses(bad[0], ".resume goes on with a run and .overwrite replaces it");
    bad[1].options.folder = NULL;
    refuses(bad[1], ".resume needs to know which run");
    bad[2].loop.steps = 0;
    refuses(bad[2], ".steps is 0");
    bad[3].loop.data.get = NULL;
    refuses(bad[3], "set .data");
    bad[4].loop.eval_batches = 0;
    refuses(bad[4], ".eval_data and a positive .eval_batches go together");
    bad[5].trainer.optimizer = (stc_optimizer){0};
    refuses(bad[5], "needs an optimizer");
    bad[6].loop.model_bytes = INT64_MAX;
    refuses(bad[6], "for its model; make room, or choose another .folder");
    bad[7].loop.rates = &(stc_rate_schedule){.minimum = -1};
    refuses(bad[7], "a .minimum of -1; each must be at least 0 and finite");
    bad[8].loop.rates = &(stc_rate_schedule){.total_steps = -3};
    refuses(bad[8], "-3 .total_steps; neither may be negative");
    cr_expect(!exists("run"));
}

static void refuses_a_fresh_trainer(const char *folder, const char *cause) {
    toy_run toy = toy_run_resuming(folder);
    toy.loop.data.context = toy.loop.eval_data.context = toy.loop.context = &toy;
    stc_run *run = NULL;
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    must_succeed(stc_run_open(&toy.options, &run));
    must_succeed(toy_model(4, &model));
    must_succeed(stc_trainer_create(model, toy_batch(TOY_ROWS), &toy.trainer, &trainer));
    must_refuse(stc_run_train(run, trainer, &toy.loop), cause);
    must_refuse(stc_run_train(run, trainer, &toy.loop), "a run trains once");
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_run_close(run);
}

Test(resume_checks, a_trainer_that_has_not_resumed_the_run_writes_no_step_and_no_model_over_it) {
    toy_run_whole();
    begin_a_run();
    refuses_a_fresh_trainer("run", "the trainer's next step is 1, but the run's is 5");
    cr_expect(exists("run/checkpoints/step-4") && !exists("run/checkpoints/step-1"));

    toy_run toy = toy_run_resuming("run");
    must_succeed(toy_run_start(&toy));
    refuses_a_fresh_trainer("run", "the trainer's next step is 1, but the run's is 9");
    expect_same_as_whole("run");
}

Test(resume_checks, a_trainer_that_cannot_train_is_refused_before_it_overwrites_a_run) {
    begin_a_run();
    toy_run toy = toy_run_in("run");
    toy.options.overwrite = true;
    toy.trainer.purpose = STC_EVALUATE;
    refuses(toy, "this trainer cannot train");
    cr_expect(exists("run/checkpoints/step-4") && exists("run/summary.json"));
}
