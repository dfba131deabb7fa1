// A saved step as a language model.
#include "train/state/saving.h"

#include <stdio.h>

SCRATCH_SUITE(saved_model);

static stc_status attach(void *opened, const char *folder) {
    return stc_language_model_attach(opened, folder, NULL);
}

static stc_trainer *train_once(const stc_language_model *opened, const stc_saved *resume) {
    static const int32_t ids[] = {1, 2, 3, 4};
    stc_batch_tensor tensors[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, 3), ids, 0},
                                  {STC_TARGETS, STC_TYPE(STC_I32, 1, 3), ids + 1, 0}};
    stc_trainer_options options = {
        .ranks = 2, .weights = opened->weights, .resume = resume, .optimizer = stc_adamw(0.1)};
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(opened->model, (stc_batch){tensors, 2}, &options, &trainer));
    EXPECT_OK(stc_trainer_step(trainer, (stc_batch){tensors, 2}, NULL));
    return trainer;
}

// Its tensors lack their prefix, and have three dtypes.
static void put_source(void) {
    put_text("source/config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 9, \"n_head\": 1, "
                                   "\"n_positions\": 4, \"n_layer\": 1, \"n_embd\": 4}");
    put_text("source/tokenizer.json", "tokens");
    put_text("source/generation_config.json", "{ }");
    stc_language_model fresh;
    EXPECT_OK(stc_language_model_open("source/config.json", NULL, &fresh));
    stc_stored_form forms[32];
    for (stc_parameter each = {1}; stc_model_parameter(fresh.model, each); each.id++)
        forms[each.id - 1] =
            (stc_stored_form){strchr(stc_model_parameter(fresh.model, each)->name, '.') + 1,
                              each.id > 2    ? STC_BF16
                              : each.id == 2 ? STC_F16
                                             : STC_F32};
    stc_trainer *trainer = train_once(&fresh, NULL);
    EXPECT_OK(stc_safetensors_write("source/" STC_WEIGHTS_FILE, fresh.model,
                                    stc_trainer_weights(trainer),
                                    &(stc_safetensors_options){.forms = forms}));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&fresh);
}

Test(saved_model, a_step_alone_exports_what_its_trainer_does_though_its_source_is_long_gone) {
    put_source();
    stc_language_model opened;
    EXPECT_OK(stc_language_model_open("source", NULL, &opened));
    stc_save_options saving = {.keep = 1, .attach = attach, .context = &opened};
    stc_trainer *trainer = train_once(&opened, NULL);
    cr_assert_eq(rename("source", "gone"), 0);
    EXPECT_OK(stc_trainer_save(trainer, "steps", &saving));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&opened);

    EXPECT_OK(stc_language_model_open("steps/step-1", NULL, &opened));
    cr_assert_eq(opened.stored_dtype, STC_BF16);
    trainer = train_once(&opened, opened.saved);
    for (int twice = 0; twice < 2; twice++) // the first removes the step that it came from
        EXPECT_OK(stc_trainer_save(trainer, "steps", &saving));
    EXPECT_OK(stc_language_model_export(&opened, trainer, "direct", NULL));
    stc_trainer_destroy(trainer);
    stc_language_model_close(&opened);

    EXPECT_OK(stc_language_model_open("steps/step-2", NULL, &opened));
    EXPECT_OK(stc_language_model_export(&opened, NULL, "exported", NULL));
    stc_language_model_close(&opened);
    cr_assert_str_eq(names_in("exported"), names_in("gone"));
    cr_assert(same_contents("exported/" STC_WEIGHTS_FILE, "direct/" STC_WEIGHTS_FILE));
    cr_assert(same_contents("exported/config.json", "direct/config.json"));
    cr_assert(same_contents("exported/tokenizer.json", "gone/tokenizer.json"));
    cr_assert(same_contents("exported/generation_config.json", "gone/generation_config.json"));
    const char *header = contents_of("exported/" STC_WEIGHTS_FILE, NULL) + 8;
    cr_assert(strstr(header, "\"h.0.ln_1.weight\"") && !strstr(header, "F16"), "%s", header);
}

Test(saved_model, a_step_with_no_model_attached_is_refused) {
    save_steps("steps", 1, 1);
    stc_language_model opened;
    must_refuse(stc_language_model_open("steps/step-1", NULL, &opened), "not a language model's");
    EXPECT_OK(stc_language_model_open("tiny", NULL, &opened));
    must_refuse(stc_language_model_export(&opened, NULL, "out", NULL), "without weights");
    stc_language_model_close(&opened);
}
