// Hub names in the command, against the tests' own hub on loopback.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"
#include "io/hub/server.h"

#include "base/folder.h"

#include <stdio.h>

// The hub serves a model that the command has made.
static void enter(void) {
    hub_start();
    command_furnish();
    put_toy_bpe("bpe");
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 260, \"n_positions\": 16, "
                            "\"n_embd\": 8, \"n_head\": 1, \"n_layer\": 1}");
    stagecoach_json(TRAIN "--tokenizer bpe --steps 1 --out base");
    cr_assert_eq(rename("base/model", "served"), 0);
    put_text("notes.jsonl", "{\"text\": \"the cat\"}\n{\"text\": \"a\"}\n{\"text\": \"that\"}\n");
}

static void leave(void) {
    command_forget();
    hub_stop();
}

TestSuite(hub, .init = enter, .fini = leave, .timeout = 120);

#define TUNE "train --data notes.jsonl --batch-size 3 "

Test(hub, a_name_trains_as_its_folder_does_and_the_result_keeps_its_tokenizer) {
    outcome ended = stagecoach(TUNE "--model owner/model --pp 2 --dp 2 --out named");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect(strstr(ended.err, "fetched owner/model/model.safetensors"), "%s", ended.err);
    stagecoach_json(TUNE "--model served --pp 2 --dp 2 --out local");
    cr_expect(same_weights("named", "local"));
    cr_expect(same_contents("named/model/tokenizer.json", "served/tokenizer.json"));
}

Test(hub, an_adapter_keeps_to_the_commit_of_its_base_after_the_branch_has_moved) {
    stagecoach_json(TUNE "--model owner/model --lora-rank 2 --lr 1e-2 --out run");
    json_t *config = json_in_file("run/model/" STC_ADAPTER_CONFIG);
    cr_expect_str_eq(STRING_AT(config, "base_model_name_or_path"), "owner/model");
    cr_expect_str_eq(STRING_AT(config, "revision"), FIRST_COMMIT);
    const char *line = "generate --max-new-tokens 4 --model run/model";
    json_t *text = stagecoach_json("%s --base-model served", line);

    must_succeed(stc_path_remove(MODEL_CACHE));
    cr_expect(json_equal(stagecoach_json("%s", line), text));
    hub_set_commit(SECOND_COMMIT);
    put_text("served/model.safetensors", "other weights");
    cr_expect(json_equal(stagecoach_json("%s", line), text));
}

// The hub then serves only an adapter, whose base is the folder whole/.
static void serve_an_adapter(void) {
    cr_assert_eq(rename("served", "whole"), 0);
    stagecoach_json(TUNE "--model whole --lora-rank 2 --quantize nf4 --lr 1e-1 --out run");
    cr_assert_eq(rename("run/model", "served"), 0);
}

static double loss_of(const char *options) {
    return NUMBER_AT(stagecoach_json("eval --data notes.jsonl %s", options), "loss");
}

// Unlike must_fail, it allows for lines that tell of fetched files.
static void expect_refusal(outcome ended, const char *cause) {
    cr_expect(ended.status == 2 && strstr(ended.err, cause), "%s", ended.err);
}

Test(hub, a_degree_that_does_not_suit_the_heads_is_refused_before_the_weights_are_fetched) {
    static const char *const degrees[] = {"--tp 2", "--cp 2"};
    for (int index = 0; index < STC_COUNT(degrees); index++) {
        outcome ended = stagecoach(TUNE "--model owner/model %s", degrees[index]);
        expect_refusal(ended, degrees[index]);
        cr_expect_not(strstr(ended.err, "model.safetensors"), "%s", ended.err);
    }
    cr_expect(strstr(stagecoach(TUNE "--model owner/model").err, "model/model.safetensors"));
}

Test(hub, an_adapters_name_does_all_that_its_folder_does) {
    serve_an_adapter();
    double loss = loss_of("--model served");
    cr_expect_neq(loss, loss_of("--model whole --quantize nf4"));
    cr_expect_eq(loss_of("--model owner/model --base-model whole"), loss);
    stagecoach_json("export owner/model --merge --out merged");
    cr_expect_float_eq(loss_of("--model merged"), loss, 1e-5);
    stagecoach_json(TUNE "--model owner/model --lora-dropout 0.1 --out named");
    stagecoach_json(TUNE "--model served --lora-dropout 0.1 --out local");
    expect_same_folder("named/model", "local/model");
    stagecoach_json(TUNE "--model owner/model --out named --resume --steps 2");
    setenv("HF_HUB_OFFLINE", "1", true);
    cr_expect_eq(loss_of("--model owner/model"), loss);
}

Test(hub, an_adapter_may_have_its_bases_config_and_no_tokenizer) {
    serve_an_adapter();
    double loss = loss_of("--model served");
    put_text("served/config.json", "%s", contents_of("whole/config.json", NULL));
    for (const char *const *name = stc_tokenizer_files(); *name; name++) {
        stc_path path;
        must_succeed(stc_path_join("served", *name, &path));
        remove(path.text);
    }
    cr_expect_str_eq(stagecoach("tokenize --model owner/model --text the").out, "256 101\n");
    outcome ended = mpirun("-n 2 stagecoach " TUNE "--model owner/model --out next");
    cr_expect_eq(ended.status, 0, "%s", ended.err);
    cr_expect_eq(loss_of("--model owner/model"), loss);
}

Test(hub, an_adapter_is_refused_as_a_pickle_or_as_a_base) {
    serve_an_adapter();
    expect_refusal(stagecoach("generate --model served --base-model owner/model"),
                   "owner/model is an adapter");
    hub_set_commit(SECOND_COMMIT);
    cr_assert_eq(rename("served/" STC_ADAPTER_WEIGHTS, "served/adapter_model.bin"), 0);
    expect_refusal(stagecoach("generate --model owner/model"), "pickles");
}

Test(hub, a_model_with_an_adapter_beside_it_is_a_model_and_is_refused_before_its_weights_come) {
    put_text("served/" STC_ADAPTER_CONFIG, "{}");
    expect_refusal(stagecoach(TUNE "--model owner/model --quantize nf4"), "add --lora-rank");
    expect_refusal(stagecoach("export owner/model --merge --out merged"), "is a whole model");
    cr_expect_eq(hub_count("GET *safetensors*"), 0);
    cr_expect_eq(loss_of("--model owner/model"), loss_of("--model served"));
    outcome ended = stagecoach("eval --data notes.jsonl --model served");
    cr_expect(strstr(ended.err, "only the model is used"), "%s", ended.err);
}

Test(hub, download_fills_the_cache_for_work_with_no_network) {
    const char *folder = STRING_AT(stagecoach_json("download owner/model"), "folder");
    cr_expect(strstr(folder, MODEL_CACHE "/snapshots/" FIRST_COMMIT), "%s", folder);
    hub_clear_log();
    setenv("HF_HUB_OFFLINE", "1", true);
    cr_expect(json_equal(stagecoach_json("generate --max-new-tokens 4 --model owner/model"),
                         stagecoach_json("generate --max-new-tokens 4 --model served")));
    cr_expect_eq(hub_count("*"), 0);
}

Test(hub, tokenizing_fetches_no_weights) {
    cr_expect_str_eq(stagecoach("tokenize --model owner/model --text the").out, "256 101\n");
    cr_expect_str_eq(stagecoach("tokenize --tokenizer owner/model --text the").out, "256 101\n");
    cr_expect_eq(hub_count("*safetensors*"), 0);
}

Test(hub, a_mistake_is_told_before_anything_is_fetched) {
    must_fail(stagecoach("train --model owner/model --data note.jsonl"), 2, "note.jsonl");
    must_fail(stagecoach("download"), 2, "needs one name");
    must_fail(stagecoach("download owner/model owner/other"), 2, "owner/other");
    cr_expect_eq(hub_count("*"), 0);
    must_fail(stagecoach(TUNE "--model owner/other"), 2, "owner/other");
}

Test(hub, a_rank_that_is_busy_downloading_does_not_count_as_silent) {
    setenv("HF_HUB_DOWNLOAD_TIMEOUT", "2", true);
    hub_misbehave((hub_fault){"GET storage *", .times = 1, .mischief = HUB_STALL, .bytes = 100});
    outcome ended = mpirun("-n 1 stagecoach " TUNE "--timeout 2 --model owner/model : "
                           "-n 1 stagecoach " TUNE "--timeout 2 --model served");
    cr_expect(ended.status == 0 && strstr(ended.err, "trying again"), "%s", ended.err);
}
