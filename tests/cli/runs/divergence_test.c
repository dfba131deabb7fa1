// A run whose loss explodes fails, and takes nothing good with it.
#include "cli/runs.h"

#include <stdio.h>

static void enter(void) {
    command_enter();
    stagecoach_json(TRAIN "--steps 10 --lr 0.01 --save-every 2 --threads 1 --out run");
    must_run("cp", "-r run good");
}

TestSuite(divergence, .init = enter, .fini = command_leave);

#define RUINOUS "train --resume --out run --lr 30 --min-lr 30 --allow-change lr,min-lr "

static void expect_the_good_run(void) {
    expect_same_folder("run/model", "good/model");
    stagecoach_json("export run/checkpoints/step-10 --out step --overwrite");
    expect_same_folder("step", "good/model");
}

Test(divergence, it_stops_before_its_end_and_resumes_from_the_good_step) {
    outcome ended = stagecoach(RUINOUS "--steps 1000");
    must_fail(ended, 1, "the run has diverged");
    cr_expect(strstr(ended.err, "step 10 is saved in run/checkpoints"), "%s", ended.err);
    cr_expect_lt(lines_of("run"), 100);
    expect_the_good_run();
    stagecoach_json("train --resume --out run --steps 12");
    stagecoach_json("train --resume --out good --steps 12");
    expect_same_run("run", "good");
}

Test(divergence, a_run_that_is_too_short_for_that_fails_at_its_end) {
    must_fail(stagecoach(RUINOUS "--steps 20"), 1, "the run has diverged");
    expect_the_good_run();
    must_fail(stagecoach(TRAIN "--lr 30 --steps 5 --out fresh"), 1, "the run has diverged");
    cr_expect_not(exists("fresh/model"));
}

Test(divergence, so_does_one_whose_last_update_is_the_first_bad_one) {
    must_fail(stagecoach(RUINOUS "--steps 11 --keep 1"), 1, "since the update of step 11");
    expect_the_good_run();
}

Test(divergence, a_bad_step_that_was_saved_does_not_push_the_good_one_out) {
    outcome ended =
        stagecoach("launch -n 2 stagecoach " RUINOUS "--steps 99 --save-every 1 --keep 1");
    must_fail(ended, 1, "step 11 is saved in run/checkpoints, but the last good one is step 10");
    cr_expect_str_eq(steps_of("run"), "step-10 step-11");
    must_fail(stagecoach("train --resume --out run"), 1, "the last good one is step 10");
    expect_the_good_run();
}

// Its loss stays below that of guessing, so nothing says that the user did not mean it.
Test(divergence, a_run_that_only_forgets_goes_on_and_keeps_the_last_good_step) {
    stagecoach_json("train --resume --out run --steps 150");
    put_text("text.txt", "0Z1Y2X3W4V5U6T7S8R9Q!P#O$N&M'L(K)J*I+H,G-F.E/D:C;B<A=");
    stagecoach_json("train --resume --out run --steps 158 --keep 1 --lr 0.03 --min-lr 0.03 "
                    "--allow-change data,lr,min-lr");
    cr_expect_str_eq(steps_of("run"), "step-150 step-158");
}

Test(divergence, under_overwrite_the_old_run_outlives_any_number_of_failures) {
    outcome ended =
        stagecoach(TRAIN "--out run --overwrite --precision fp16 --lr 1e4 --save-every 1");
    cr_expect(ended.status == 1 && strstr(ended.err, "in run/checkpoints/replaced"), "%s",
              ended.err);
    cr_expect_eq(stagecoach(TRAIN "--out run --overwrite --lr 30 --save-every 1").status, 1);
    ended = stagecoach("train --resume --out run");
    cr_expect(strstr(ended.err, "in run/checkpoints/replaced"), "%s", ended.err);
    expect_same_folder("run/model", "good/model");
    cr_expect(same_contents("run/checkpoints/replaced/metrics.jsonl", "good/metrics.jsonl"));
    stagecoach_json("export run/checkpoints/replaced --out old");
    expect_same_folder("old", "good/model");

    stagecoach_json(TRAIN "--out run --overwrite --time-limit 0.001s");
    cr_expect_str_eq(steps_of("run"), "replaced replaced-2 replaced-3 step-1");
    stagecoach_json("train --resume --out run --time-limit none");
    cr_expect_str_eq(steps_of("run"), "step-1 step-7");
}

Test(divergence, resume_names_the_old_steps_also_where_the_failed_run_saved_none) {
    must_fail(stagecoach(TRAIN "--out run --overwrite --lr 30"), 1, "no step was saved");
    outcome ended = stagecoach("train --resume --out run");
    cr_expect(ended.status == 2 && strstr(ended.err, "in run/checkpoints/replaced"), "%s",
              ended.err);
}

// A model that has only ever seen one answer is sure of it, and so gives the others a vast loss.
static void put_answers(const char *path, int usual, int others) {
    FILE *file = fopen(path, "we");
    cr_assert(file);
    for (int row = 0; row < usual + others; row++)
        fprintf(file, "{\"input_ids\": [1, %d]}\n", row < usual ? 2 : 3 + row - usual);
    cr_assert_eq(fclose(file), 0);
}

#define SURE                                                                                       \
    "train --model config.json --batch-size 1 --no-shuffle --pp 1 --threads 1 --optimizer adamw "  \
    "--lr 0.03 --out sure --data a.jsonl "

Test(divergence, a_last_record_that_is_unlike_the_others_is_none) {
    put_answers("a.jsonl", 300, 1);
    cr_expect_gt(NUMBER_AT(stagecoach_json(SURE), "loss"), 12);
    cr_expect(exists("sure/model"));
}

Test(divergence, nor_is_other_data_that_the_model_learns_slowly) {
    put_answers("a.jsonl", 300, 0);
    stagecoach_json(SURE);
    put_answers("a.jsonl", 0, 200);
    stagecoach_json("train --resume --out sure --steps 360 --lr 1e-6 --allow-change data,lr");
    cr_expect_gt(NUMBER_AT(stagecoach_json("train --resume --out sure --steps 370"), "loss"), 12);
}
