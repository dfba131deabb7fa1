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
