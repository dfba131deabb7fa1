// A chat template's markers become tokens of the tokenizer and of the model.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

#include <math.h>

COMMAND_SUITE(markers);

#define TUNE "train --data chats.jsonl --batch-size 4 --micro-batch-size 1 "

// An untied Llama over bytes, in base/model.
static void put_base(int vocabulary) {
    put_text("config.json",
             "{\"model_type\": \"llama\", \"vocab_size\": %d, \"hidden_size\": 16, "
             "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, \"intermediate_size\": 32, "
             "\"max_position_embeddings\": 48}",
             vocabulary);
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
                            "{\"role\": \"assistant\", \"content\": \"pong\"}]}\n");
    stagecoach_json(TRAIN "--steps 1 --out base");
}

Test(markers, a_base_model_learns_to_answer_and_to_stop_at_one_token) {
    static const struct {
        const char *name;
        int vocabulary;
    } templates[] = {{"chatml", 258}, {"llama3", 259}};
    put_base(256);
    for (int index = 0; index < STC_COUNT(templates); index++) {
        int vocabulary = templates[index].vocabulary;
        stagecoach_json(TUNE "--model base/model --chat-template %s --steps 60 --lr 2e-2 --pp 1 "
                             "--out run --overwrite",
                        templates[index].name);
        cr_assert_eq(NUMBER_AT(json_in_file("run/model/config.json"), "vocab_size"), vocabulary);
        cr_expect_eq(NUMBER_AT(json_in_file("run/model/generation_config.json"), "eos_token_id"),
                     vocabulary - 1);
        json_t *reply =
            stagecoach_json("generate --model run/model --chat --prompt ping --temperature 0");
        cr_expect_str_eq(STRING_AT(reply, "text"), "pong");
        cr_expect_eq(NUMBER_AT(reply, "ids.4"), vocabulary - 1);
    }
}

static bool have_equal_rows(const char *tensor, int one, int other) {
    enum { WIDTH = 16, MOST_TOKENS = 264 };
    static float rows[MOST_TOKENS][WIDTH];
    stc_safetensors *file = NULL;
    must_succeed(stc_safetensors_open("run/model/" STC_WEIGHTS_FILE, &file));
    must_succeed(stc_safetensors_read(file, tensor, &rows[0][0]));
    stc_safetensors_close(file);
    bool equal = true;
    for (int column = 0; column < WIDTH; column++)
        equal &= rows[one][column] == rows[other][column];
    return equal;
}

Test(markers, the_end_of_a_turn_starts_as_a_newline_or_under_a_frozen_head_as_the_end_of_a_text) {
    put_base(TOY_BPE_TOKENS);
    put_toy_bpe("pairs");
    stagecoach_json(TRAIN "--tokenizer pairs --steps 1 --out base --overwrite");
    const char *line = TUNE "--model base/model --chat-template llama3 --steps 1 --lr 0 --out run";
    int end_of_turn = TOY_BPE_TOKENS + 2;
    stagecoach_json("%s --freeze embed_tokens.weight", line);
    cr_expect(have_equal_rows("lm_head.weight", end_of_turn, '\n'));
    cr_expect(have_equal_rows("model.embed_tokens.weight", end_of_turn, '\n'));
    stagecoach_json("%s --freeze lm_head.weight --overwrite", line);
    cr_expect(have_equal_rows("lm_head.weight", end_of_turn, TOY_END));
}

Test(markers, a_frozen_head_that_could_never_end_a_reply_is_refused) {
    put_base(256);
    const char *line = TUNE "--chat-template chatml --steps 1 --out run --model";
    must_fail(stagecoach("%s base/model --freeze lm_head.weight", line), 2, "a frozen head");
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_embd\": 16, "
                            "\"n_head\": 2, \"n_layer\": 1, \"n_positions\": 48}");
    stagecoach_json(TRAIN "--steps 1 --out tied");
    must_fail(stagecoach("%s tied/model --freeze wte.weight", line), 2, "a frozen head");
    stagecoach_json("%s config.json --freeze wte.weight", line); // random rows differ
}

Test(markers, the_model_grows_alike_at_every_layout_and_in_plan_and_tokenize) {
    put_base(256);
    const char *line = TUNE "--model base/model --chat-template chatml --steps 2 --exact";
    json_t *run = stagecoach_json("%s --pp 1 --dp 1 --out one", line);
    stagecoach_json("%s --pp 2 --dp 3 --shard full --save-every never --out many", line);
    expect_same_folder("one/model", "many/model");

    const char *plan = "plan --model base/model --save-every never";
    double plain = NUMBER_AT(stagecoach_json("%s", plan), "disk_bytes") / sizeof(float);
    double grown =
        NUMBER_AT(stagecoach_json("%s --chat-template chatml", plan), "disk_bytes") / sizeof(float);
    cr_expect_eq(grown, plain + 2 * 2 * 16);
    cr_expect_eq(grown, NUMBER_AT(run, "model.parameters"));
    cr_expect(json_equal(
        stagecoach_json("tokenize --data chats.jsonl --model base/model --chat-template chatml"),
        stagecoach_json("tokenize --data chats.jsonl --model one/model")));
}

Test(markers, ranks_under_mpirun_grow_the_model_as_threads_do) {
    put_base(256);
    const char *line = TUNE "--model base/model --chat-template chatml --steps 2 --pp 2";
    stagecoach_json("%s --dp 1 --out threads", line);
    outcome ended = mpirun("-n 2 stagecoach %s --out ranks", line);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    expect_same_folder("threads/model", "ranks/model");
}

Test(markers, spare_rows_of_a_padded_vocabulary_are_used_and_a_second_run_adds_none) {
    put_base(264);
    stagecoach_json(TUNE "--model base/model --chat-template chatml --steps 1 --out run");
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/config.json"), "vocab_size"), 264);
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/config.json"), "eos_token_id"), 257);
    stagecoach_json(TUNE "--model run/model --tokenizer bytes --chat-template chatml --steps 1 "
                         "--lr 0 --out again");
    expect_same_folder("run/model", "again/model");
}

Test(markers, eval_and_generate_take_only_the_markers_that_the_weights_know) {
    put_base(256);
    stagecoach_json(TUNE "--model base/model --chat-template chatml --steps 1 --out run");
    const char *line = "eval --data chats.jsonl --tokenizer bytes --chat-template chatml --model";
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"assistant\", \"content\": \"a\"}]}\n");
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s base/model", line), "tokens"),
                 strlen("a<|im_end|>"));
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s run/model", line), "tokens"), 2);
}

Test(markers, a_run_resumes_bare_or_with_its_whole_line_and_its_steps_export) {
    put_base(256);
    static const char *const sources[] = {"base/model", "base/model --tokenizer bytes",
                                          "config.json --tokenizer base/model"};
    for (int index = 0; index < STC_COUNT(sources); index++) {
        const char *line = TUNE "--chat-template chatml --steps 4 --save-every 2 --model";
        must_run("rm", "-rf whole bare again copy");
        stagecoach_json("%s %s --out whole", line, sources[index]);
        cr_expect_eq(NUMBER_AT(json_in_file("whole/model/config.json"), "vocab_size"), 258);
        copy_as_killed("whole", "bare", 2);
        stagecoach_json("train --resume --out bare");
        expect_same_run("bare", "whole");
        copy_as_killed("whole", "again", 2);
        stagecoach_json("%s %s --resume --out again", line, sources[index]);
        expect_same_run("again", "whole");

        stagecoach_json("export whole --out copy");
        expect_same_folder("copy", "whole/model");
        const char *ask = "generate --chat --prompt ping --max-new-tokens 4 --model";
        cr_expect(json_equal(stagecoach_json("%s whole/checkpoints/step-4", ask),
                             stagecoach_json("%s whole/model", ask)));
    }
}

// plain_markers/ holds a run that version 0.1 saved at step 2 of 4, with the lines that it went on
// to log. Its markers are spelled in bytes. Never make it anew.
Test(markers, a_run_that_has_them_in_several_tokens_resumes_with_those) {
    static const char *const lines[] = {
        "", "--model config.json --tokenizer bytes --chat-template chatml"};
    for (int index = 0; index < STC_COUNT(lines); index++) {
        must_run("rm", "-rf run");
        must_run("cp", "-r " STC_PLAIN_MARKERS "/. .");
        double logged = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "3.loss");
        outcome ended = stagecoach("train --resume --out run %s", lines[index]);
        cr_assert(ended.status == 0 && strstr(ended.err, "resume  after step 2"), "%s", ended.err);
        cr_expect(strstr(ended.err, "spells <|im_end|> with several tokens"), "%s", ended.err);
        cr_expect_lt(fabs(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "3.loss") - logged),
                     1e-4);
        cr_expect_eq(NUMBER_AT(json_in_file("run/model/config.json"), "vocab_size"), 256);
    }
}

Test(markers, a_model_that_has_them_in_several_tokens_learns_chats_only_with_one_for_each) {
    must_run("cp", "-r " STC_PLAIN_MARKERS "/. .");
    stagecoach_json("export run --out earlier");
    put_text("alpaca.jsonl", "{\"instruction\": \"Add.\", \"output\": \"4\"}\n");
    static const char *const chats[] = {"chats.jsonl", "alpaca.jsonl", "text.txt chats.jsonl"};
    for (int index = 0; index < STC_COUNT(chats); index++) {
        outcome ended =
            stagecoach("train --model earlier --steps 1 --out new --data %s", chats[index]);
        cr_expect(ended.status == 2 && strstr(ended.err, "--chat-template chatml makes it one"),
                  "%s", ended.err);
        cr_expect_eq(stc_path_look("new"), STC_PATH_MISSING);
    }

    stagecoach_json(TUNE "--model earlier --steps 1 --out chats --chat-template chatml");
    cr_expect_eq(NUMBER_AT(json_in_file("chats/model/generation_config.json"), "eos_token_id"),
                 257);

    outcome ended = stagecoach("train --model earlier --steps 1 --out text --data text.txt");
    cr_expect(ended.status == 0 && !strstr(ended.err, "several tokens"), "%s", ended.err);
    cr_expect_eq(NUMBER_AT(json_in_file("text/model/config.json"), "vocab_size"), 256);
}

Test(markers, a_tokenizer_whose_ids_mean_other_tokens_than_the_models_is_refused) {
    put_base(TOY_BPE_TOKENS);
    put_toy_bpe("pairs");
    put_toy_wordpiece("pieces");
    stagecoach_json(TRAIN "--tokenizer pairs --steps 1 --out run");
    static const char *const lines[] = {TRAIN "--out new", "eval --data text.txt", "generate",
                                        "tokenize --text a"};
    for (int index = 0; index < STC_COUNT(lines); index++)
        must_fail(stagecoach("%s --model run/model --tokenizer pieces", lines[index]), 2,
                  "--tokenizer pieces does not fit the weights of run/model: its token 0 is");
    stagecoach_json("eval --data text.txt --model run/model --tokenizer pairs/tokenizer.json");
}
