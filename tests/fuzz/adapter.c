// The input is an adapter_config.json, and then an adapter_base.json, beside fixed weights.
#include "fuzz/target.h"

static void write_fresh(const stc_language_model *model, const char *folder) {
    static const int32_t ids[2] = {1, 2};
    stc_batch_tensor tensors[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 2), ids, 0},
                                  {STC_TARGETS, STC_TYPE(STC_I32, 1, 2), ids, 0}};
    stc_trainer_options options = {
        .optimizer = stc_sgd(0.1), .weights = model->weights, .ranks = 1, .threads = 1};
    stc_trainer *trainer = NULL;
    REQUIRE_OK(stc_trainer_create(model->model, (stc_batch){tensors, 2}, &options, &trainer));
    REQUIRE_OK(stc_language_model_export(model, trainer, folder, NULL));
    stc_trainer_destroy(trainer);
}

static void prepare(void) {
    put_file("base.json",
             formatted_json("{'model_type': 'llama', 'vocab_size': 6, 'hidden_size': 4, "
                            "'num_attention_heads': 1, 'num_hidden_layers': 2, "
                            "'intermediate_size': 4, 'tie_word_embeddings': true}"));
    stc_language_model model;
    REQUIRE_OK(stc_language_model_open("base.json", NULL, &model));
    write_fresh(&model, "base");
    stc_language_model_close(&model);
    REQUIRE_OK(
        stc_language_model_open("base", &(stc_language_model_options){.lora_rank = 2}, &model));
    REQUIRE_OK(stc_language_model_add_tokens(&model, &(stc_new_token){6, .like = 1}, 1));
    write_fresh(&model, "adapter");
    stc_language_model_close(&model);

    ADD_SEED(contents("adapter/" STC_ADAPTER_CONFIG), contents("adapter/" STC_ADAPTER_BASE));
    static const char *const targets[] = {"'all-linear'", "'.*[.][a-z]+_proj'"};
    for (int index = 0; index < STC_COUNT(targets); index++)
        ADD_SEED(formatted_json("{'peft_type': 'LORA', 'r': 2, 'target_modules': %s, "
                                "'trainable_token_indices': [6], 'use_rslora': true, "
                                "'exclude_modules': ['lm_head'], 'layers_to_transform': [0, 1]}",
                                targets[index]));
}

// The base is given, so that no input leads to another path or to the hub.
static bool run(const input *in) {
    stc_language_model model, again;
    stc_language_model_options options = {.base = "base"};
    put_file("adapter/" STC_ADAPTER_CONFIG, in->parts[0]);
    put_optional_file("adapter/" STC_ADAPTER_BASE, in->parts[1]);
    if (!accepted(stc_language_model_open("adapter", &options, &model)))
        return false;
    REQUIRE_OK(stc_language_model_export(&model, NULL, "again", NULL));
    REQUIRE_OK(stc_language_model_open("again", &options, &again));
    REQUIRE(again.parameter_elements == model.parameter_elements &&
            again.frozen_elements == model.frozen_elements &&
            again.lora_alpha == model.lora_alpha && again.vocabulary == model.vocabulary &&
            again.quantize == model.quantize);
    stc_language_model_close(&again);
    stc_language_model_close(&model);
    return true;
}

const target adapter_target = {
    "adapter",
    "modules_to_save ensure_weight_tying embed_tokens lm_head norm q_proj lora_dropout use_dora "
    "rank_pattern init_lora_weights gaussian pissa bias task_type quantize nf4 int8 seed revision",
    prepare,
    run,
};
