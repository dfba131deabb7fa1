// The score before step 1, early stopping, and the best step as model/.
#include "run/toy_run.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

SCRATCH_SUITE(best_step);

// The held-out rows are so many times as large after each step, which outweighs what is learnt. So
// step 2 is the best until step 4, and step 7 is the best of all.
static const float scales[TOY_STEPS + 1] = {64, 32, 16, 24, 4, 8, 12, 1, 2};

static void note_step(toy_run *toy, stc_run_event event, const stc_run_state *state) {
    (void)event;
    toy->state.totals.last.step = state->totals.last.step;
}

static stc_status held_out_batch(void *context, int64_t number, stc_batch *out_batch) {
    toy_run *toy = context;
    stc_status status = toy_run_batch(toy, number, out_batch);
    for (int at = 0; at < TOY_ROWS * TOY_WIDTH; at++)
        toy->x[at / TOY_WIDTH][at % TOY_WIDTH] *= scales[toy->state.totals.last.step];
    return status;
}

static toy_run patient_run(const char *folder, int64_t patience) {
    toy_run toy = toy_run_resuming(folder);
    toy.listen = note_step;
    toy.loop.eval_data.get = held_out_batch;
    toy.loop.eval_every.steps = 1;
    toy.loop.save_every.steps = 5;
    toy.loop.keep = 1;
    toy.loop.eval_on_start = toy.loop.export_best = true;
    toy.loop.early_stopping_patience = patience;
    return toy;
}

// Gives the model of a plain run that is stopped after that step.
static stc_path model_after(int64_t step) {
    stc_path folder, model;
    must_succeed(stc_path_format(&folder, "plain-%d", (int)step));
    must_succeed(stc_path_join(folder.text, "model/model.safetensors", &model));
    toy_run plain = toy_run_in(folder.text);
    plain.stop_after = step;
    if (!exists(model.text))
        must_succeed(toy_run_start(&plain));
    return model;
}

static void expect_end(const toy_run *toy, int64_t last, int64_t best) {
    cr_expect_eq(toy->state.totals.last.step, last);
    cr_expect(toy->state.finished && toy->state.stopped_early == (last < TOY_STEPS));
    cr_expect(toy->state.best_step == best && toy->state.model_step == best);
    cr_expect(same_contents("run/model/model.safetensors", model_after(best).text));
}

Test(best_step, the_score_before_step_1_changes_no_bit_and_outlasts_a_resume) {
    toy_run_whole();
    toy_run first = toy_run_resuming("run"), second = first;
    first.loop.eval_on_start = second.loop.eval_on_start = true;
    first.loop.eval_batches = 1;
    first.stop_after = 2;
    must_succeed(toy_run_start(&first));
    must_succeed(toy_run_start(&second));
    expect_same_as_whole("run");
    cr_expect(strncmp(first.events, "Bib.", 4) == 0 && !strchr(second.events, 'i'));
    cr_expect_eq(second.state.initial_val_loss, first.state.initial_val_loss);

    toy_run still = toy_run_in("still");
    still.loop.rates = &(stc_rate_schedule){.peak = 1e-30};
    still.loop.steps = still.loop.eval_batches = 1;
    must_succeed(toy_run_start(&still));
    cr_expect_eq(first.state.initial_val_loss, still.state.totals.last.val_loss);
}

Test(best_step, a_request_to_stop_or_the_time_limit_gives_that_score_up) {
    toy_run asked = toy_run_in("asked"), late = toy_run_in("late");
    asked.loop.eval_on_start = late.loop.eval_on_start = true;
    stc_request_stop(&asked.requests, SIGTERM);
    late.loop.time_limit = 1e-6;
    must_succeed(toy_run_start(&asked));
    must_succeed(toy_run_start(&late));
    cr_expect(isnan(asked.state.initial_val_loss) && isnan(late.state.initial_val_loss));
    cr_expect(asked.state.saved_step == 1 && late.state.saved_step == 1);
    cr_expect_str_empty(asked.warnings);
    cr_expect(strstr(late.warnings, "no score before step 1"), "%s", late.warnings);
}

Test(best_step, a_run_ends_when_its_patience_does_and_goes_on_only_with_more) {
    const struct {
        int64_t patience, last, best;
    } starts[] = {{1, 3, 2}, {1, 3, 2}, {2, 6, 4}, {1, 6, 4}, {0, 8, 7}};
    for (int index = 0; index < STC_COUNT(starts); index++) {
        toy_run toy = patient_run("run", starts[index].patience);
        must_succeed(toy_run_start(&toy));
        expect_end(&toy, starts[index].last, starts[index].best);
        cr_expect_str_empty(toy.warnings);
        int64_t found = 0;
        must_succeed(stc_run_find_best_step("run", 0, &found));
        cr_expect_eq(found, starts[index].best);
    }
}

Test(best_step, a_gain_below_the_threshold_does_not_count_but_is_exported) {
    toy_run toy = patient_run("run", 1);
    toy.loop.early_stopping_threshold = 1e30;
    must_succeed(toy_run_start(&toy));
    expect_end(&toy, 2, 2);
}

Test(best_step, a_run_that_is_killed_or_stopped_around_its_best_step_ends_alike) {
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer cannot start threads after a fork");
#endif
    for (int step = 3; step <= 6; step++) {
        for (int is_killed = 0; is_killed <= 1; is_killed++) {
            pid_t child = fork();
            if (!child) {
                toy_run broken = patient_run("run", 2);
                broken.options.resume = false;
                broken.options.overwrite = true;
                *(is_killed ? &broken.die_after : &broken.stop_after) = step;
                _exit(toy_run_start(&broken) != STC_OK);
            }
            int ending = 0;
            cr_assert_eq(waitpid(child, &ending, 0), child);
            cr_assert(is_killed ? WIFSIGNALED(ending) : ending == 0);
            toy_run toy = patient_run("run", 2);
            must_succeed(toy_run_start(&toy));
            expect_end(&toy, 6, 4);
        }
    }
}

Test(best_step, other_held_out_data_starts_the_count_and_the_best_anew) {
    toy_run first = patient_run("run", 2), second = patient_run("run", 2);
    first.stop_after = 5;
    first.loop.eval_every.steps = 2;
    second.loop.eval_data_since = 6;
    second.loop.steps = 6;
    must_succeed(toy_run_start(&first));
    cr_expect_eq(first.state.model_step, 4);
    must_succeed(toy_run_start(&second));
    cr_expect(second.state.model_step == 6 && !second.state.stopped_early);
}

Test(best_step, the_model_outlives_its_checkpoint_until_a_step_beats_it) {
    toy_run first = patient_run("run", 2), damaged = first, removed = first;
    must_succeed(toy_run_start(&first));
    put_text("run/checkpoints/step-4/manifest.json", "{");
    must_succeed(toy_run_start(&damaged));
    expect_end(&damaged, 6, 4);
    must_succeed(stc_saved_remove("run/checkpoints/step-4"));
    must_succeed(toy_run_start(&removed));
    expect_end(&removed, 6, 4);
    cr_expect(strstr(removed.warnings, "model/ holds that step"), "%s", removed.warnings);

    toy_run longer = patient_run("run", 0);
    must_succeed(toy_run_start(&longer));
    expect_end(&longer, 8, 7);
}

static bool report_says(const char *words) {
    return strstr(contents_of("run/report.html", NULL), words);
}

Test(best_step, the_report_names_the_step_that_the_model_has_now) {
    toy_run stopped = patient_run("run", 2), best = stopped, last = stopped;
    stopped.stop_after = 5;
    must_succeed(toy_run_start(&stopped));
    cr_expect(report_says("The model is that of step 4"));
    must_succeed(toy_run_start(&best));
    cr_expect(report_says("The model is that of step 4"));
    last.loop.export_best = false;
    must_succeed(toy_run_start(&last));
    cr_expect(last.state.model_step == 6 && !report_says("The model is that of"));
}

static stc_status refuse_step_6_once(void *context, const char **out_json) {
    static bool has_refused;
    *out_json = NULL;
    if (((const toy_run *)context)->state.totals.last.step != 6 || has_refused)
        return STC_OK;
    has_refused = true;
    return stc_fail(STC_FAILED, "not just now");
}

Test(best_step, a_failure_at_the_end_does_not_save_the_best_weights_as_the_last_step) {
    toy_run failing = patient_run("run", 2), longer = patient_run("run", 0);
    failing.loop.checkpoint_metadata = refuse_step_6_once;
    must_fail_with(toy_run_start(&failing), STC_FAILED, "not just now");
    cr_expect(same_contents("run/model/model.safetensors", model_after(4).text));
    must_succeed(toy_run_start(&longer));
    expect_end(&longer, 8, 7);
}

static void expect_no_end_before_step_3(toy_run *toy, stc_run_event event,
                                        const stc_run_state *state) {
    note_step(toy, event, state);
    cr_expect(state->totals.last.step >= 3 || (!state->finished && !state->stopped_early));
}

Test(best_step, an_evaluation_that_is_made_up_for_counts_once) {
    toy_run first = patient_run("run", 1), second = first;
    first.stop_after = 2;
    second.listen = expect_no_end_before_step_3;
    must_succeed(toy_run_start(&first));
    cr_assert(isnan(first.state.totals.last.val_loss));
    must_succeed(toy_run_start(&second));
    expect_end(&second, 3, 2);
}

Test(best_step, options_that_cannot_choose_a_step_are_refused) {
    toy_run by_clock = patient_run("run", 2), unsaved = patient_run("run", 0);
    by_clock.loop.eval_every = (stc_interval){.seconds = 1};
    unsaved.loop.no_checkpoints = true;
    must_fail_with(toy_run_start(&by_clock), STC_INVALID, ".eval_every in steps or epochs");
    must_fail_with(toy_run_start(&unsaved), STC_INVALID, "leave out .no_checkpoints");
    cr_expect(!exists("run"));
}
