#include "io/scratch.h"

SCRATCH_SUITE(language_model);

static void put_config(const char *path, int blocks, int width) {
    put_text(path,
             "{\"model_type\": \"gpt2\", \"vocab_size\": 9, \"n_positions\": 4, \"n_head\": 1, "
             "\"n_layer\": %d, \"n_embd\": %d, \"torch_dtype\": \"float16\", \"note\": \"mine\"}",
             blocks, width);
}

static void copy_model(const char *source, uint64_t seed, const char *folder) {
    stc_language_model opened;
    must_succeed(stc_language_model_open(source, NULL, &opened));
    stc_batch_tensor ids = {STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 4), NULL, 0};
    stc_trainer_options options = {
        .purpose = STC_PREDICT, .seed = seed, .weights = opened.weights, .ranks = 2};
    stc_trainer *trainer = NULL;
    must_succeed(stc_trainer_create(opened.model, (stc_batch){&ids, 1}, &options, &trainer));
    must_succeed(stc_language_model_save(&opened, trainer, folder));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&opened);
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
    must_refuse(stc_language_model_open("run/model", NULL, &opened), "split over files");
}
