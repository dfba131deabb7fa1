// The best step and the newest model outlive whatever comes after them.
#include "cli/runs.h"

#include <unistd.h>

COMMAND_SUITE(retention);

static int step_of_least_val_loss(const char *log) {
    int best = 0;
    json_t *lines = json_lines_in_file(log);
    for (int step = 2; step <= (int)json_array_size(lines); step += 2)
        if (!best ||
            NUMBER_AT(lines, "%d.val_loss", step - 1) < NUMBER_AT(lines, "%d.val_loss", best - 1))
            best = step;
    return best;
}

Test(retention, the_best_saved_step_outlives_keep_and_is_named) {
    put_text("held.txt", "A Quite Other Line, With 7 Words");
    outcome ended = stagecoach(TRAIN "--val-data held.txt --eval-every 2 --save-every 2 --keep 2 "
                                     "--lr 0.01 --steps 30 --out run");
    int best = step_of_least_val_loss("run/metrics.jsonl");
    cr_assert(best > 0 && best < 28, "%d", best);
    char expected[64];
    snprintf(expected, sizeof expected, "best      run/checkpoints/step-%d,", best);
    cr_expect(strstr(ended.out, expected), "%s", ended.out);

    json_t *summary = stagecoach_json("train --resume --steps 40 --out run");
    snprintf(expected, sizeof expected, "step-%d step-38 step-40", best);
    cr_expect_str_eq(steps_of("run"), expected);
    cr_expect_eq(NUMBER_AT(summary, "best_step"), best);
    json_t *scored = stagecoach_json("eval --model run/checkpoints/step-%d --data held.txt", best);
    cr_expect_float_eq(NUMBER_AT(summary, "best_val_loss"), NUMBER_AT(scored, "loss"), 1e-6);
}

Test(retention, other_held_out_data_gets_a_best_step_of_its_own) {
    put_text("held.txt", "A Quite Other Line, With 7 Words");
    stagecoach_json(TRAIN "--val-data text.txt --eval-every 2 --save-every 2 --keep 1 --lr 0.01 "
                          "--lr-schedule constant --steps 10 --out run");
    stagecoach_json("train --resume --val-data held.txt --steps 14 --out run");
    json_t *summary = stagecoach_json("train --resume --steps 20 --out run");
    cr_expect_eq(NUMBER_AT(summary, "best_step"), 12);
    cr_expect_str_eq(steps_of("run"), "step-10 step-12 step-20");
}

static void go_on_without_saving(void) {
    stagecoach_json(TRAIN "--steps 2 --lr-schedule constant --out run");
    stagecoach_json("train --resume --steps 30 --save-every never --out run");
    must_run("cp", "-r run newer");
}

Test(retention, an_older_step_does_not_replace_a_newer_model) {
    go_on_without_saving();
    must_fail(stagecoach("train --resume --out run"), 2, "run/model holds step 30");
    cr_assert_eq(unlink("run/.model-step"), 0); // as the first release leaves it
    must_fail(stagecoach("train --resume --out run"), 2, "give --steps 30 or more");
    expect_same_run("run", "newer");

    must_run("mv", "run/model kept");
    cr_expect_eq(NUMBER_AT(stagecoach_json("train --resume --out run"), "steps"), 2);
}

Test(retention, nor_does_a_run_that_stops_before_it_has_caught_up) {
    go_on_without_saving();
    cr_assert_eq(unlink("run/.model-step"), 0);
    for (int start = 0; start < 2; start++) {
        outcome ended = stagecoach("train --resume --steps 31 --time-limit 0.001s --out run");
        cr_expect(ended.status == 0 && strstr(ended.err, "model/ holds step 30"), "%s", ended.err);
        expect_same_folder("run/model", "newer/model");
        cr_expect(same_contents("run/metrics.jsonl.step-30", "newer/metrics.jsonl"));
    }
    stagecoach_json("train --resume --time-limit none --out run");
    stagecoach_json(TRAIN "--steps 31 --lr-schedule constant --out whole");
    expect_same_run("run", "whole");
}

Test(retention, the_best_step_is_known_without_the_log) {
    put_text("held.txt", "A Quite Other Line, With 7 Words");
    json_t *first =
        stagecoach_json(TRAIN "--val-data held.txt --eval-every 2 --save-every 2 --keep 1 "
                              "--lr 0.01 --steps 30 --out run");
    int best = (int)NUMBER_AT(first, "best_step");
    cr_assert_lt(best, 30);
    cr_assert_eq(unlink("run/metrics.jsonl"), 0);
    cr_expect_eq(NUMBER_AT(stagecoach_json("train --resume --steps 34 --out run"), "best_step"),
                 best);
    stagecoach_json("export run/checkpoints/step-%d --out best", best);
}

Test(retention, nor_does_a_fresh_start_after_a_kill_just_before_the_summary) {
    stagecoach_json(TRAIN "--save-every never --out run");
    cr_assert_eq(unlink("run/summary.json"), 0);
    must_fail(stagecoach(TRAIN "--steps 1 --resume --out run"), 2, "its run has ended");
}
