// The first promise: the layout does not change the result.
#include "cli/command.h"

COMMAND_SUITE(layout);

// Dropout and a tied head come with the config. Rows 5 and 2 leave a smaller last micro-batch.
#define RUN TRAIN "--steps 3 --batch-size 5 --micro-batch-size 2 --clip 0.1 --weight-decay 0.1 "

static void train_reference(void) {
    stagecoach_json(RUN "--pp 1 --threads 1 --out reference");
    cr_assert_gt(NUMBER_AT(json_lines_in_file("reference/metrics.jsonl"), "0.grad_norm"), 0.1,
                 "clipping did not act");
}

Test(layout, the_weights_are_the_same_bytes_for_every_pp_schedule_recompute_and_threads) {
    static const char *const schedules[] = {"gpipe", "1f1b", "zb1p"};
    static const char *const modes[] = {"never", "except-last", "always", "selective"};
    train_reference();
    for (int index = 0; index < 4 * 3 * 3 * 3; index = grid_next(index)) {
        int pp = 1 + index % 4;
        int threads = 1 + index / 36;
        const char *schedule = schedules[index / 4 % 3];
        const char *mode = modes[(index / 12 + index / 36) % 4];
        json_t *summary = stagecoach_json(
            RUN "--pp %d --schedule %s --recompute %s --threads %d --out run --overwrite", pp,
            schedule, mode, threads);
        cr_expect(same_weights("run", "reference"), "pp %d, %s, %s, %d threads", pp, schedule, mode,
                  threads);

        cr_expect_eq(NUMBER_AT(summary, "layout.pp"), pp);
        cr_expect_eq(NUMBER_AT(summary, "layout.threads"), threads);
        cr_expect_str_eq(STRING_AT(summary, "layout.schedule"), schedule);
        cr_expect_str_eq(STRING_AT(summary, "layout.recompute"), mode);
    }
}

Test(layout, a_balance_by_hand_sets_the_ranks_and_changes_nothing) {
    train_reference();
    json_t *summary = stagecoach_json(RUN "--balance 1,4,1 --out run");
    cr_expect_eq(NUMBER_AT(summary, "layout.pp"), 3);
    cr_expect_eq(NUMBER_AT(summary, "layout.balance.1"), 4);
    cr_expect(same_weights("run", "reference"));
}

Test(layout, scoring_and_tracing_along_the_way_change_nothing) {
    train_reference();
    stagecoach_json(RUN "--pp 2 --val-data text.txt --eval-every 1 --trace t.json --out run");
    cr_expect(same_weights("run", "reference"));
}

Test(layout, each_option_of_the_arithmetic_does_change_the_weights) {
    static const char *const changes[] = {
        "--seed 1",          "--dropout 0",     "--no-shuffle",         "--clip 0",
        "--lr 1e-4",         "--min-lr 1e-4",   "--lr-schedule linear", "--warmup-steps 2",
        "--betas 0.8,0.999", "--betas 0.9,0.9", "--eps 1e-4",           "--weight-decay 0",
        "--optimizer sgd",   "--seq-len 8",
    };
    train_reference();
    for (int index = 0; index < STC_COUNT(changes); index = grid_next(index)) {
        stagecoach_json(RUN "%s --out run --overwrite", changes[index]);
        cr_expect_not(same_weights("run", "reference"), "%s did nothing", changes[index]);
    }
    stagecoach_json(RUN "--optimizer sgd --out reference --overwrite");
    stagecoach_json(RUN "--optimizer sgd --momentum 0.9 --out run --overwrite");
    cr_expect_not(same_weights("run", "reference"), "--momentum did nothing");
}
