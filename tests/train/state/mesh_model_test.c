// A language model on its way in and out of a mesh. GPT-2 has a fused weight and a tied table.
#include "train/state/placed_net.h"

#include "base/folder.h"

SCRATCH_SUITE(mesh_model);

static const int32_t ids[] = {1, 2, 36, 4, 30, 6, 17, 8, 9, 20, 11, 12, 33, 14, 15, 16, 5};
static const stc_batch_tensor tensors[] = {
    {.name = STC_INPUT_IDS, .type = {STC_I32, 2, {2, 8}}, .data = ids},
    {.name = STC_TARGETS, .type = {STC_I32, 2, {2, 8}}, .data = ids + 1}};
static const stc_batch batch = {tensors, 2};

static void put_config(int width) {
    put_text("config.json",
             "{\"model_type\": \"gpt2\", \"vocab_size\": 37, \"n_head\": 4, \"n_positions\": 8, "
             "\"n_layer\": 1, \"n_embd\": %d, \"n_inner\": 128}",
             width);
}

static stc_status attach(void *opened, const char *folder) {
    return stc_language_model_attach(opened, folder, NULL);
}

// Takes so many steps, saves in steps/, and exports.
static void train(stc_language_model *opened, stc_trainer_options options, int steps,
                  const char *folder) {
    stc_trainer *trainer = NULL;
    options.weights = opened->weights;
    options.omit_frozen = opened->lora_rank > 0;
    EXPECT_OK(stc_trainer_create(opened->model, batch, &options, &trainer));
    for (int step = 0; step < steps; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    EXPECT_OK(stc_trainer_save(trainer, "steps",
                               &(stc_save_options){.attach = attach, .context = opened}));
    EXPECT_OK(stc_language_model_export(opened, trainer, folder,
                                        &(stc_export_options){.merge = opened->lora_rank > 0}));
    stc_trainer_destroy(trainer);
    stc_language_model_close(opened);
}

static void train_from(const char *source, stc_trainer_options options, int steps,
                       const char *folder) {
    stc_language_model opened;
    EXPECT_OK(stc_language_model_open(source, NULL, &opened));
    train(&opened, options, steps, folder);
}

static void resume(const char *step, stc_trainer_options options, const char *folder) {
    stc_language_model opened;
    EXPECT_OK(stc_language_model_open(step, NULL, &opened));
    options.resume = opened.saved;
    train(&opened, options, 1, folder);
}

static void export_step(const char *step, const char *folder) {
    stc_language_model opened;
    EXPECT_OK(stc_language_model_open(step, NULL, &opened));
    EXPECT_OK(stc_language_model_export(&opened, NULL, folder,
                                        &(stc_export_options){.merge = opened.lora_rank > 0}));
    stc_language_model_close(&opened);
}

static bool is_right(void) {
    return same_contents("out/" STC_WEIGHTS_FILE, "right/" STC_WEIGHTS_FILE);
}

Test(mesh_model, weights_that_are_drawn_or_loaded_are_exported_the_same_at_any_tp) {
    static const char *const sources[] = {"config.json", "right", "steps/step-0"};
    put_config(16);
    train_from("config.json", (stc_trainer_options){.ranks = 1}, 0, "right");
    for (int i = 0; i < 2 * STC_COUNT(sources); i++) {
        stc_trainer_options options = mesh_number(1 + i % 2);
        options.sharding.exact = i % 3 == 1;
        train_from(sources[i / 2], options, 0, "out");
        cr_assert(is_right(), "from %s", sources[i / 2]);
    }
}

Test(mesh_model, a_run_that_changes_its_mesh_exports_the_bytes_of_one_that_does_not) {
    put_config(16);
    train_from("config.json", mesh_number(0), 3, "right");
    EXPECT_OK(stc_saved_remove("steps"));
    train_from("config.json", mesh_number(1), 1, "out");
    resume("steps/step-1", mesh_number(4), "out");
    cr_assert(!is_right());
    resume("steps/step-2", mesh_number(3), "out");
    cr_assert(is_right());
    EXPECT_OK(stc_path_remove("out"));
    export_step("steps/step-3", "out");
    cr_assert(is_right());
}

static void open_adapted(stc_language_model *opened) {
    static const stc_new_token tokens[] = {{37, .like = STC_NO_TOKEN}, {38, .like = 4}};
    stc_language_model_options options = {.lora_rank = 2, .quantize = STC_STORAGE_NF4};
    EXPECT_OK(stc_language_model_open("base", &options, opened));
    EXPECT_OK(stc_language_model_add_tokens(opened, tokens, STC_COUNT(tokens)));
}

Test(mesh_model, so_does_an_adapter_with_a_quantized_base_and_added_tokens) {
    put_config(128);
    train_from("config.json", (stc_trainer_options){.ranks = 1}, 0, "base");
    stc_language_model opened;
    open_adapted(&opened);
    train(&opened, mesh_number(0), 3, "right");
    EXPECT_OK(stc_saved_remove("steps"));
    open_adapted(&opened);
    train(&opened, mesh_number(2), 1, "out");
    resume("steps/step-1", mesh_number(0), "out");
    cr_assert(!is_right());
    resume("steps/step-2", mesh_number(3), "out");
    cr_assert(is_right());
    EXPECT_OK(stc_path_remove("out"));
    export_step("steps/step-3", "out");
    cr_assert(is_right());

    stc_trainer *trainer = NULL;
    stc_trainer_options options = mesh_number(1);
    open_adapted(&opened);
    must_refuse(stc_trainer_create(opened.model, batch, &options, &trainer),
                "c_attn.weight' is stored as nf4, in blocks of 64 that .tensor_parallel 4 would "
                "cut; use .tensor_parallel 1 or 2,");
    stc_language_model_close(&opened);
}
