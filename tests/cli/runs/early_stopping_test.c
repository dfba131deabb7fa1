// The score before step 1, early stopping and the best step, as a user runs them.
#include "cli/runs.h"

#include <math.h>
#include <stdio.h>

// A model first learns which bytes are letters, and then its one sentence by heart.
static void enter(void) {
    command_enter();
    put_text("other.txt", "pack my box with five dozen liquor jugs\n");
}

TestSuite(early_stopping, .init = enter, .fini = command_leave);

#define STEPS "--lr 0.03 --lr-schedule constant --threads 1 --micro-batch-size 1 "
#define SCORED STEPS "--val-data other.txt --eval-every 2 --steps 200 "
#define PATIENT SCORED "--early-stopping-patience 2 "

static double loss_of(const char *model) {
    return NUMBER_AT(stagecoach_json("eval --model %s --data other.txt --threads 1 --pp 1", model),
                     "loss");
}

// By the lines of the metrics alone.
static int best_step_of(const char *run) {
    stc_path path;
    must_succeed(stc_path_join(run, "metrics.jsonl", &path));
    json_t *lines = json_lines_in_file(path.text);
    int best = 2;
    for (int step = 2; step <= (int)json_array_size(lines); step += 2)
        if (NUMBER_AT(lines, "%d.val_loss", step - 1) < NUMBER_AT(lines, "%d.val_loss", best - 1))
            best = step;
    return best;
}

static int expect_an_early_stop(const json_t *summary, const char *run) {
    int best = best_step_of(run);
    cr_expect(json_is_true(value_at(summary, "finished")) &&
              json_is_true(value_at(summary, "stopped_early")));
    cr_expect_eq(NUMBER_AT(summary, "steps"), best + 4);
    cr_expect(NUMBER_AT(summary, "model_step") == best && NUMBER_AT(summary, "best_step") == best);
    return best;
}

Test(early_stopping, the_model_is_the_best_step_whatever_is_saved_and_kept) {
    json_t *summary = stagecoach_json(TRAIN PATIENT "--pp 2 --save-every 1 --keep 1 --out run");
    int best = expect_an_early_stop(summary, "run");
    cr_expect_float_eq(loss_of("run/model"), NUMBER_AT(summary, "best_val_loss"), 1e-6);
    stagecoach_json(TRAIN STEPS "--pp 1 --steps %d --out plain", best);
    expect_same_folder("run/model", "plain/model");

    outcome ended = stagecoach(TRAIN PATIENT "--pp 1 --save-every never --out unsaved");
    cr_expect(strstr(ended.err, "step 0  val_loss 5.") && !strstr(ended.err, "warning") &&
                  strstr(ended.err, "val_loss has not fallen in 2 evaluations\n") &&
                  strstr(ended.out, ", the best, with val_loss") && !strstr(ended.out, "go on"),
              "%s%s", ended.err, ended.out);
    expect_same_run("run", "unsaved");
    char steps[64];
    snprintf(steps, sizeof steps, "step-%d step-%d", best, best + 4);
    cr_expect_str_eq(steps_of("unsaved"), steps);
}

Test(early_stopping, resuming_takes_no_step_until_there_is_more_patience) {
    json_t *first = stagecoach_json(TRAIN PATIENT "--pp 1 --out run");
    int best = expect_an_early_stop(first, "run");
    must_run("cp", "-r run before");
    outcome again = stagecoach("train --resume --out run");
    cr_expect(again.status == 0 && strstr(again.err, "to go on, raise --early-stopping-patience"),
              "%s", again.err);
    expect_same_run("run", "before");
    cr_expect(same_contents("run/report.html", "before/report.html"));

    json_t *longer = stagecoach_json("train --resume --out run --early-stopping-patience 3");
    cr_expect_geq(NUMBER_AT(longer, "steps"), best + 6);
    cr_expect_eq(NUMBER_AT(longer, "initial_val_loss"), NUMBER_AT(first, "initial_val_loss"));
    stagecoach_json(TRAIN SCORED "--early-stopping-patience 3 --pp 1 --out whole");
    expect_same_run("run", "whole");
}

Test(early_stopping, export_takes_the_step_that_the_run_did_unless_it_is_told) {
    int best = expect_an_early_stop(stagecoach_json(TRAIN PATIENT "--pp 1 --out run"), "run");
    cr_expect_eq(NUMBER_AT(stagecoach_json("export run --out best"), "step"), best);
    expect_same_folder("best", "run/model");
    cr_expect_eq(NUMBER_AT(stagecoach_json("export run --export-step last --out last"), "step"),
                 best + 4);

    cr_expect_eq(NUMBER_AT(stagecoach_json("export run/checkpoints/ --out steps"), "step"), best);
    stagecoach(TRAIN STEPS "--pp 1 --steps 9 --time-limit 0.001s --overwrite --out run");
    cr_expect_eq(NUMBER_AT(stagecoach_json("export run/checkpoints/replaced --out old"), "step"),
                 best);
    expect_same_folder("old", "best");

    json_t *other =
        stagecoach_json(TRAIN PATIENT "--pp 1 --export-step last --save-every 2 --out other");
    cr_expect_eq(NUMBER_AT(other, "model_step"), best + 4);
    expect_same_folder("last", "other/model");
    stagecoach_json("export other --export-step best --out chosen");
    expect_same_folder("chosen", "best");

    stagecoach_json(TRAIN STEPS "--pp 1 --steps 1 --out unscored");
    must_fail(stagecoach("export unscored --export-step best --out no"), 2, "none is the best");
    must_fail(stagecoach("export unscored/checkpoints/step-1 --export-step best --out no"), 2,
              "chooses among a run's saved steps");
}

// The narrowed model is scored on the trainer, so each rank must have got the best weights back.
Test(early_stopping, ranks_as_processes_export_and_score_the_best_step) {
    const char *const layouts[] = {"--pp 2 --dp 2 --shard none",
                                   "--pp 1 --dp 2 --tp 2 --shard full"};
    for (int index = 0; index < STC_COUNT(layouts); index++) {
        json_t *summary = stagecoach_json("launch -n 4 stagecoach " TRAIN PATIENT
                                          "%s --export-dtype bf16 --out run --overwrite",
                                          layouts[index]);
        expect_an_early_stop(summary, "run");
        cr_expect_float_eq(loss_of("run/model"), NUMBER_AT(summary, "export_val_loss"), 1e-5);
        cr_expect_float_eq(NUMBER_AT(summary, "best_val_loss"),
                           NUMBER_AT(summary, "export_val_loss"), 1e-2);
    }
}

Test(early_stopping, an_adapter_starts_at_the_score_of_its_base_and_ends_at_its_best_step) {
    stagecoach_json(TRAIN STEPS "--pp 1 --steps 3 --out base");
    json_t *summary = stagecoach_json("train --model base/model --data text.txt --batch-size 4 "
                                      "--lora-rank 4 --pp 2 " PATIENT "--out run");
    expect_an_early_stop(summary, "run");
    cr_expect_float_eq(loss_of("base/model"), NUMBER_AT(summary, "initial_val_loss"), 1e-6);
    cr_expect_float_eq(loss_of("run/model"), NUMBER_AT(summary, "best_val_loss"), 1e-6);
}

Test(early_stopping, a_run_that_gains_nothing_says_so) {
    put_text("other.txt", "0123456789 ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    outcome ended = stagecoach(TRAIN PATIENT "--pp 1 --out run");
    cr_expect(ended.status == 0 && strstr(ended.err, "warning: no step has beaten the val_loss"),
              "%s", ended.err);
    cr_expect_eq(NUMBER_AT(json_in_file("run/summary.json"), "model_step"), best_step_of("run"));
}

Test(early_stopping, options_that_cannot_choose_a_step_are_refused_before_any_work) {
    must_fail(stagecoach(TRAIN "--out run --early-stopping-patience 2"), 2, "add --val-data");
    must_fail(stagecoach(TRAIN "--out run --export-step best --val-data other.txt"), 2,
              "--export-step best compares held-out scores; add --eval-every");
    must_fail(stagecoach(TRAIN PATIENT "--out run --eval-every 5m"), 2, "the machine's speed");
    must_fail(stagecoach(TRAIN SCORED "--out run --early-stopping-threshold 0.1"), 2,
              "add --early-stopping-patience");
    cr_expect(!exists("run"));
}
