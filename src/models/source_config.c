#include "models/source_config.h"

#include "models/families/architecture.h"

#include <stagecoach/path.h>

#include <string.h>

// ---- Presets ----

#define GPT2_OVER_BYTES(sizes)                                                                     \
    "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_layer\": 8, " sizes ", "                  \
    "\"activation_function\": \"gelu_new\", \"layer_norm_epsilon\": 1e-5, "                        \
    "\"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0, \"resid_pdrop\": 0.0, "                             \
    "\"tie_word_embeddings\": true, \"bos_token_id\": null, \"eos_token_id\": null}"

typedef struct preset {
    const char *name;
    const char *config;
} preset;

static const preset presets[] = {
    // GPT-2's usual 0.02 suits a width of 768. A model this narrow learns faster from more.
    {"tiny", GPT2_OVER_BYTES("\"n_embd\": 128, \"n_head\": 4, \"n_positions\": 64, "
                             "\"initializer_range\": 0.05")},
    {"small", GPT2_OVER_BYTES("\"n_embd\": 384, \"n_head\": 6, \"n_positions\": 256, "
                              "\"initializer_range\": 0.02")},
};

const char *stc_language_model_preset(int index) {
    return index >= 0 && index < STC_COUNT(presets) ? presets[index].name : NULL;
}

static const preset *find_preset(const char *name) {
    for (int index = 0; index < STC_COUNT(presets); index++)
        if (strcmp(presets[index].name, name) == 0)
            return &presets[index];
    return NULL;
}

bool stc_is_preset(const char *source) {
    return find_preset(source);
}

// ---- The config ----

static stc_status read_folder_config(const char *folder, stc_language_model *opened) {
    stc_path path;
    STC_TRY(stc_path_join("", folder, &opened->folder));
    STC_TRY(stc_path_join(folder, "config.json", &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING)
        return stc_config_read(path.text, &opened->config);

    static const char *const hints[][2] = {
        {"model/config.json", "give the folder model/ inside it"},
        {"model/" STC_ADAPTER_CONFIG, "give the folder model/ inside it"},
        {"snapshots", "give the model's hub name, or one of the folders in snapshots/"},
    };
    for (int index = 0; index < STC_COUNT(hints); index++) {
        STC_TRY(stc_path_join(folder, hints[index][0], &path));
        if (stc_path_look(path.text) != STC_PATH_MISSING)
            return stc_fail(STC_INVALID, "the folder %s has no config.json; %s", folder,
                            hints[index][1]);
    }
    return stc_fail(STC_INVALID, "the folder %s has no config.json; give a Hugging Face folder",
                    folder);
}

stc_status stc_read_source_config(const char *source, stc_language_model *opened) {
    const preset *known = find_preset(source);
    if (known) {
        opened->preset = known->name;
        return stc_config_parse(source, known->config, &opened->config);
    }
    if (stc_path_look(source) == STC_PATH_FOLDER)
        return read_folder_config(source, opened);
    if (stc_path_look(source) == STC_PATH_FILE &&
        stc_ends_with_any(source, (const char *const[]){".safetensors", ".index.json", NULL}))
        return stc_fail(STC_INVALID, "%s holds only weights; give the folder that it is in",
                        source);
    if (stc_path_look(source) == STC_PATH_FILE &&
        stc_ends_with_any(source, (const char *const[]){STC_ADAPTER_CONFIG, NULL}))
        return stc_fail(STC_INVALID, "%s is part of an adapter; give the folder that it is in",
                        source);
    return stc_config_read(source, &opened->config);
}
