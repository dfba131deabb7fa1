// Adapters as PEFT saves them, with no checksums. tests/parity has some that it really saved.
#include "cli/lora/adapters.h"

#include <stdio.h>

COMMAND_SUITE(foreign);

#define CONFIG "adapter/" STC_ADAPTER_CONFIG

static void put_adapter(const char *options) {
    put_base("llama", "");
    stagecoach_json(LORA "--steps 2 --lr 1e-2 --out run %s", options);
    must_run("mkdir", "adapter");
    must_run("cp", "run/model/" STC_ADAPTER_CONFIG " run/model/" STC_ADAPTER_WEIGHTS " adapter");
}

static void change_config(const char *key, const char *json) {
    must_run("cp", "run/model/" STC_ADAPTER_CONFIG " adapter");
    set_key(CONFIG, key, json);
}

Test(foreign, targets_may_be_a_list_a_regular_expression_or_all_linear) {
    static const char *const same[][2] = {
        {"target_modules", "\"all-linear\""},
        {"target_modules", "\".*\\\\.\\\\d+\\\\.(?:self_attn|mlp)\\\\.\\\\w+_proj\""},
        {"exclude_modules", "[\"lm_head\"]"},
        {"layers_to_transform", "[0, 1]"},
        {"use_dora", "false"},
        {"rank_pattern", "{}"},
        {"init_lora_weights", "\"gaussian\""},
        {"a_future_variant", "null"},
    };
    put_adapter("");
    double loss = loss_of("--model run/model");
    for (int index = 0; index < STC_COUNT(same); index++) {
        change_config(same[index][0], same[index][1]);
        cr_expect_eq(loss_of("--model adapter"), loss, "%s", same[index][1]);
    }
    change_config("use_rslora", "true");
    set_key(CONFIG, "lora_alpha", "4"); // over the root of 4, as 8 is over 4
    cr_expect_eq(loss_of("--model adapter"), loss);
}

Test(foreign, a_target_that_is_named_in_full_lies_in_any_block) {
    put_adapter("--lora-targets 0.self_attn.q_proj --lora-targets 1.self_attn.v_proj");
    change_config("target_modules", "[\"model.layers.0.self_attn.q_proj\", \"v_proj\"]");
    set_key(CONFIG, "layers_to_transform", "1");
    cr_expect_eq(loss_of("--model adapter"), loss_of("--model run/model"));
}

Test(foreign, a_tied_head_has_no_trainable_tokens_of_its_own) {
    put_base("gpt2", "");
    stagecoach_json(LORA "--steps 1 --out run");
    set_key("run/model/" STC_ADAPTER_CONFIG, "trainable_token_indices", "{\"lm_head\": [3]}");
    must_fail(stagecoach("eval " DATA "--model run/model"), 2, "its embedding's tokens");
}

Test(foreign, what_is_not_implemented_or_does_not_fit_is_refused_by_name) {
    static const char *const cases[][3] = {
        {"use_dora", "true", "\"use_dora\" is true, but that is not implemented"},
        {"rank_pattern", "{\"q_proj\": 2}", "\"rank_pattern\""},
        {"alpha_pattern", "{\"q_proj\": 2}", "\"alpha_pattern\""},
        {"a_future_variant", "3", "\"a_future_variant\""},
        {"bias", "\"all\"", "\"bias\""},
        {"init_lora_weights", "\"pissa\"", "\"init_lora_weights\""},
        {"peft_type", "\"IA3\"", "only LORA"},
        {"task_type", "\"TOKEN_CLS\"", "\"task_type\""},
        {"task_type", "\"SEQ_CLS\"", "neither has score.weight"},
        {"base_model_name_or_path", "null", "needs a base"},
        {"base_model_name_or_path", "\"run/model\"", "must be a whole model"},
        {"r", "\"4\"", "without quotes"},
        {"lora_alpha", "null", "the number that the adapter was trained with"},
        {"r", "8", "q_proj.lora_A.weight as f32[4, 16], but the model needs f32[8, 16]"},
        {"target_modules", "null", "must name the layers"},
        {"target_modules", "[\"query\"]", "matches no linear layer of this llama model"},
        {"target_modules", "[\"q_proj\", \"lm_head\"]", "LoRA on lm_head"},
        {"target_modules", "\"(q\"", "regular expression"},
        {"target_modules", "\"all-linear\"", "has no tensor base_model.model.model.layers.0.self"},
        {"layers_to_transform", "0", "holds base_model.model.model.layers.1."},
        {"modules_to_save", "[\"lm_head\"]", "has no tensor base_model.model.lm_head.weight"},
        {"trainable_token_indices", "[3, 3]", "different tokens"},
        {"trainable_token_indices", "[300]", "lacks the other rows"},
        {"trainable_token_indices", "{\"q_proj\": [3]}", "rows of the embedding or the head"},
    };
    put_adapter("--lora-targets q_proj");
    for (int index = 0; index < STC_COUNT(cases); index++) {
        change_config(cases[index][0], cases[index][1]);
        must_fail(stagecoach("eval " DATA "--model adapter"), 2, cases[index][2]);
    }
    change_config("r", "4");
    cr_assert_eq(rename("adapter/" STC_ADAPTER_WEIGHTS, "adapter/adapter_model.bin"), 0);
    must_fail(stagecoach("eval " DATA "--model adapter"), 2, "pickles");
}

Test(foreign, an_adapter_on_a_base_of_another_shape_or_family_is_refused) {
    static const char *const bases[][3] = {
        {"llama", "\"hidden_size\": 32", "but the model needs f32[4, 32]"},
        {"llama", "\"num_hidden_layers\": 3", "has no tensor base_model.model.model.layers.2"},
        {"llama", "\"num_hidden_layers\": 1", "which has no place in that model"},
        {"gpt2", "", "matches no linear layer of this gpt2 model"},
    };
    put_adapter("");
    for (int index = 0; index < STC_COUNT(bases); index++) {
        put_base(bases[index][0], bases[index][1]);
        outcome ended = stagecoach("generate --model adapter");
        must_fail(ended, 2, "adapter does not fit its base /");
        must_fail(ended, 2, bases[index][2]);
    }
}

typedef struct whole_tensor {
    const char *name; // after PEFT's prefix
    stc_type type;
} whole_tensor;

// It writes the adapter again, which has LoRA on one module, beside tensors of random values.
static void add_tensors(const char *module, const whole_tensor *tensors, int count) {
    static float values[260 * 16];
    stc_random_normals(1, 0, STC_COUNT(values), values);
    stc_model *model = NULL;
    stc_safetensors *file = NULL;
    stc_weight_source source;
    must_succeed(stc_model_create(&model));
    for (int matrix = 0; matrix < 2; matrix++)
        stc_model_add_parameter(model, matrix ? STC_TYPE(STC_F32, 16, 4) : STC_TYPE(STC_F32, 4, 16),
                                (stc_parameter_options){0}, "base_model.model.%s.lora_%c.weight",
                                module, 'A' + matrix);
    must_succeed(stc_safetensors_open("run/model/" STC_ADAPTER_WEIGHTS, &file));
    must_succeed(stc_safetensors_bind(file, model, (stc_tensor_naming){0}, &source));
    stc_extra_tensor extras[8];
    char names[STC_COUNT(extras)][128];
    for (int index = 0; index < count; index++) {
        snprintf(names[index], sizeof names[index], "base_model.model.%s", tensors[index].name);
        extras[index] = (stc_extra_tensor){names[index], tensors[index].type, values};
    }
    must_succeed(
        stc_safetensors_write("adapter/" STC_ADAPTER_WEIGHTS, model, source,
                              &(stc_safetensors_options){.extras = extras, .extra_count = count}));
    stc_safetensors_close(file);
    stc_model_destroy(model);
}

Test(foreign, resized_tables_go_through_a_run_and_its_steps_frozen_or_trained) {
    put_adapter("--lora-targets 0.self_attn.q_proj");
    stc_type table = STC_TYPE(STC_F32, 260, 16);
    add_tensors("model.layers.0.self_attn.q_proj",
                (whole_tensor[]){{"model.embed_tokens.weight", table}, {"lm_head.weight", table}},
                2);
    double loss = loss_of("--model adapter --tokenizer bytes");
    cr_expect_neq(loss, loss_of("--model run/model"));
    for (int trained = 0; trained <= 1; trained++) {
        change_config("modules_to_save", trained ? "[\"embed_tokens\", \"lm_head\"]" : "null");
        json_t *whole = stagecoach_json("train --model adapter --tokenizer bytes " DATA "--steps 4 "
                                        "--lr 1e-2 --save-every 2 --out whole --overwrite");
        cr_expect_eq(NUMBER_AT(whole, "model.parameters") -
                         NUMBER_AT(whole, "model.frozen_parameters"),
                     2 * 4 * 16 + trained * 2 * 260 * 16);
        must_run("rm", "-rf resumed");
        copy_as_killed("whole", "resumed", 2);
        stagecoach_json("train --out resumed --resume --pp 2");
        expect_same_run("resumed", "whole");
        stagecoach_json("export resumed --merge --out merged --overwrite");
        cr_expect_eq(NUMBER_AT(json_in_file("merged/config.json"), "vocab_size"), 260);
        cr_expect_float_eq(loss_of("--model merged"), loss_of("--model whole/model"), 1e-4);
        cr_expect_lt(loss_of("--model merged"), loss);
    }
}

static void expect_saved_modules(const char *run, const char *json) {
    stc_path path;
    must_succeed(stc_path_format(&path, "%s/model/" STC_ADAPTER_CONFIG, run));
    json_t *expected = json_loads(json, 0, NULL);
    cr_expect(json_equal(value_at(json_in_file(path.text), "modules_to_save"), expected), "%s",
              contents_of(path.text, NULL));
    json_decref(expected);
}

Test(foreign, a_module_that_an_older_peft_saved_by_the_last_letters_of_its_name_is_trained) {
    put_adapter("--lora-targets 0.self_attn.q_proj");
    stc_type gain = STC_TYPE(STC_F32, 16);
    add_tensors("model.layers.0.self_attn.q_proj",
                (whole_tensor[]){{"model.layers.1.input_layernorm.weight", gain},
                                 {"model.norm.weight", gain}},
                2);
    change_config("modules_to_save", "[\"1.input_layernorm\", \"norm\"]");
    double loss = loss_of("--model adapter");
    change_config("modules_to_save", "[\"norm\"]");
    cr_expect_eq(loss_of("--model adapter"), loss);
    stagecoach_json("train --model adapter " DATA "--steps 1 --out next");
    expect_saved_modules("next", "[\"model.layers.1.input_layernorm\", \"model.norm\"]");
    cr_expect_eq(loss_of("--model next/checkpoints/step-1"), loss_of("--model next/model"));
}

Test(foreign, berts_whole_head_is_trained_resumed_and_written_as_one_module) {
    put_text("rows.jsonl", "{\"input_ids\": [1, 2, 3, 4], \"labels\": [-100, 7, -100, 9]}\n");
    put_text("bert.json", "{\"model_type\": \"bert\", \"vocab_size\": 256, \"hidden_size\": 16, "
                          "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
                          "\"intermediate_size\": 24, \"max_position_embeddings\": 8}");
    const char *train = "train --data rows.jsonl --batch-size 1 --lr 1e-2 --steps 2 --model";
    stagecoach_json("%s bert.json --out base", train);
    stagecoach_json("%s base/model --lora-rank 4 --lora-targets query --out run", train);
    must_run("cp", "-r run/model adapter");
    stc_type vector = STC_TYPE(STC_F32, 16), bias = STC_TYPE(STC_F32, 256);
    whole_tensor head[] = {{"cls.predictions.bias", bias},
                           {"cls.predictions.decoder.bias", bias},
                           {"cls.predictions.decoder.weight", STC_TYPE(STC_F32, 256, 16)},
                           {"cls.predictions.transform.LayerNorm.bias", vector},
                           {"cls.predictions.transform.LayerNorm.weight", vector},
                           {"cls.predictions.transform.dense.bias", vector},
                           {"cls.predictions.transform.dense.weight", STC_TYPE(STC_F32, 16, 16)}};
    add_tensors("bert.encoder.layer.0.attention.self.query", head, STC_COUNT(head));
    change_config("modules_to_save", "[\"cls\"]");
    stagecoach_json("%s adapter --save-every 1 --out whole", train);
    expect_saved_modules("whole", "[\"cls\"]");
    copy_as_killed("whole", "resumed", 1);
    stagecoach_json("train --out resumed --resume");
    expect_same_run("resumed", "whole");
}
