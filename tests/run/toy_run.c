#include "run/toy_run.h"

#include <signal.h>
#include <stdio.h>

stc_status toy_run_batch(void *context, int64_t number, stc_batch *out_batch) {
    toy_run *toy = context;
    if (number == toy->bad_batch)
        return stc_fail(STC_INVALID, "the batch is torn");
    float scale = toy->far_off_from && number >= toy->far_off_from ? 100 : 1;
    for (int at = 0; at < TOY_ROWS * TOY_WIDTH; at++)
        toy->x[at / TOY_WIDTH][at % TOY_WIDTH] =
            scale * ((float)stc_random_uniform((uint64_t)number, (uint64_t)at) - 0.5F);
    toy->tensor = (stc_batch_tensor){"x", STC_TYPE(STC_F32, toy->rows, TOY_WIDTH), toy->x, 0};
    *out_batch = (stc_batch){&toy->tensor, 1};
    return STC_OK;
}

static void on_event(void *context, stc_run_event event, const stc_run_state *state) {
    toy_run *toy = context;
    int64_t step = event == STC_RUN_STEPPED ? state->totals.last.step : -1;
    size_t length = strlen(toy->events);
    if (length + 1 < sizeof toy->events)
        toy->events[length] = "Bb.edrsxiy"[event];
    if (toy->listen)
        toy->listen(toy, event, state);
    if (step == toy->stop_after)
        stc_request_stop(&toy->requests, SIGTERM);
    if (step == toy->save_after)
        stc_request_save(&toy->requests);
    if (step == toy->die_after)
        raise(SIGKILL);
}

static void on_warning(void *context, const char *warning) {
    toy_run *toy = context;
    size_t length = strlen(toy->warnings);
    snprintf(toy->warnings + length, sizeof toy->warnings - length, "%s\n", warning);
}

toy_run toy_run_in(const char *folder) {
    static const stc_rate_schedule rates = {
        .decay = STC_DECAY_COSINE, .peak = 0.01, .warmup_steps = 2, .total_steps = TOY_STEPS};
    return (toy_run){
        .options = {.folder = folder, .warn = on_warning},
        .trainer = {.ranks = 2, .threads = 1, .seed = 5, .optimizer = stc_adamw(0.01)},
        .loop = {.steps = TOY_STEPS,
                 .data.get = toy_run_batch,
                 .rates = &rates,
                 .eval_data.get = toy_run_batch,
                 .eval_batches = 2,
                 .eval_every.steps = 3,
                 .save_every.steps = 2,
                 .on_event = on_event},
        .data_version = "one",
        .rows = TOY_ROWS,
    };
}

toy_run toy_run_resuming(const char *folder) {
    toy_run toy = toy_run_in(folder);
    toy.options.resume = true;
    return toy;
}

static stc_status train(toy_run *toy, stc_run *run, stc_model *model, stc_trainer **out_trainer) {
    if (toy->last_layer)
        stc_model_add_layer(model, toy->last_layer, NULL, 0, "last");
    if (toy->frozen)
        stc_model_freeze(model, stc_model_find_parameter(model, toy->frozen));
    if (toy->data_version)
        STC_TRY(stc_run_check_setting(run, "data_version", "%s", toy->data_version));
    STC_TRY(stc_run_create_trainer(run, model, toy_batch(toy->rows), &toy->trainer, out_trainer));
    toy->memory = stc_trainer_memory(*out_trainer, 0);
    return stc_run_train(run, *out_trainer, &toy->loop);
}

stc_status toy_run_start(toy_run *toy) {
    toy->options.context = toy->loop.context = toy;
    toy->loop.data.context = toy->loop.eval_data.context = toy;
    if (!toy->loop.requests)
        toy->loop.requests = &toy->requests;
    stc_model *model = NULL;
    stc_run *run = NULL;
    stc_trainer *trainer = NULL;
    stc_status status = stc_group_settle(toy->options.world, toy_model(4, &model));
    if (!status)
        status = stc_run_open(&toy->options, &run);
    if (!status) {
        status = train(toy, run, model, &trainer);
        toy->state = *stc_run_get_state(run);
        toy->state.resumed = NULL;
        toy->state.summary = NULL;
    }
    stc_trainer_destroy(trainer);
    stc_run_close(run);
    stc_model_destroy(model);
    return status;
}

void toy_run_whole(void) {
    toy_run toy = toy_run_in("whole");
    must_succeed(toy_run_start(&toy));
}

static json_t *untimed_metrics(const char *folder) {
    stc_path path;
    must_succeed(stc_path_join(folder, "metrics.jsonl", &path));
    json_t *lines = json_array();
    for (char *rest = contents_of(path.text, NULL), *text; (text = strtok_r(rest, "\n", &rest));) {
        json_t *line = json_loads(text, 0, NULL);
        cr_assert(line, "%s", text);
        json_object_del(line, "seconds");
        json_object_del(line, "tokens_per_s");
        json_array_append_new(lines, line);
    }
    return lines;
}

void expect_same_as_whole(const char *folder) {
    stc_path path;
    must_succeed(stc_path_join(folder, "model/model.safetensors", &path));
    cr_expect(same_contents(path.text, "whole/model/model.safetensors"), "%s", folder);
    json_t *whole = untimed_metrics("whole"), *lines = untimed_metrics(folder);
    cr_expect(json_array_size(whole) == TOY_STEPS && json_equal(whole, lines), "%s", folder);
    json_decref(whole);
    json_decref(lines);
}

void must_fail_with(stc_status status, stc_code code, const char *cause) {
    cr_assert(stc_status_code(status) == code && strstr(stc_status_message(status), cause),
              "code %d, '%s', does not tell of '%s'", stc_status_code(status),
              stc_status_message(status), cause);
    stc_status_free(status);
}
