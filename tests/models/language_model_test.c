#include "io/scratch.h"

#include <glob.h>

SCRATCH_SUITE(language_model);

static void put_config(const char *path, int blocks, int width) {
    put_text(path,
             "{\"model_type\": \"gpt2\", \"vocab_size\": 9, \"n_positions\": 4, \"n_head\": 1, "
             "\"n_layer\": %d, \"n_embd\": %d, \"torch_dtype\": \"float16\", \"note\": \"mine\"}",
             blocks, width);
}

static stc_status export_model(const char *source, uint64_t seed, const char *folder,
                               stc_export_options how) {
    stc_language_model opened;
    must_succeed(stc_language_model_open(source, NULL, &opened));
    stc_batch_tensor shapes[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 4), NULL, 0},
                                 {STC_LENGTHS, STC_TYPE(STC_I32, 1), NULL, 0}};
    stc_trainer_options options = {
        .purpose = STC_PREDICT, .seed = seed, .weights = opened.weights, .ranks = 2};
    stc_trainer *trainer = NULL;
    must_succeed(stc_trainer_create(opened.model, (stc_batch){shapes, 2}, &options, &trainer));
    stc_status status = stc_language_model_export(&opened, trainer, folder, &how);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&opened);
    return status;
}

static void copy_model(const char *source, uint64_t seed, const char *folder) {
    must_succeed(export_model(source, seed, folder, (stc_export_options){0}));
}

Test(language_model, the_presets_have_their_published_shapes) {
    static const struct {
        const char *name;
        int64_t positions, parameters;
    } presets[] = {{"tiny", 64, 1627392}, {"small", 256, 14393088}};
    for (int index = 0; index < STC_COUNT(presets); index++) {
        stc_language_model preset;
        must_succeed(stc_language_model_open(stc_language_model_preset(index), NULL, &preset));
        cr_expect_str_eq(preset.preset, presets[index].name);
        cr_expect_eq(preset.vocabulary, 256);
        cr_expect_eq(preset.positions, presets[index].positions);
        cr_expect_eq(preset.parameter_elements, presets[index].parameters);
        cr_expect_eq(stc_model_layer_count(preset.model), 18);
        stc_language_model_close(&preset);
    }
}

Test(language_model, a_folder_that_is_loaded_and_saved_again_has_the_same_bytes) {
    put_config("config.json", 2, 4);
    copy_model("config.json", 1, "first");
    copy_model("first", 2, "second");
    copy_model("first/config.json", 2, "fresh");
    cr_expect(same_contents("first/model.safetensors", "second/model.safetensors"));
    cr_expect(same_contents("first/config.json", "second/config.json"));
    cr_expect_not(same_contents("first/model.safetensors", "fresh/model.safetensors"));

    const char *config = contents_of("second/config.json", NULL);
    cr_expect(strstr(config, "\"note\": \"mine\"") && strstr(config, "GPT2LMHeadModel"));
    cr_expect_null(strstr(config, "float16"));
}

Test(language_model, weights_that_do_not_fit_the_config_are_named) {
    stc_language_model opened;
    put_config("config.json", 2, 4);
    copy_model("config.json", 1, "m");
    put_config("m/config.json", 3, 4);
    must_refuse(stc_language_model_open("m", NULL, &opened),
                "no tensor transformer.h.2.ln_1.weight");
    put_config("m/config.json", 2, 6);
    must_refuse(stc_language_model_open("m", NULL, &opened),
                "transformer.wte.weight as f32[9, 4], but the model needs f32[9, 6]");

    put_config("m/config.json", 1, 4);
    must_succeed(stc_language_model_open("m", NULL, &opened));
    cr_expect_str_eq(opened.unused_tensor, "transformer.h.1.attn.c_attn.bias");
    stc_language_model_close(&opened);
}

Test(language_model, a_folder_without_usable_weights_says_what_it_has) {
    stc_language_model opened;
    put_config("run/model/config.json", 1, 4);
    must_refuse(stc_language_model_open("run", NULL, &opened), "the folder model/ inside it");
    must_refuse(stc_language_model_open("run/model", NULL, &opened), "no model.safetensors");
    put_text("run/model/pytorch_model.bin", "PK");
    must_refuse(stc_language_model_open("run/model", NULL, &opened), "pickles");
    put_text("run/model/model.safetensors.index.json", "{}");
    must_refuse(stc_language_model_open("run/model", NULL, &opened), "no \"weight_map\"");
    put_text("run/model/model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    must_refuse(stc_language_model_open("run/model", NULL, &opened), "git lfs pull");
    put_text("run/model/config.json", "{\"model_type\": \"bart\"}");
    must_refuse(stc_language_model_open("run/model", NULL, &opened),
                "is \"bart\", but it must be a family that this version has: \"bert\", \"gpt2\"");
}

Test(language_model, a_copy_keeps_the_dtype_the_tokenizer_and_the_settings_of_its_source) {
    put_config("config.json", 2, 4);
    stc_export_options split = {.replace_dtype = true, .dtype = STC_BF16, .most_shard_bytes = 400};
    must_succeed(export_model("config.json", 1, "split", split));
    cr_assert(exists("split/" STC_WEIGHTS_INDEX) && !exists("split/" STC_WEIGHTS_FILE));
    put_text("split/tokenizer.json", "tokens");
    put_text("split/chat_template.jinja", "chats");
    put_text("split/generation_config.json", "{ }");
    copy_model("split", 2, "trained");
    cr_expect(strstr(contents_of("trained/config.json", NULL), "\"dtype\": \"float32\""));
    cr_expect_null(strstr(contents_of("trained/" STC_WEIGHTS_FILE, NULL) + 8, "BF16"));
    stc_language_model opened;
    must_succeed(stc_language_model_open("split", NULL, &opened));
    must_succeed(stc_language_model_export(&opened, NULL, "joined", NULL));
    stc_language_model_close(&opened);

    split.most_shard_bytes = 0;
    must_succeed(export_model("config.json", 1, "whole", split));
    cr_expect(same_contents("joined/" STC_WEIGHTS_FILE, "whole/" STC_WEIGHTS_FILE));
    const char *config = contents_of("joined/config.json", NULL);
    cr_expect(strstr(config, "\"dtype\": \"bfloat16\"") &&
              strstr(config, "\"torch_dtype\": \"bfloat16\""));
    cr_expect_str_eq(contents_of("joined/tokenizer.json", NULL), "tokens");
    cr_expect_str_eq(contents_of("joined/chat_template.jinja", NULL), "chats");
    cr_expect_str_eq(contents_of("joined/generation_config.json", NULL), "{ }");
}

static float weight_at(const stc_language_model *opened, const char *name, int64_t element) {
    float weight = 0;
    const stc_parameter_info *info =
        stc_model_parameter(opened->model, stc_model_find_parameter(opened->model, name));
    must_succeed(opened->weights.read(opened->weights.context, info, element, 1, &weight));
    return weight;
}

Test(language_model, new_tokens_start_as_another_or_as_the_mean_and_leave_the_rest_alone) {
    put_text("config.json", "{\"model_type\": \"bert\", \"vocab_size\": 4, \"hidden_size\": 4, "
                            "\"num_attention_heads\": 1, \"num_hidden_layers\": 1, "
                            "\"intermediate_size\": 4, \"tie_word_embeddings\": false}");
    copy_model("config.json", 1, "m");
    stc_language_model plain, grown;
    stc_language_model_options options = {.freeze = (const char *[]){"*.query.bias"},
                                          .freeze_count = 1};
    must_succeed(
        stc_language_model_open("m", &(stc_language_model_options){.lora_rank = 2}, &grown));
    must_refuse(stc_language_model_add_tokens(&grown, &(stc_new_token){5, .like = 1}, 1),
                "bert model under LoRA");
    stc_language_model_close(&grown);
    must_succeed(stc_language_model_open("m", NULL, &plain));
    must_succeed(stc_language_model_open("m", &options, &grown));
    must_refuse(stc_language_model_add_tokens(&grown, &(stc_new_token){5, .like = 4}, 1),
                "the model's 4");
    stc_new_token tokens[] = {{3, .like = 1}, {5, .like = 2}, {6, .like = STC_NO_TOKEN}};
    must_succeed(stc_language_model_add_tokens(&grown, tokens, STC_COUNT(tokens)));
    must_refuse(stc_language_model_add_tokens(&grown, tokens, 1), "add all at once");
    cr_expect_eq(grown.vocabulary, 7);
    cr_expect_eq(grown.parameter_elements, plain.parameter_elements + 3L * (4 + 4 + 1 + 1));
    cr_expect_eq(grown.frozen_elements, 4 + 7); // and the bias that an untied head leaves unused

    static const char *const names[] = {"bert.embeddings.word_embeddings.weight",
                                        "cls.predictions.decoder.weight"};
    for (int index = 0; index < STC_COUNT(names) * 4; index++) {
        const char *name = names[index / 4];
        int64_t column = index % 4;
        float old[4];
        for (int64_t row = 0; row < 4; row++)
            old[row] = weight_at(&plain, name, row * 4 + column);
        float mean = (float)(((double)old[0] + old[1] + old[2] + old[3]) / 4);
        const float expected[] = {old[0], old[1], old[2], old[1], mean, old[2], mean};
        for (int64_t row = 0; row < STC_COUNT(expected); row++)
            cr_expect_eq(weight_at(&grown, name, row * 4 + column), expected[row]);
    }
    stc_language_model_close(&grown);
    stc_language_model_close(&plain);
}

static size_t count_files(const char *pattern) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

Test(language_model, an_export_leaves_nothing_of_the_model_that_was_there) {
    put_config("config.json", 2, 4);
    copy_model("config.json", 1, "m");
    put_text("m/tokenizer.json", "tokens");
    put_text("m/README.md", "mine");
    must_succeed(export_model("m", 1, "m", (stc_export_options){.most_shard_bytes = 800}));
    cr_expect(exists("m/tokenizer.json") && count_files("m/model-*") > 1);
    cr_expect_not(exists("m/" STC_WEIGHTS_FILE));

    copy_model("config.json", 1, "m");
    cr_expect_eq(count_files("m/*"), 3);
    cr_expect(exists("m/config.json") && exists("m/" STC_WEIGHTS_FILE) && exists("m/README.md"));
}

Test(language_model, an_export_that_fails_leaves_the_folder_as_it_was) {
    put_config("config.json", 1, 4);
    copy_model("config.json", 1, "m");
    copy_model("config.json", 1, "same");
    put_text("huge.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 9, \"n_head\": 1, "
                          "\"n_layer\": 1, \"n_embd\": 4, \"initializer_range\": 1e6}");
    static const char *const folders[] = {"m", "new"};
    for (int index = 0; index < STC_COUNT(folders); index++) {
        stc_status status =
            export_model("huge.json", 1, folders[index],
                         (stc_export_options){.replace_dtype = true, .dtype = STC_F16});
        cr_expect(strstr(stc_status_message(status), "too large for F16; save it as bf16"));
        stc_status_free(status);
    }
    cr_expect(same_contents("m/config.json", "same/config.json"));
    cr_expect(same_contents("m/" STC_WEIGHTS_FILE, "same/" STC_WEIGHTS_FILE));
    cr_expect_not(exists("new") || exists("m/.partial"));
}

static stc_status open_frozen(const char *const *globs, int count, stc_language_model *out_opened) {
    put_config("config.json", 2, 4);
    stc_language_model_options options = {.freeze = globs, .freeze_count = count, .cache_rows = 1};
    return stc_language_model_open("config.json", &options, out_opened);
}

static bool is_frozen(const stc_model *model, const char *name) {
    return stc_model_parameter(model, stc_model_find_parameter(model, name))->options.frozen;
}

Test(language_model, globs_freeze_parameters_with_or_without_the_prefix) {
    stc_language_model opened;
    must_succeed(open_frozen((const char *[]){"transformer.w?e.*", "h.[0].ln_*"}, 2, &opened));
    cr_expect_eq(opened.frozen_elements, 9 * 4 + 4 * 4 + 4 * 4);
    cr_expect(is_frozen(opened.model, "transformer.h.0.ln_2.bias"));
    cr_expect_not(is_frozen(opened.model, "transformer.h.1.ln_2.bias"));
    stc_language_model_close(&opened);
}

static void expect_stored_as(const char *source, bool without_weights, stc_storage_format format) {
    stc_language_model opened;
    stc_language_model_options options = {
        .freeze = (const char *[]){"wte.*"}, .freeze_count = 1, .without_weights = without_weights};
    must_succeed(stc_language_model_open(source, &options, &opened));
    must_succeed(stc_language_model_add_tokens(&opened, &(stc_new_token){9, .like = 1}, 1));
    cr_expect_eq(stc_model_parameter(opened.model, (stc_parameter){1})->options.storage, format,
                 "%s", source);
    cr_expect_not(stc_model_parameter(opened.model, (stc_parameter){2})->options.storage);
    stc_language_model_close(&opened);
}

// Loads the folder, and saves it as a step and as a folder.
static void save_with_frozen(const char *source, const char *glob, const char *folder) {
    stc_language_model opened;
    stc_language_model_options how = {.freeze = &glob, .freeze_count = 1};
    must_succeed(stc_language_model_open(source, &how, &opened));
    stc_batch_tensor shapes[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 4), NULL, 0}};
    stc_trainer_options options = {
        .purpose = STC_PREDICT, .weights = opened.weights, .precision.parameters = STC_F16};
    stc_trainer *trainer = NULL;
    must_succeed(stc_trainer_create(opened.model, (stc_batch){shapes, 1}, &options, &trainer));
    must_succeed(stc_trainer_save(trainer, folder, NULL));
    must_succeed(stc_trainer_finish_save(trainer));
    stc_path attached;
    must_succeed(stc_path_join(folder, "step-0/attached", &attached));
    must_succeed(stc_folder_create(attached.text));
    must_succeed(stc_language_model_attach(&opened, attached.text, NULL));
    must_succeed(stc_language_model_export(&opened, trainer, "exported", NULL));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&opened);
}

Test(language_model, frozen_weights_are_stored_as_their_source_has_them_and_lose_no_bit) {
    put_config("config.json", 2, 4);
    copy_model("config.json", 1, "wide");
    must_succeed(export_model("config.json", 1, "narrow",
                              (stc_export_options){.replace_dtype = true, .dtype = STC_BF16}));
    expect_stored_as("config.json", false, STC_STORAGE_F16);
    put_config("wide/config.json", 2, 4); // the weights count, whatever the config says
    put_config("narrow/config.json", 2, 4);
    for (int without_weights = 0; without_weights < 2; without_weights++) {
        expect_stored_as("wide", without_weights, STC_STORAGE_DECLARED);
        expect_stored_as("narrow", without_weights, STC_STORAGE_BF16);
    }
    must_succeed(stc_folder_create("bare"));
    put_config("bare/config.json", 2, 4);
    expect_stored_as("bare", true, STC_STORAGE_F16);

    copy_model("narrow", 1, "widened");
    save_with_frozen("narrow", "wte.*", "frozen");
    cr_expect(same_contents("exported/model.safetensors", "widened/model.safetensors"));
    expect_stored_as("frozen/step-0", false, STC_STORAGE_BF16);
    save_with_frozen("narrow", "wpe.*", "trained");
    expect_stored_as("trained/step-0", false, STC_STORAGE_DECLARED);
}

Test(language_model, a_table_in_16_bits_is_never_decoded_whole_for_a_lookup_or_the_head) {
    enum { TABLE_BYTES = 200000 * 64 * 2 };
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 200000, \"n_embd\": 64, "
                            "\"n_head\": 1, \"n_layer\": 1, \"dtype\": \"bfloat16\"}");
    stc_language_model opened;
    stc_language_model_options how = {.freeze = (const char *[]){"wte.*"}, .freeze_count = 1};
    must_succeed(stc_language_model_open("config.json", &how, &opened));
    stc_batch_tensor shapes[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 10), NULL, 0},
                                 {STC_TARGETS, STC_TYPE(STC_I32, 1, 10), NULL, 0}};
    const stc_mode modes[] = {STC_TRAIN, STC_EVALUATE, STC_PREDICT};
    for (int index = 0; index < STC_COUNT(modes); index++) {
        stc_trainer_options options = {.purpose = modes[index], .ranks = 1, .threads = 1};
        stc_trainer *trainer = NULL;
        must_succeed(
            stc_trainer_plan(opened.model, (stc_batch){shapes, 2}, &options, NULL, &trainer));
        cr_expect_lt(stc_trainer_memory(trainer, 0).planned_bytes, 2L * TABLE_BYTES);
        stc_trainer_destroy(trainer);
    }
    stc_language_model_close(&opened);
}

Test(language_model, a_glob_that_matches_nothing_or_everything_is_refused) {
    static const char *const globs[][2] = {
        {"transformer.h.0", "did you mean 'transformer.h.0.*'?"},
        {"mlp", "did you mean '*mlp*'?"},
        {"lm_head.*", "such as transformer.wte.weight and transformer.h.0.ln_1.weight"},
        {"*", "every parameter would be frozen"},
    };
    for (int index = 0; index < STC_COUNT(globs); index++) {
        stc_language_model opened;
        must_refuse(open_frozen((const char *[]){"wpe.*", globs[index][0]}, 2, &opened),
                    globs[index][1]);
    }
}
