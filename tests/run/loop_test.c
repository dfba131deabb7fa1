// A run's steps, its requests and its time limit, and what it leaves in its folder.
#include "run/toy_run.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

SCRATCH_SUITE(loop);

Test(loop, a_run_leaves_its_model_its_steps_its_summary_and_its_report) {
    toy_run toy = toy_run_in("run");
    toy.loop.keep = 2;
    toy.loop.description = "a <toy>";
    must_succeed(toy_run_start(&toy));
    cr_expect(toy.state.finished);
    cr_expect(toy.state.saved_step == TOY_STEPS && toy.state.model_step == TOY_STEPS);
    cr_expect_eq(toy.state.totals.tokens, (int64_t)TOY_STEPS * TOY_ROWS);
    cr_expect_str_empty(toy.warnings);
    cr_expect(exists("run/model/model.safetensors"));
    cr_expect(exists("run/checkpoints/step-6") && !exists("run/checkpoints/step-4"));

    json_t *summary = json_load_file("run/summary.json", 0, NULL);
    double val_loss = 0;
    int finished = 0, best = 0, ranks = 0;
    const char *version = NULL, *seed = NULL;
    cr_assert_eq(json_unpack(summary, "{sb sf si s{si} s{ss ss}}", "finished", &finished,
                             "val_loss", &val_loss, "best_step", &best, "layout", "pp", &ranks,
                             "options", "data_version", &version, "seed", &seed),
                 0);
    cr_expect(finished && ranks == 2 && best == toy.state.best_step);
    cr_expect_eq(val_loss, toy.state.totals.last.val_loss);
    cr_expect(strcmp(version, "one") == 0 && strcmp(seed, "5") == 0);
    json_decref(summary);

    const char *report = contents_of("run/report.html", NULL);
    cr_expect(strstr(report, "a &#60;toy&#62;") && strstr(report, "4 rows in a step"));
    cr_expect(strstr(report, "<title>step 8: ") && strstr(report, "aria-label=\"Timeline\""));
}

Test(loop, options_left_at_zero_give_a_dated_folder_a_constant_rate_and_one_saved_step) {
    toy_run toy = toy_run_in(NULL);
    toy.loop = (stc_loop_options){.steps = 3, .data = toy.loop.data, .on_event = toy.loop.on_event};
    must_succeed(toy_run_start(&toy));
    cr_expect_str_eq(toy.events, "Bb...s");
    cr_expect_eq(toy.state.totals.last.lr, 0.01);
    cr_expect(toy.state.finished && exists("runs"));
}

Test(loop, a_rate_schedule_with_no_peak_climbs_to_the_rate_of_the_optimizer) {
    toy_run_whole();
    toy_run toy = toy_run_in("run");
    toy.loop.rates = &(stc_rate_schedule){.decay = STC_DECAY_COSINE, .warmup_steps = 2};
    must_succeed(toy_run_start(&toy));
    expect_same_as_whole("run");
}

Test(loop, a_run_that_is_stopped_after_any_step_resumes_to_the_byte_at_another_layout) {
    toy_run_whole();
    for (int step = 1; step <= TOY_STEPS; step++) {
        stc_short_text folder = stc_format_amount(step, "step");
        toy_run stopped = toy_run_resuming(folder.text), resumed = stopped;
        stopped.stop_after = step;
        must_succeed(toy_run_start(&stopped));
        cr_expect(!stopped.state.finished && stopped.state.saved_step == step);
        cr_expect(strstr(stopped.events, "x"), "%s", stopped.events);
        cr_expect_eq(stc_stop_reason(&stopped.requests), SIGTERM);

        resumed.trainer.ranks = 1 + step % 3;
        must_succeed(toy_run_start(&resumed));
        cr_expect(resumed.state.finished && resumed.state.first_step == step + 1);
        expect_same_as_whole(folder.text);
    }
}

Test(loop, a_run_that_is_killed_loses_nothing_that_was_saved) {
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer cannot start threads after a fork");
#endif
    pid_t child = fork();
    if (!child) {
        toy_run killed = toy_run_in("run");
        killed.die_after = 5; // by then the save of step 4 has waited for that of step 2
        _exit(toy_run_start(&killed) ? 1 : 0);
    }
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    toy_run resumed = toy_run_resuming("run");
    must_succeed(toy_run_start(&resumed));
    cr_expect_geq(resumed.state.first_step, 3);
    toy_run_whole();
    expect_same_as_whole("run");
}

Test(loop, a_request_to_save_is_met_and_the_run_goes_on) {
    toy_run toy = toy_run_in("run");
    toy.loop.save_every = (stc_interval){0};
    toy.save_after = 5;
    must_succeed(toy_run_start(&toy));
    cr_expect(toy.state.finished && exists("run/checkpoints/step-5"));
    cr_expect(strstr(toy.events, "Bb...e..r") == toy.events, "%s", toy.events);
}

Test(loop, a_run_with_no_checkpoints_warns_of_a_request_to_save_and_still_writes_its_model) {
    toy_run_whole();
    toy_run toy = toy_run_in("run");
    toy.loop.no_checkpoints = true;
    toy.save_after = 1;
    must_succeed(toy_run_start(&toy));
    cr_expect_str_eq(toy.warnings, "a request asks for a save, but this run has .no_checkpoints\n");
    cr_expect(!exists("run/checkpoints"));
    expect_same_as_whole("run");
}

static stc_requests from_signals;

static void on_signal(int number) {
    stc_request_stop(&from_signals, number); // NOLINT(bugprone-signal-handler): it is safe
}

Test(loop, a_signal_handler_can_stop_a_run_and_the_library_installs_none) {
    struct sigaction before, after;
    sigaction(SIGTERM, NULL, &before);
    signal(SIGUSR2, on_signal);
    raise(SIGUSR2);
    stc_request_stop(&from_signals, SIGINT);
    toy_run toy = toy_run_in("run");
    toy.loop.requests = &from_signals;
    must_succeed(toy_run_start(&toy));
    cr_expect_str_eq(toy.events, "Bb.xs");
    cr_expect_eq(stc_stop_reason(&from_signals), SIGUSR2);
    sigaction(SIGTERM, NULL, &after);
    cr_expect_eq(before.sa_handler, after.sa_handler);
}

Test(loop, each_start_past_its_time_limit_takes_one_step_and_together_they_make_the_whole_run) {
    toy_run_whole();
    // The last step's evaluation is past the limit too, and gets a start of its own.
    for (int start = 1; start <= TOY_STEPS + 1; start++) {
        toy_run toy = toy_run_resuming("run");
        toy.loop.time_limit = 60;
        toy.loop.started_at = stc_clock_seconds() - 60;
        must_succeed(toy_run_start(&toy));
        cr_expect_eq(toy.state.totals.last.step, start < TOY_STEPS ? start : TOY_STEPS);
        cr_expect_eq(toy.state.finished, start > TOY_STEPS);
    }
    expect_same_as_whole("run");
}

Test(loop, a_trace_holds_the_second_to_the_fourth_step) {
    toy_run toy = toy_run_in("run");
    toy.options.trace = "traces/run.json";
    must_succeed(toy_run_start(&toy));
    stc_trace *trace = NULL;
    must_succeed(stc_trace_read("traces/run.json", &trace));
    stc_timeline timeline = stc_trace_describe(trace).timeline;
    cr_expect(timeline.pass_count == 3 && timeline.passes[0].step == 2);
    cr_expect_eq(toy.memory.recorded_steps, 3);
    stc_trace_destroy(trace);
}

static stc_status give_members(void *context, const char **out_json) {
    (void)context;
    *out_json = "{\"data\": \"mine\", \"tokens\": 7}";
    return STC_OK;
}

Test(loop, a_program_adds_to_the_summary_and_to_a_step_but_cannot_spoil_the_step) {
    toy_run toy = toy_run_in("run");
    toy.loop.summarize = toy.loop.checkpoint_metadata = give_members;
    must_succeed(toy_run_start(&toy));
    cr_expect(strstr(contents_of("run/summary.json", NULL), "\"data\": \"mine\""));

    stc_saved *saved = NULL;
    stc_run_totals totals;
    must_succeed(stc_saved_open("run/checkpoints/step-8", NULL, &saved));
    must_succeed(stc_run_read_totals(saved, &totals));
    cr_expect(strstr(stc_saved_notes(saved), "\"data\":\"mine\""));
    cr_expect(totals.tokens == toy.state.totals.tokens &&
              totals.last.val_loss == toy.state.totals.last.val_loss);
    stc_saved_close(saved);
}
