// The micro-batches that the command makes of records. tests/models/padding_free_test.c holds their
// results to those of padded rows.
#include "cli/runs.h"

#include <stdio.h>

// Their inputs number from `least` to `least` + 10.
static void put_records(const char *path, int least) {
    FILE *file = fopen(path, "we");
    for (int line = 0; line < 44; line++) {
        fprintf(file, "{\"input_ids\": [1");
        for (int at = 0; at < least + line * 7 % 11; at++)
            fprintf(file, ", %d", (line + at) % 50);
        fprintf(file, "]}\n");
    }
    cr_assert_eq(fclose(file), 0);
}

static void enter(void) {
    command_enter();
    put_records("short.jsonl", 2);
    put_records("medium.jsonl", 65);
    put_records("long.jsonl", 300);
    put_text("roomy.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 50, \"n_embd\": 8, "
                           "\"n_head\": 1, \"n_layer\": 1, \"n_positions\": 512}");
}

TestSuite(padding_free, .init = enter, .fini = command_leave);

static int default_rows(const char *options) {
    json_t *plan = stagecoach_json("plan --model roomy.json --data %s", options);
    return (int)NUMBER_AT(plan, "micro_batch_size");
}

Test(padding_free, by_default_a_micro_batch_has_enough_tokens_and_a_step_enough_micro_batches) {
    cr_expect_eq(default_rows("medium.jsonl --batch-size 32"), 4);
    cr_expect_eq(default_rows("long.jsonl --batch-size 32"), 1);
    cr_expect_eq(default_rows("short.jsonl --batch-size 32"), 8);
    cr_expect_eq(default_rows("short.jsonl --batch-size 4"), 1);
}

Test(padding_free, the_default_follows_no_layout_but_leaves_a_schedules_file_its_count) {
    cr_expect_eq(default_rows("short.jsonl --batch-size 8 --pp 2"), 2);
    cr_expect_eq(default_rows("short.jsonl --batch-size 8 --dp 4"), 2);
    put_text("own.csv", "0F0,0B0,0F1,0B1,0F2,0B2,0F3,0B3,0F4,0B4,0F5,0B5,0F6,0B6,0F7,0B7\n");
    cr_expect_eq(default_rows("short.jsonl --batch-size 8 --schedule own.csv"), 1);
}

#define RECORDS "train --model config.json --data short.jsonl --batch-size 16 --steps 3 "

Test(padding_free, a_given_size_changes_only_the_rounding_even_with_dropout) {
    stagecoach_json(RECORDS "--out balanced");
    stagecoach_json(RECORDS "--micro-batch-size 1 --out alone");
    json_t *balanced = json_lines_in_file("balanced/metrics.jsonl");
    json_t *alone = json_lines_in_file("alone/metrics.jsonl");
    static const char *const keys[] = {"tokens", "loss", "grad_norm"};
    for (int step = 0; step < 3; step++)
        for (int key = 0; key < STC_COUNT(keys); key++) {
            double wanted = NUMBER_AT(alone, "%d.%s", step, keys[key]);
            cr_expect_float_eq(NUMBER_AT(balanced, "%d.%s", step, keys[key]), wanted,
                               1e-5 * wanted);
        }
}

Test(padding_free, repeating_the_defaults_value_on_resuming_changes_no_bit) {
    json_t *whole = stagecoach_json(RECORDS "--save-every 1 --keep 9 --pp 1 --out whole");
    cr_assert_eq(NUMBER_AT(whole, "layout.micro_batch_size"), 4);
    copy_as_killed("whole", "run", 1);
    stagecoach_json("train --resume --out run --micro-batch-size 4 --pp 2");
    cr_expect(same_weights("run", "whole"));

    stagecoach_json(RECORDS "--micro-batch-size 4 --out ordered");
    cr_expect_not(same_weights("ordered", "whole"), "the test cannot tell the two apart");
}
