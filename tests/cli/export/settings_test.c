// What an export's JSON files tell other programs. scripts/parity has transformers read them.
#include "cli/runs.h"
#include "io/data/toy_tokenizers.h"

COMMAND_SUITE(export_settings);

#define LLAMA                                                                                      \
    "\"model_type\": \"llama\", \"vocab_size\": 260, \"hidden_size\": 8, \"intermediate_size\": "  \
    "8, "                                                                                          \
    "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, \"max_position_embeddings\": 16"

// `expected` is JSON.
static void expect_value(const char *file, const char *key, const char *expected) {
    stc_path path;
    must_succeed(stc_path_join("run/model", file, &path));
    const json_t *value = json_object_get(json_in_file(path.text), key);
    json_t *wanted = json_loads(expected, JSON_DECODE_ANY, NULL);
    cr_expect(json_equal(value, wanted), "%s of %s is not %s", key, file, expected);
    json_decref(wanted);
}

Test(export_settings, a_fresh_config_takes_the_tokenizers_special_ids) {
    put_toy_bpe("toy");
    put_text(
        "toy/tokenizer_config.json",
        "{\"eos_token\": \"<|im_end|>\", \"pad_token\": \"<|endoftext|>\", \"bos_token\": null}");
    put_text("config.json", "{" LLAMA ", \"bos_token_id\": 1, \"eos_token_id\": 2, "
                            "\"pad_token_id\": 32}");
    stagecoach_json(TRAIN "--tokenizer toy --steps 4 --save-every 2 --out whole");
    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --out run");
    expect_same_run("run", "whole");
    expect_value("config.json", "bos_token_id", "null");
    expect_value("config.json", "pad_token_id", "257");
    expect_value("config.json", "eos_token_id", "259");
    expect_value("generation_config.json", "eos_token_id", "259");
}

Test(export_settings, generation_stops_at_the_end_of_a_turn_and_wherever_it_did_before) {
    put_toy_bpe("toy");
    put_text("config.json", "{" LLAMA "}");
    stagecoach_json(TRAIN "--tokenizer toy --steps 1 --out base");
    put_text("base/model/generation_config.json", "{\"eos_token_id\": 10, \"top_k\": 7}");
    stagecoach_json(TRAIN "--model base/model --chat-template chatml --steps 1 --out run");
    expect_value("config.json", "eos_token_id", "[257, 259]");
    expect_value("generation_config.json", "eos_token_id", "[10, 257, 259]");
    expect_value("generation_config.json", "top_k", "7");
    cr_expect_str_eq(STRING_AT(json_in_file("run/model/tokenizer_config.json"), "chat_template"),
                     contents_of("run/model/chat_template.jinja", NULL));
}

Test(export_settings, a_tokenizer_gets_a_config_that_both_versions_of_transformers_read) {
    put_toy_bpe("toy");
    must_run("cp", "toy/tokenizer.json lone.json");
    put_text("toy/tokenizer_config.json",
             "{\"tokenizer_class\": \"TokenizersBackend\", \"add_bos_token\": true, "
             "\"extra_special_tokens\": [\"<|im_end|>\"]}");
    put_text("config.json", "{" LLAMA "}");
    static const char *const sources[] = {"bytes", "lone.json", "toy"};
    const char *file = "tokenizer_config.json";
    for (int index = 0; index < STC_COUNT(sources); index++) {
        stagecoach_json(TRAIN "--tokenizer %s --steps 1 --out run --overwrite", sources[index]);
        expect_value(file, "model_input_names", "[\"input_ids\", \"attention_mask\"]");
        expect_value(file, "tokenizer_class", "\"PreTrainedTokenizerFast\"");
        if (index)
            expect_value(file, "eos_token", "\"<|endoftext|>\"");
    }
    expect_value(file, "additional_special_tokens", "[\"<|im_end|>\"]");
    cr_expect_null(strstr(contents_of("run/model/tokenizer_config.json", NULL), "add_bos_token"));
}

Test(export_settings, a_config_seeks_an_added_token_as_the_tokenizer_that_was_trained_with_does) {
    put_toy_bpe("toy");
    put_text("toy/tokenizer_config.json",
             "{\"added_tokens_decoder\": {\"259\": {\"content\": \"<|im_end|>\", \"lstrip\": true, "
             "\"rstrip\": true, \"single_word\": true, \"normalized\": true}}}");
    put_text("config.json", "{" LLAMA "}");
    stagecoach_json(TRAIN "--tokenizer toy --steps 1 --out run");
    expect_value("tokenizer_config.json", "added_tokens_decoder",
                 "{\"259\": {\"content\": \"<|im_end|>\", \"lstrip\": false, \"rstrip\": false, "
                 "\"single_word\": false, \"normalized\": false}}");
}

Test(export_settings, rope_is_spelled_for_transformers_4_too) {
    put_text("config.json",
             "{" LLAMA ", \"rope_parameters\": {\"rope_type\": \"llama3\", \"rope_theta\": 50.0, "
             "\"factor\": 8.0, \"low_freq_factor\": 1.0, \"high_freq_factor\": 4.0}}");
    stagecoach_json(TRAIN "--steps 1 --out run");
    expect_value("config.json", "rope_theta", "50.0");
    expect_value("config.json", "rope_scaling",
                 "{\"rope_type\": \"llama3\", \"factor\": 8.0, \"low_freq_factor\": 1.0, "
                 "\"high_freq_factor\": 4.0, \"original_max_position_embeddings\": 16}");
    cr_expect(json_equal(stagecoach_json("eval --data text.txt --model run/checkpoints/step-1"),
                         stagecoach_json("eval --data text.txt --model run/model")));
}

Test(export_settings, a_gpt2_has_the_keys_that_the_converter_of_llama_cpp_reads) {
    put_text("config.json",
             "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"hidden_size\": 8, "
             "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, \"n_positions\": 16}");
    stagecoach_json(TRAIN "--steps 1 --out run");
    static const char *const keys[][2] = {{"n_ctx", "16"},
                                          {"n_embd", "8"},
                                          {"n_head", "2"},
                                          {"n_layer", "1"},
                                          {"layer_norm_epsilon", "1e-5"}};
    for (int index = 0; index < STC_COUNT(keys); index++)
        expect_value("config.json", keys[index][0], keys[index][1]);
}

Test(export_settings, a_name_that_promises_one_file_is_refused) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    must_fail(stagecoach("export run --out x.gguf"), 2, "convert_hf_to_gguf.py");
    static const char *const names[] = {"x.GGUF", "a/model.safetensors", "x.pt", "x.onnx",
                                        "x.tar.gz"};
    for (int index = 0; index < STC_COUNT(names); index++) {
        must_fail(stagecoach("export run --out %s", names[index]), 2, "give a folder's name");
        cr_expect_not(exists(names[index]));
    }
    stagecoach_json("export run --out qwen2.5-0.5b");
    stagecoach_json("export run --out x.pt/");
}
