// --pack, and rows that were packed beforehand, through the command.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

#include <stdio.h>

// Each has from 2 to `most` letters.
static void put_texts(const char *path, int count, int most) {
    static const char letters[] = "a b c d e f g h i j k l m n o p q r s t u v w x y z";
    FILE *file = fopen(path, "we");
    for (int line = 0; line < count; line++)
        fprintf(file, "{\"text\": \"%.*s\"}\n", 3 + 2 * (line * 5 % (most - 1)),
                &letters[2L * (line % 11)]);
    cr_assert_eq(fclose(file), 0);
}

static void enter(void) {
    command_enter();
    put_texts("a.jsonl", 25, 7);
    put_texts("short.jsonl", 12, 2);
    put_toy_wordpiece("words");
    put_text("bert.json", "{\"model_type\": \"bert\", \"vocab_size\": 32, \"hidden_size\": 8, "
                          "\"num_attention_heads\": 1, \"num_hidden_layers\": 2, "
                          "\"max_position_embeddings\": 32, \"initializer_range\": 0.5}");
    put_text("llama.json",
             "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 16, "
             "\"intermediate_size\": 32, \"num_attention_heads\": 2, \"num_hidden_layers\": 2, "
             "\"max_position_embeddings\": 32, \"initializer_range\": 0.5}");
    put_text("packed.jsonl", "{\"input_ids\": [1, 2, 3, 4, 5, 6, 7], \"seq_lengths\": [2, 3, 2]}\n"
                             "{\"input_ids\": [8, 9, 1, 2, 3], \"position_ids\": [0, 1, 0, 1, 2]}");
    put_text("apart.jsonl", "{\"input_ids\": [1, 2]} {\"input_ids\": [3, 4, 5]} "
                            "{\"input_ids\": [6, 7]} {\"input_ids\": [8, 9]} "
                            "{\"input_ids\": [1, 2, 3]}");
}

TestSuite(packing, .init = enter, .fini = command_leave);

#define PACKED "train --model config.json --data a.jsonl --pack --batch-size 4 "

static void expect_close(const json_t *one, const json_t *other, const char *key) {
    double wanted = NUMBER_AT(other, "%s", key);
    cr_expect_float_eq(NUMBER_AT(one, "%s", key), wanted, 1e-5 * wanted, "%s", key);
}

static const char *const models[] = {"llama.json", "bert.json --tokenizer words", "config.json"};

Test(packing, evaluation_gives_each_records_own_loss) {
    for (int index = 0; index < STC_COUNT(models); index++) {
        const char *line = "eval --data a.jsonl text.txt --batch-size 3 --model";
        json_t *packed = stagecoach_json("%s %s --pack", line, models[index]);
        json_t *alone = stagecoach_json("%s %s", line, models[index]);
        expect_close(packed, alone, "loss");
        cr_expect_eq(NUMBER_AT(packed, "tokens"), NUMBER_AT(alone, "tokens"));
    }
}

// Both batches are short, since they have room for more than all the records.
Test(packing, a_step_over_all_records_has_the_gradient_that_it_has_unpacked) {
    for (int index = 0; index < STC_COUNT(models); index++) {
        const char *line = "train --data a.jsonl --val-data short.jsonl --batch-size 32 "
                           "--dropout 0 --optimizer sgd --lr 0.1 --overwrite --model";
        json_t *packed = stagecoach_json("%s %s --pack --out packed", line, models[index]);
        json_t *alone = stagecoach_json("%s %s --out alone", line, models[index]);
        cr_expect_lt(NUMBER_AT(packed, "data.rows"), 20);
        cr_expect_eq(NUMBER_AT(packed, "data.documents"), 25);
        cr_expect_eq(NUMBER_AT(packed, "input_tokens"), NUMBER_AT(alone, "input_tokens"));
        expect_close(packed, alone, "loss");
        expect_close(packed, alone, "val_loss");
        expect_close(json_lines_in_file("packed/metrics.jsonl"),
                     json_lines_in_file("alone/metrics.jsonl"), "0.grad_norm");
    }
}

Test(packing, a_run_resumes_within_an_epoch_and_at_another_layout_to_the_bit) {
    stagecoach_json(PACKED "--epochs 2.1 --save-every 2 --keep 9 --pp 1 --out whole");
    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --out run --pp 2 --schedule zbv");
    expect_same_run("run", "whole");
}

// On a GPU the bound on documents chooses attention's kernel, and with it the bits.
Test(packing, held_out_rows_of_more_documents_leave_training_on_cudnn) {
    put_text("8b.json", LLAMA_8B_CONFIG);
    FILE *file = fopen("long.jsonl", "we");
    for (int line = 0; line < 16; line++)
        fprintf(file, "{\"text\": \"%0*d\"}\n", 1500 + 30 * line, line);
    cr_assert_eq(fclose(file), 0);
    put_texts("many.jsonl", 2000, 2);
    const char *line = "plan --model 8b.json --tokenizer bytes --lora-rank 8 --gpu h100-80gb "
                       "--pack --seq-len 2048 --batch-size 1 --data";
    cr_assert_str_eq(STRING_AT(stagecoach_json("%s many.jsonl", line), "attention"), "own");
    json_t *plan = stagecoach_json("%s long.jsonl --val-data many.jsonl", line);
    cr_expect_str_eq(STRING_AT(plan, "attention"), "cudnn");
}

Test(packing, it_is_added_to_a_resumed_run_only_by_leave) {
    stagecoach_json("train --model config.json --data a.jsonl --batch-size 4 --steps 1 --out run");
    must_fail(stagecoach("train --resume --out run --steps 2 --pack"), 2,
              "--pack was not given and is now given, which would change the result; put it back, "
              "or add --allow-change pack");
    json_t *summary =
        stagecoach_json("train --resume --out run --steps 2 --pack --allow-change pack");
    cr_expect_lt(NUMBER_AT(summary, "data.rows"), 25);
    summary = stagecoach_json("train --resume --out run --steps 3");
    cr_expect(json_is_true(value_at(summary, "options.pack")));
}

Test(packing, the_plan_is_that_of_the_run) {
    const char *line = "--model config.json --data a.jsonl --val-data short.jsonl --pack --pp 2";
    json_t *plan = stagecoach_json("plan %s", line), *run = stagecoach_json("train %s", line);
    for (int rank = 0; rank < 2; rank++)
        cr_expect_eq(NUMBER_AT(plan, "ranks.%d.planned_bytes", rank),
                     NUMBER_AT(run, "ranks.%d.planned_bytes", rank));
}

Test(packing, ranks_must_agree_on_it_and_then_train_as_threads_do) {
    const char *line = "train --model config.json --data a.jsonl --batch-size 4 --pp 2 --steps 2";
    must_fail(mpirun("-n 1 stagecoach %s --pack : -n 1 stagecoach %s", line, line), 2, "--pack");
    outcome ended = mpirun("-n 2 stagecoach %s --pack --out ranks", line);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    stagecoach_json("%s --pack --out threads", line);
    cr_expect(same_weights("ranks", "threads"));
}

Test(packing, tokenize_lists_the_positions_and_tells_where_there_is_nothing_to_pack) {
    json_t *listed = stagecoach_json("tokenize --data apart.jsonl --pack --seq-len 5 --show 1");
    cr_expect_eq(NUMBER_AT(listed, "rows"), 2);
    for (int at = 0; at < 5; at++)
        cr_expect_eq(NUMBER_AT(listed, "shown.0.positions.%d", at), at % 2);
    cr_expect(strstr(stagecoach("tokenize --data text.txt --pack").err, "no records to join"));
}

Test(packing, a_token_file_is_not_said_to_have_rows) {
    outcome ended = stagecoach("tokenize --data a.jsonl --pack --out tokens.bin");
    cr_expect(ended.status == 0 && strstr(ended.err, "a token file has no rows") &&
                  !strstr(ended.err, "packed in"),
              "%s", ended.err);
}

// ---- Rows that were packed beforehand ----

Test(packing, a_packed_row_is_one_row_of_documents_that_are_kept_apart) {
    const char *line = "train --model llama.json --steps 1 --data";
    json_t *apart = stagecoach_json("%s apart.jsonl --batch-size 5", line);
    for (int packs = 0; packs < 2; packs++) {
        json_t *packed =
            stagecoach_json("%s packed.jsonl --batch-size 2%s", line, packs ? " --pack" : "");
        cr_expect_eq(NUMBER_AT(packed, "data.rows"), 2);
        expect_close(packed, apart, "loss");
    }
}

Test(packing, held_out_rows_may_be_packed_where_the_training_rows_are_not) {
    static const char *const files[] = {"text.txt", "a.jsonl"};
    for (int index = 0; index < STC_COUNT(files); index++) {
        const char *line = "train --model llama.json --steps 1 --data";
        expect_close(stagecoach_json("%s %s --val-data packed.jsonl", line, files[index]),
                     stagecoach_json("%s %s --val-data apart.jsonl", line, files[index]),
                     "val_loss");
    }
    const char *line = "train --model llama.json --steps 1 --data packed.jsonl --val-data text.txt";
    cr_expect_gt(NUMBER_AT(stagecoach_json("%s", line), "val_loss"), 0);
}

Test(packing, a_run_of_the_first_version_is_told_how_to_go_on_with_packed_rows) {
    must_run("cp", "-r " STC_FIRST_FORMAT "/. .");
    const char *line = "train --resume --out run --data packed.jsonl";
    outcome ended = stagecoach("%s", line);
    cr_expect_eq(ended.status, 2);
    cr_expect(strstr(ended.err, "remove \"seq_lengths\" and \"position_ids\""), "%s", ended.err);
    stagecoach_json("%s --allow-change data", line);
}
