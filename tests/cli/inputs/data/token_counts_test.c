// What `train` and `plan` count as tokens.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

#include <stagecoach/stagecoach.h>

static void enter(void) {
    command_enter();
    put_text("a.jsonl", "{\"prompt\": \"abc\", \"completion\": \"de\"}\n"
                        "{\"prompt\": \"a\", \"completion\": \"bcdefg\"}\n"
                        "{\"prompt\": \"abcdefghi\", \"completion\": \"j\"}\n"
                        "{\"input_ids\": [1, 2, 3]}\n{\"input_ids\": [4, 5]}\n"
                        "{\"input_ids\": [6, 7, 8, 9], \"labels\": [-100, -100, 8, -100]}\n");
    put_toy_bpe("bpe");
    put_toy_wordpiece("words");
    put_text("gpt2.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 300, \"n_embd\": 8, "
                          "\"n_head\": 1, \"n_layer\": 1, \"n_positions\": 16}");
    put_text("bert.json", "{\"model_type\": \"bert\", \"vocab_size\": 32, \"hidden_size\": 8, "
                          "\"num_attention_heads\": 1, \"num_hidden_layers\": 1}");
}

TestSuite(token_counts, .init = enter, .fini = command_leave);

#define RECORDS "--model gpt2.json --tokenizer bpe --data a.jsonl "

// The batch size must divide the rows.
static void expect_plan_to_count_as_train_does(const char *options) {
    json_t *plan = stagecoach_json("plan %s", options);
    json_t *run = stagecoach_json("train --out run --overwrite %s", options);
    double steps = NUMBER_AT(run, "steps"), seconds = NUMBER_AT(plan, "step_seconds");
    static const char *const keys[] = {"tokens", "input_tokens"};
    for (int index = 0; index < STC_COUNT(keys); index++) {
        const char *key = keys[index];
        double all = NUMBER_AT(run, "%s", key), planned = NUMBER_AT(plan, "%s_per_step", key);
        cr_expect_float_eq(planned, all / steps, 1e-9, "%s with %s", key, options);
        cr_expect_eq(NUMBER_AT(plan, "%s_per_s", key), planned / seconds);
        cr_expect_eq(NUMBER_AT(run, "%s_per_s", key), all / NUMBER_AT(run, "seconds"));
    }
    char line[128];
    snprintf(line, sizeof line, " s, %.40s tokens/s",
             stc_format_count((int64_t)NUMBER_AT(plan, "tokens_per_s")).text);
    cr_expect(strstr(stagecoach("plan %s", options).out, line), "wanted '%s'", line);
}

Test(token_counts, a_planned_step_has_those_of_an_epochs_mean_step) {
    expect_plan_to_count_as_train_does(RECORDS "--batch-size 2");
    expect_plan_to_count_as_train_does(RECORDS "--batch-size 2 --pack");
    expect_plan_to_count_as_train_does("--model config.json --data text.txt --batch-size 4");
    put_text("texts.jsonl", "{\"text\": \"a b c d e f g h i j k l\"}\n{\"text\": \"a\"}\n");
    put_text("letters.txt", "a b c d e f g h i j k l m n o p q r s t u v w x y z");
    expect_plan_to_count_as_train_does("--model bert.json --tokenizer words --seq-len 24 "
                                       "--data texts.jsonl letters.txt --batch-size 1");
}

Test(token_counts, a_plan_without_data_counts_full_rows) {
    json_t *causal = stagecoach_json("plan --model gpt2.json --batch-size 3");
    cr_expect_eq(NUMBER_AT(causal, "tokens_per_step"), 3 * 16);
    json_t *masked = stagecoach_json("plan --model bert.json --batch-size 3 --seq-len 102");
    cr_expect_eq(NUMBER_AT(masked, "tokens_per_step"), 3 * 15);
    cr_expect_eq(NUMBER_AT(masked, "input_tokens_per_step"), 3 * 102);
}

Test(token_counts, inputs_include_prompts_but_no_unused_rows_and_survive_resuming) {
    json_t *whole =
        stagecoach_json("train " RECORDS "--batch-size 4 --no-shuffle --save-every 1 --out whole");
    json_t *lines = json_lines_in_file("whole/metrics.jsonl");
    cr_expect_eq(NUMBER_AT(lines, "0.input_tokens"), 5 + 7 + 10 + 2);
    cr_expect_eq(NUMBER_AT(lines, "0.tokens"), 3 + 7 + 2 + 2);
    cr_expect_eq(NUMBER_AT(lines, "1.input_tokens"), 1 + 3);
    cr_expect_eq(NUMBER_AT(whole, "input_tokens"), 28);

    copy_as_killed("whole", "run", 1);
    put_text("run/metrics.jsonl", "%s", ""); // so that the first line comes from the saved step
    cr_expect_eq(NUMBER_AT(stagecoach_json("train --resume --out run"), "input_tokens"), 28);
    expect_same_run("run", "whole");
}

Test(token_counts, a_run_whose_first_steps_did_not_count_inputs_has_no_total) {
    must_run("cp", "-r " STC_FIRST_FORMAT "/. .");
    json_t *summary = stagecoach_json("train --resume --out run");
    cr_expect(json_is_null(value_at(summary, "input_tokens")));
    cr_expect(json_is_null(value_at(summary, "input_tokens_per_s")));
    cr_expect_gt(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "6.input_tokens"), 0);
}
