// Training on each kind of data, with each family.
#include "cli/command.h"
#include "io/data/toy_tokenizers.h"

#include <math.h>
#include <stdio.h>

COMMAND_SUITE(data);

enum { RECORDS = 11 };

// Record i has 2 + 5 * i letters, with a space between them.
static void put_ragged_records(void) {
    FILE *file = fopen("notes.jsonl", "w");
    for (int record = 0; record < RECORDS; record++) {
        fputs("{\"text\": \"a", file);
        for (int letter = 1; letter < 2 + 5 * record; letter++)
            fprintf(file, " %c", 'a' + (letter * 7 + record) % 26);
        fputs("\"}\n", file);
    }
    fclose(file);
}

static void put_config(const char *family, int vocabulary) {
    put_text("config.json",
             "{\"model_type\": \"%s\", \"vocab_size\": %d, \"hidden_size\": 16, "
             "\"num_attention_heads\": 2, \"num_key_value_heads\": 1, \"head_dim\": 8, "
             "\"num_hidden_layers\": 1, \"intermediate_size\": 24, "
             "\"max_position_embeddings\": 128}",
             family, vocabulary);
}

#define ON_RECORDS "--model config.json --tokenizer words --data notes.jsonl --batch-size 4 "

Test(data, shuffled_records_give_the_same_weights_in_any_layout_for_each_family) {
    static const char *const families[] = {"bert", "gpt2", "llama", "qwen3"};
    put_ragged_records();
    for (int index = 0; index < STC_COUNT(families); index = grid_next(index)) {
        (index ? put_toy_bpe : put_toy_wordpiece)("words");
        put_config(families[index], index ? TOY_BPE_TOKENS : TOY_WORDPIECE_TOKENS);
        const char *run = "train " ON_RECORDS "--epochs 1.4 --exact --overwrite";
        stagecoach_json("%s --pp 1 --out alone", run);
        stagecoach_json("%s --pp 2 --dp 2 --shard full --out spread", run);
        stagecoach_json("%s --pp 1 --no-shuffle --out ordered", run);
        cr_expect(same_weights("alone", "spread"), "%s", families[index]);
        cr_expect_not(same_weights("alone", "ordered"), "%s", families[index]);
        cr_expect(same_contents("words/tokenizer.json", "spread/model/tokenizer.json"));
    }
}

Test(data, records_score_together_as_each_does_alone) {
    put_ragged_records();
    put_toy_bpe("words");
    put_config("llama", TOY_BPE_TOKENS);
    stagecoach_json("train " ON_RECORDS "--lr 3e-2 --out run");
    double sum = 0, tokens = 0;
    char *rest = contents_of("notes.jsonl", NULL);
    for (const char *line; (line = strtok_r(rest, "\n", &rest));) {
        put_text("one.jsonl", "%s", line);
        json_t *scored = stagecoach_json("eval --model run/model --data one.jsonl --pp 1");
        sum += NUMBER_AT(scored, "loss") * NUMBER_AT(scored, "tokens");
        tokens += NUMBER_AT(scored, "tokens");
    }
    json_t *all = stagecoach_json(
        "eval --model run/model --data notes.jsonl --micro-batch-size 3 --pp 2 --dp 2");
    cr_expect_eq(tokens, RECORDS * 53); // one for each character, and those run from 3 to 103
    cr_expect_eq(NUMBER_AT(all, "tokens"), tokens);
    cr_expect_float_eq(NUMBER_AT(all, "loss"), sum / tokens, 1e-6 * sum / tokens);
}

Test(data, a_masked_model_learns_and_is_scored_on_the_same_masks_each_time) {
    put_toy_wordpiece("words");
    put_config("bert", TOY_WORDPIECE_TOKENS);
    put_text("text.txt", "a a a a a a a a a a a a a a a a a a a a b");
    json_t *summary = stagecoach_json(TRAIN "--tokenizer words --seq-len 12 --steps 30 --lr 3e-2 "
                                            "--val-data text.txt --out run");
    cr_expect_float_eq(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "0.loss"),
                       log(TOY_WORDPIECE_TOKENS), 0.2);
    json_t *scored = stagecoach_json("eval --model run/model --data text.txt --seq-len 12");
    cr_expect_eq(NUMBER_AT(scored, "tokens"), 2 + 2 + 1);
    cr_expect_eq(NUMBER_AT(scored, "loss"), NUMBER_AT(summary, "val_loss"));
    cr_expect_lt(NUMBER_AT(scored, "loss"), 1.5);
    must_fail(stagecoach("generate --model run/model"), 2, "fills in masked tokens");
}

Test(data, token_files_train_as_their_text_does) {
    uint16_t bare[TEXT_BYTES];
    const char *text = contents_of("text.txt", NULL);
    for (int at = 0; at < TEXT_BYTES; at++)
        bare[at] = (uint8_t)text[at];
    put_bytes("bare.bin", bare, sizeof bare);
    stagecoach_json("tokenize --data text.txt --out headed.bin");
    stagecoach_json(TRAIN "--out text");
    stagecoach_json("train --model config.json --batch-size 4 --data bare.bin --out bare");
    stagecoach_json("train --model config.json --batch-size 4 --data headed.bin --out headed");
    cr_expect(same_weights("text", "bare") && same_weights("text", "headed"));
}

Test(data, overlong_records_are_counted_aloud_or_refused) {
    put_ragged_records();
    const char *run = "train --model config.json --data notes.jsonl --steps 1";
    outcome ended = stagecoach("%s --overlong cut --out cut", run);
    cr_expect(strstr(ended.err, "cut 9 records that did not fit in a row, first at notes.jsonl, "
                                "line 3"),
              "%s", ended.err);
    cr_expect_eq(NUMBER_AT(json_in_file("cut/summary.json"), "data.rows"), RECORDS);
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s --overlong drop", run), "data.rows"), 2);
    must_fail(stagecoach("%s --overlong error", run), 2, "notes.jsonl, line 3: ");
}

Test(data, a_step_with_nothing_to_score_is_told_of_and_changes_nothing) {
    put_text("a.jsonl", "{\"text\": \"abc\"}\n{\"input_ids\": [1, 2], \"labels\": [1, -100]}\n");
    const char *run = "train --model config.json --data a.jsonl --batch-size 1 --no-shuffle "
                      "--lr-schedule constant --weight-decay 0.1";
    stagecoach_json("%s --steps 1 --out one", run);
    outcome ended = stagecoach("%s --steps 2 --out two", run);
    cr_expect(ended.status == 0 && strstr(ended.err, "step 2 has no token to score"), "%s",
              ended.err);
    cr_expect(json_is_true(value_at(json_lines_in_file("two/metrics.jsonl"), "1.skipped")));
    cr_expect(same_weights("one", "two"));
}
