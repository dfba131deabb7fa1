// What a run that fails can still save.
#include "cli/runs.h"

#include <sys/resource.h>

COMMAND_SUITE(rescue);

#define DIVERGING TRAIN "--optimizer sgd --lr 1e30 --lr-schedule constant --pp 2 "

static void expect_rescue_of(const char *line, int steps) {
    stagecoach_json("%s --steps %d --out whole", line, steps);
    cr_expect_eq(NUMBER_AT(stagecoach_json("export run --out rescued"), "step"), steps);
    expect_same_folder("rescued", "whole/model");
    cr_expect_not(exists("run/model"));
}

Test(rescue, a_loss_that_is_not_finite_leaves_the_weights_of_the_step_before) {
    must_fail(stagecoach(DIVERGING "--out run"), 1, "step 1 is saved in run/checkpoints");
    expect_rescue_of(DIVERGING, 1);
}

Test(rescue, so_does_a_scoring_that_fails) {
    outcome ended = stagecoach(DIVERGING "--steps 1 --val-data text.txt --out run");
    must_fail(ended, 1, "--val-data after step 1");
    expect_rescue_of(DIVERGING, 1);
}

Test(rescue, so_does_a_log_that_cannot_be_written) {
    put_text("narrow.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 128, \"n_positions\": 2, "
                            "\"n_embd\": 4, \"n_head\": 1, \"n_layer\": 1}");
    const char *line = TRAIN "--model narrow.json --lr-schedule constant --pp 1 --threads 1";
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){16384, usual.rlim_max}), 0);
    outcome ended = stagecoach("%s --steps 1000 --out run", line);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);

    must_fail(ended, 1, "cannot write run/metrics.jsonl");
    int steps = lines_of("run") + 1;
    expect_rescue_of(line, steps);
    stagecoach_json("train --resume --steps %d --out run", steps);
    expect_same_run("run", "whole");
}

Test(rescue, the_steps_from_before_the_trouble_stay) {
    stagecoach_json(DIVERGING "--lr 0.1 --steps 2 --keep 1 --out run");
    must_fail(stagecoach("train --resume --out run --steps 9 --lr 1e30 --allow-change lr"), 1,
              "step 3 is saved");
    cr_expect_str_eq(steps_of("run"), "step-2 step-3");
}

Test(rescue, weights_that_are_not_finite_are_never_saved) {
    must_fail(stagecoach(TRAIN "--lr 3e38 --weight-decay 1e9 --steps 1 --out run"), 1,
              "not finite");
    cr_expect_not(exists("run/model") || *steps_of("run") || exists("run/summary.json"));
}
