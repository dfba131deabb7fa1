// Every command on an encoder-decoder.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

#include <math.h>

static void enter(void) {
    command_enter();
    put_toy_bpe("bpe");
    put_text("t5.json", "{\"model_type\": \"t5\", \"vocab_size\": 264, \"d_model\": 64, "
                        "\"d_kv\": 16, \"num_heads\": 4, \"d_ff\": 64, \"num_layers\": 1, "
                        "\"n_positions\": 24}");
    put_text("pairs.csv", "prompt,completion\none,eins\ntwo,zwei\ntwenty-one,einundzwanzig\n"
                          "nine hundred,900\nno,nein\n");
}

TestSuite(seq2seq, .init = enter, .fini = command_leave);

#define T5 "--model t5.json --tokenizer bpe "
#define TRAIN_T5 "train " T5 "--data pairs.csv --batch-size 4 "

Test(seq2seq, learns_its_pairs_and_gives_them_back_in_any_layout) {
    stagecoach_json(TRAIN_T5 "--steps 120 --lr 1e-2 --dropout 0 --pp 1 --dp 1 --out run");
    json_t *scored = stagecoach_json("eval --model run/model --data pairs.csv --pp 2");
    cr_expect_lt(NUMBER_AT(scored, "loss"), 0.05);
    cr_expect_eq(NUMBER_AT(scored, "tokens"), 4 + 4 + 13 + 3 + 4 + 5);

    const char *greedy = "generate --model run/model --temperature 0 --prompt";
    static const char *const layouts[] = {"--pp 1", "--pp 7", "--pp 2 --tp 2", "--precision bf16"};
    for (int i = 0; i < STC_COUNT(layouts); i++) {
        json_t *result = stagecoach_json("%s twenty-one %s", greedy, layouts[i]);
        cr_expect_str_eq(STRING_AT(result, "text"), "einundzwanzig", "%s", layouts[i]);
        cr_expect(json_is_true(value_at(result, "ended")));
    }
    cr_expect_str_eq(stagecoach("%s two", greedy).out, "zwei\n");
    put_text("replies.jsonl", "%s", stagecoach("%ss pairs.csv --batch-size 3", greedy).out);
    static const char *const replies[] = {"eins", "zwei", "einundzwanzig", "900", "nein"};
    for (int i = 0; i < STC_COUNT(replies); i++)
        cr_expect_str_eq(STRING_AT(json_lines_in_file("replies.jsonl"), "%d.text", i), replies[i]);
    outcome cut = stagecoach("%s twofold --source-len 3", greedy);
    cr_expect_str_eq(cut.out, "zwei\n");
    cr_expect_eq(occurrences(cut.err, "the model sees only the first 3"), 1, "%s", cut.err);
    cut = stagecoach("%s twenty-one --source-len 10 --seq-len 6", greedy);
    cr_expect_str_eq(cut.out, "einund\n");
    cr_expect_eq(occurrences(cut.err, "the reply was cut at --seq-len 6"), 1, "%s", cut.err);
}

Test(seq2seq, a_reply_may_be_longer_than_the_positions) {
    const char *line = "generate " T5 "--prompt one --temperature 2 --max-new-tokens 40";
    json_t *ids = value_at(stagecoach_json("%s", line), "ids");
    cr_assert_eq(json_array_size(ids), 40);
    cr_expect(json_equal(ids, value_at(stagecoach_json("%s --seq-len 64", line), "ids")));
}

Test(seq2seq, under_exact_no_layout_changes_a_byte) {
    const char *line = TRAIN_T5 "--steps 3 --micro-batch-size 1 --exact";
    stagecoach_json("%s --pp 1 --dp 1 --out one", line);
    stagecoach_json("%s --pp 2 --dp 2 --shard full --recompute always --out two", line);
    stagecoach_json("%s --pp 2 --dp 1 --tp 2 --cp 2 --out three", line);
    cr_expect(same_weights("one", "two"));
    cr_expect(same_weights("one", "three"));
}

// Each process reads only its own rows, but must know all of their lengths.
Test(seq2seq, processes_give_the_bytes_of_threads) {
    const char *line = TRAIN_T5 "--steps 3 --micro-batch-size 1 --pp 1 --dp 2";
    stagecoach_json("%s --out threads", line);
    outcome ended = mpirun("-np 2 stagecoach %s --out processes", line);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect(same_weights("threads", "processes"));
}

Test(seq2seq, a_run_resumes_to_the_bit_and_keeps_its_limits) {
    stagecoach_json(TRAIN_T5 "--steps 4 --save-every 2 --source-len 5 --val-data pairs.csv "
                             "--pp 1 --dp 1 --out whole");
    copy_as_killed("whole", "run", 2);
    must_fail(stagecoach("train --out run --resume --source-len 6"), 2, "--source-len");
    stagecoach_json("train --out run --resume --pp 3");
    expect_same_run("run", "whole");
}

Test(seq2seq, an_adapter_on_a_quantized_base_is_scored_and_merged) {
    stagecoach_json(TRAIN_T5 "--steps 1 --out base");
    stagecoach_json("train --model base/model --data pairs.csv --steps 3 --lr 1e-2 --lora-rank 2 "
                    "--quantize int8 --pp 2 --out run");
    cr_expect_str_eq(STRING_AT(json_in_file("run/model/adapter_config.json"), "task_type"),
                     "SEQ_2_SEQ_LM");
    stagecoach_json("export --model run --merge --out merged");
    static const char *const models[] = {"base/model", "run/model", "merged"};
    double losses[STC_COUNT(models)];
    for (int i = 0; i < STC_COUNT(models); i++)
        losses[i] =
            NUMBER_AT(stagecoach_json("eval --model %s --data pairs.csv", models[i]), "loss");
    cr_expect_lt(losses[1], losses[0]);
    cr_expect_lt(fabs(losses[2] / losses[1] - 1), 1e-5);
    stagecoach_json("generate --model run/model --prompt one --max-new-tokens 3");

    json_t *config = json_in_file("run/model/adapter_config.json");
    json_object_set_new(config, "modules_to_save", json_pack("[s]", "shared"));
    json_dump_file(config, "run/model/adapter_config.json", 0);
    must_fail(stagecoach("eval --model run/model --data pairs.csv"), 2,
              "training an encoder-decoder's embedding or tied head is not implemented");
}

static double planned_activations(const char *lengths) {
    return NUMBER_AT(
        stagecoach_json("plan --model t5.json --pp 1 --dp 1 --recompute never %s", lengths),
        "ranks.0.activation_bytes");
}

Test(seq2seq, a_plan_has_room_for_each_length_even_beyond_the_positions) {
    double both = planned_activations("--seq-len 512");
    double summaries = planned_activations("--seq-len 16 --source-len 512");
    cr_expect_lt(summaries, 0.6 * both);
    cr_expect_lt(planned_activations("--seq-len 16"), 0.2 * summaries);
}

// Short pairs, and one with a source of 2000 tokens.
static void put_a_long_source(void) {
    char text[4096] = "prompt,completion\n", *end = text + strlen(text);
    for (int row = 0; row < 31; row++)
        end = stpcpy(end, "twenty-one,einundzwanzig\n");
    memset(end, 'z', 2000);
    stpcpy(end + 2000, ",nein\n");
    put_text("long.csv", "%s", text);
}

#define LONG_SOURCE T5 "--data long.csv --source-len 2048 --batch-size 8 --micro-batch-size 1 "

Test(seq2seq, a_rare_long_source_sizes_one_micro_batch_and_changes_no_byte_in_any_layout) {
    put_a_long_source();
    const char *plan = "plan " LONG_SOURCE "--pp 2 --dp 1 --balance 3,5 --recompute never";
    const char *held = "ranks.0.activation_bytes";
    cr_expect_lt(NUMBER_AT(stagecoach_json("%s --schedule gpipe", plan), "%s", held),
                 1.5 * NUMBER_AT(stagecoach_json("%s --batch-size 1", plan), "%s", held));
    stagecoach_json("train " LONG_SOURCE "--steps 4 --exact --pp 1 --dp 1 --out one");
    stagecoach_json("train " LONG_SOURCE "--steps 4 --exact --pp 2 --dp 2 --out two");
    cr_expect(same_weights("one", "two"));
}

Test(seq2seq, a_run_that_is_too_large_for_its_sources_is_offered_shorter_ones) {
    put_a_long_source();
    const char *plan = "plan " LONG_SOURCE "--pp 1 --dp 1 --recompute never";
    double half = NUMBER_AT(stagecoach_json("%s --source-len 1024", plan), "ranks.0.planned_bytes");
    outcome refused = stagecoach("%s --memory-limit %.0f", plan, 1.05 * half);
    must_fail(refused, 2, "it would fit with --source-len 1024");
    cr_expect_eq(occurrences(refused.err, "Rows have"), 0, "%s", refused.err);
}

Test(seq2seq, the_limit_of_the_source_counts_in_tokenize_and_in_a_gpus_micro_batch) {
    cr_expect_eq(
        NUMBER_AT(stagecoach_json("tokenize " T5 "--data pairs.csv --source-len 1"), "tokens"),
        5 + (4 + 4 + 13 + 3 + 4 + 5));
    const char *plan = "plan --model t5.json --gpu h100-80gb --batch-size 64";
    cr_expect_eq(
        NUMBER_AT(stagecoach_json("%s --seq-len 48 --source-len 2000", plan), "micro_batch_size"),
        NUMBER_AT(stagecoach_json("%s --seq-len 1024", plan), "micro_batch_size"));
}

Test(seq2seq, what_it_cannot_do_is_refused_by_name) {
    put_text("bad.jsonl", "{\"prompt\": \"a\", \"completion\": \"b\"}\n{\"text\": \"c\"}\n");
    static const char *const cases[][2] = {
        {"train " T5 "--data bad.jsonl", "bad.jsonl, line 2"},
        {"train " T5 "--data text.txt", "text.txt"},
        {TRAIN_T5 "--pack", "pack"},
        {TRAIN_T5 "--source-len 9 --overlong error", "pairs.csv, line 4"},
        {TRAIN_T5 "--precision fp16", "overflow in fp16; use bf16 or fp32"},
        {TRAIN_T5 "--task causal", "it takes seq2seq"},
        {TRAIN "--task seq2seq", "cannot take the task seq2seq"},
        {TRAIN "--source-len 8", "--source-len belongs to --task seq2seq"},
        {"tokenize --tokenizer bpe --data pairs.csv --source-len 8", "add --model"},
        {"generate " T5 "--prompt a --chat", "--chat needs a causal model"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++)
        must_fail(stagecoach("%s%s", cases[i][0], strstr(cases[i][0], "train") ? " --out run" : ""),
                  2, cases[i][1]);
}
