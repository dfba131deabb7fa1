// --epochs trains each record as often as it says.
#include "cli/runs.h"

#include <stdio.h>

// Record i has i + 1 targets.
enum { RECORDS = 10, TARGETS = RECORDS * (RECORDS + 1) / 2 };

static void put_records(const char *path, int count) {
    FILE *file = fopen(path, "we");
    cr_assert(file);
    for (int record = 0; record < count; record++) {
        fputs("{\"input_ids\": [9", file);
        for (int at = 0; at <= record; at++)
            fprintf(file, ", %d", 10 * record + at);
        fputs("]}\n", file);
    }
    cr_assert_eq(fclose(file), 0);
}

static void enter(void) {
    command_enter();
    put_records("a.jsonl", RECORDS);
}

TestSuite(epochs, .init = enter, .fini = command_leave);

#define RECORDS_RUN "train --model config.json --data a.jsonl --batch-size 4 "

Test(epochs, each_record_is_trained_once_and_the_last_step_is_short) {
    json_t *summary = stagecoach_json(RECORDS_RUN "--out run");
    cr_expect(NUMBER_AT(summary, "steps") == 3 && NUMBER_AT(summary, "tokens") == TARGETS);
    cr_expect_eq(NUMBER_AT(stagecoach_json(RECORDS_RUN "--epochs 3"), "tokens"), 3 * TARGETS);
    cr_expect_eq(NUMBER_AT(stagecoach_json(RECORDS_RUN "--batch-size 64"), "tokens"), TARGETS);
    cr_expect_eq(NUMBER_AT(stagecoach_json(RECORDS_RUN "--steps 3 --no-shuffle"), "tokens"),
                 TARGETS + 1 + 2);
}

Test(epochs, the_short_step_gives_the_weights_of_a_batch_of_that_size) {
    put_records("a.jsonl", 3);
    stagecoach_json(RECORDS_RUN "--batch-size 3 --pp 1 --out exact");
    stagecoach_json(RECORDS_RUN "--batch-size 8 --micro-batch-size 1 --pp 2 --out short");
    cr_expect(same_weights("short", "exact"));
}

Test(epochs, it_is_as_short_after_resuming_and_under_any_layout) {
    json_t *whole = stagecoach_json(RECORDS_RUN "--save-every 1 --exact --pp 1 --out whole");
    cr_assert_eq(NUMBER_AT(whole, "tokens"), TARGETS);
    stagecoach_json("schedule 1f1b --pp 2 --micro-batches 4 --csv four.csv");
    static const char *const options[] = {"", "--steps 3", "--schedule four.csv", "--dp 3"};
    for (int index = 0; index < STC_COUNT(options); index++) {
        copy_as_killed("whole", "run", 2);
        stagecoach_json("train --resume --out run %s", options[index]);
        cr_expect(same_weights("run", "whole"), "%s", options[index]);
    }
    json_t *longer = stagecoach_json("train --resume --out run --epochs 2");
    cr_expect_eq(NUMBER_AT(longer, "tokens"), 2 * TARGETS);
}

// As "3 5", with a score before the first step left out.
static const char *scored_steps(const char *run) {
    stc_path path;
    must_succeed(stc_path_join(run, "metrics.jsonl", &path));
    json_t *lines = json_lines_in_file(path.text);
    enum { CAPACITY = 256 };
    char *steps = scratch_keep(calloc(CAPACITY, 1));
    for (size_t index = 0; index < json_array_size(lines); index++) {
        const json_t *line = json_array_get(lines, index);
        size_t used = strlen(steps);
        if (NUMBER_AT(line, "step") > 0 && json_is_number(json_object_get(line, "val_loss")))
            snprintf(steps + used, CAPACITY - used, "%s%g", used ? " " : "",
                     NUMBER_AT(line, "step"));
    }
    return steps;
}

#define EACH_EPOCH "--val-data a.jsonl --eval-every epoch --save-every epoch --keep 9 "

Test(epochs, an_epoch_ends_with_the_step_that_takes_its_last_row) {
    json_t *summary = stagecoach_json(RECORDS_RUN EACH_EPOCH "--steps 11 --out whole");
    cr_expect_str_eq(STRING_AT(summary, "options.eval_every"), "epoch");
    cr_expect_str_eq(scored_steps("whole"), "3 5 8 10 11");
    cr_expect_str_eq(steps_of("whole"), "step-3 step-5 step-8 step-10 step-11");

    copy_as_killed("whole", "run", 3);
    stagecoach_json("train --resume --out run");
    expect_same_run("run", "whole");
    cr_expect_str_eq(steps_of("run"), steps_of("whole"));

    // Step 3 ends at row 12, and steps 6 and 9 then take rows 20 and 30.
    copy_as_killed("whole", "smaller", 3);
    stagecoach_json("train --resume --out smaller --batch-size 3 --allow-change batch-size");
    cr_expect_str_eq(scored_steps("smaller"), "3 6 9 11");
}

Test(epochs, they_end_alike_on_ranks_that_are_processes_and_after_a_short_step) {
    outcome ended = stagecoach_wait(program_start(
        STC_COMMAND, "launch -n 2 -- stagecoach " RECORDS_RUN EACH_EPOCH "--out run", NULL));
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    stagecoach_json("train --resume --out run --epochs 3");
    cr_expect_str_eq(scored_steps("run"), "3 6 8");
}

Test(epochs, a_share_of_warm_up_is_of_the_runs_steps_and_is_rounded_up) {
    json_t *summary = stagecoach_json(RECORDS_RUN "--epochs 3 --warmup-steps 30%% --out share");
    cr_expect(NUMBER_AT(summary, "steps") == 8 && NUMBER_AT(summary, "options.warmup_steps") == 3);
    stagecoach_json(RECORDS_RUN "--epochs 3 --warmup-steps 3 --out count");
    expect_same_run("share", "count");
    summary = stagecoach_json(RECORDS_RUN "--batch-size 1 --steps 25 --warmup-steps 28%%");
    cr_expect_eq(NUMBER_AT(summary, "options.warmup_steps"), 7);

    summary = stagecoach_json("train --resume --out share --steps 14");
    cr_expect_eq(NUMBER_AT(summary, "options.warmup_steps"), 3);
    must_fail(stagecoach(RECORDS_RUN "--warmup-steps 0.05"), 2, "for a share, write 5%");
    must_fail(stagecoach(RECORDS_RUN "--warmup-steps 101%%"), 2, "from 0% to 100%");
}
