// The micro-batches that the command makes of records. tests/models/padding_free_test.c holds their
// results to those of padded rows.
#include "cli/runs.h"

#include <stdio.h>
#include <stdlib.h>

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

#define PLAN "plan --model roomy.json --data medium.jsonl "

Test(padding_free, a_default_is_told_from_a_given_size_of_the_same_rows) {
    cr_expect(json_is_true(value_at(stagecoach_json(PLAN), "balanced_micro_batches")));
    cr_expect(strstr(stagecoach(PLAN).out, "4 rows in a micro-batch on average, balanced by cost"));
    json_t *given = stagecoach_json(PLAN "--micro-batch-size 4");
    cr_expect(json_is_false(value_at(given, "balanced_micro_batches")));
    cr_expect(strstr(stagecoach(PLAN "--micro-batch-size 4").out, "4 rows in a micro-batch, in"));
    json_t *single = stagecoach_json(PLAN "--batch-size 4");
    cr_expect(json_is_false(value_at(single, "balanced_micro_batches")));
}

Test(padding_free, idle_replicas_get_advice_that_keeps_the_balancing_and_ends_the_warning) {
    static const char *const cases[][2] = {
        {"medium.jsonl --dp 3", "does not divide evenly among 3 ranks"},
        {"medium.jsonl --dp 8", "too small for 8 ranks"},
        {"short.jsonl --dp 8 --batch-size 8", "too small for 8 ranks"}}; // its default will grow
    static const char line[] = "plan --model roomy.json --data", advice[] = "give --batch-size ";
    for (int i = 0; i < STC_COUNT(cases); i++) {
        const char *warning = stagecoach("%s %s", line, cases[i][0]).err;
        cr_assert(strstr(warning, cases[i][1]) && strstr(warning, advice), "%s", warning);
        char *rest = NULL;
        long rows = strtol(strstr(warning, advice) + strlen(advice), &rest, 10);
        cr_expect(*rest == ',' && strstr(rest, "which takes the rows in order"), "%s", warning);
        outcome advised = stagecoach("%s %s --batch-size %ld", line, cases[i][0], rows);
        cr_expect(strstr(advised.out, "balanced by cost") && !*advised.err, "%s", advised.err);
    }
    cr_expect_str_empty(stagecoach(PLAN "--dp 2").err);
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
    cr_expect(json_is_true(value_at(whole, "layout.balanced_micro_batches")));
    copy_as_killed("whole", "run", 1);
    stagecoach_json("train --resume --out run --micro-batch-size 4 --pp 2");
    cr_expect(same_weights("run", "whole"));

    stagecoach_json(RECORDS "--micro-batch-size 4 --out ordered");
    cr_expect_not(same_weights("ordered", "whole"), "the test cannot tell the two apart");
}

Test(padding_free, a_run_goes_on_with_records_of_other_lengths_by_leave) {
    stagecoach_json("train --model roomy.json --data medium.jsonl --steps 1 --out run");
    must_fail(stagecoach("train --resume --out run --steps 2 --data short.jsonl"), 2,
              "--allow-change data");
    stagecoach_json("train --resume --out run --steps 2 --data short.jsonl --allow-change data");
}

Test(padding_free, a_plan_without_its_data_says_that_it_is_no_upper_bound) {
    outcome ended = stagecoach("plan --model roomy.json --data elsewhere.jsonl --seq-len 64");
    cr_expect(ended.status == 0 && strstr(ended.err, "records may need more memory"), "%s",
              ended.err);
}
