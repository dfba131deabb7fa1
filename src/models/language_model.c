#include "architecture.h"

#include <stagecoach/file.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#define GPT2_OVER_BYTES(sizes)                                                                     \
    "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_layer\": 8, " sizes ", "                  \
    "\"activation_function\": \"gelu_new\", \"layer_norm_epsilon\": 1e-5, "                        \
    "\"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0, \"resid_pdrop\": 0.0, "                             \
    "\"tie_word_embeddings\": true, \"bos_token_id\": null, \"eos_token_id\": null}"

static const struct {
    const char *name;
    const char *config;
} presets[] = {
    // GPT-2's usual 0.02 suits a width of 768. A model this narrow learns faster from more.
    {"tiny", GPT2_OVER_BYTES("\"n_embd\": 128, \"n_head\": 4, \"n_positions\": 64, "
                             "\"initializer_range\": 0.05")},
    {"small", GPT2_OVER_BYTES("\"n_embd\": 384, \"n_head\": 6, \"n_positions\": 256, "
                              "\"initializer_range\": 0.02")},
};

const char *stc_language_model_preset(int index) {
    return index >= 0 && index < STC_COUNT(presets) ? presets[index].name : NULL;
}

static stc_status read_config(const char *source, stc_language_model *opened) {
    for (int index = 0; index < STC_COUNT(presets); index++) {
        if (strcmp(presets[index].name, source) == 0) {
            opened->preset = presets[index].name;
            return stc_config_parse(source, presets[index].config, &opened->config);
        }
    }
    const char *extension = strrchr(source, '.');
    if (stc_path_look(source) == STC_PATH_FILE && extension && !strcmp(extension, ".safetensors"))
        return stc_fail(STC_INVALID, "%s holds only weights; give the folder that it is in",
                        source);
    if (stc_path_look(source) != STC_PATH_FOLDER)
        return stc_config_read(source, &opened->config);

    stc_path path;
    STC_TRY(stc_path_join(source, "model/config.json", &path));
    bool holds_a_model = stc_path_look(path.text) == STC_PATH_FILE;
    STC_TRY(stc_path_join(source, "config.json", &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return stc_fail(STC_INVALID, "the folder %s has no config.json; give %s", source,
                        holds_a_model ? "the folder model/ inside it" : "a Hugging Face folder");
    return stc_config_read(path.text, &opened->config);
}

// NULL, with the reason in the config, if there is none.
static const stc_architecture *find_architecture(stc_config *config) {
    const char *model_type = stc_config_string(config, "model_type", "");
    char known[256] = "";
    for (int index = 0; stc_architectures[index]; index++) {
        if (strcmp(stc_architectures[index]->model_type, model_type) == 0)
            return stc_architectures[index];
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s\"%s\"", index ? ", " : "",
                 stc_architectures[index]->model_type);
    }
    stc_config_refuse(config, "model_type", "it must be a family that this version has: %s", known);
    return NULL;
}

// Keys with which transformers changes a model of any family.
static void refuse_modifications(stc_config *config) {
    static const char *const modifications[][2] = {
        {"auto_map", "a model with Python code of its own cannot run here"},
        {"pruned_heads", "pruned heads are not implemented"},
        {"quantization_config", "quantized weights are not implemented; use the original model"},
    };
    for (int index = 0; index < STC_COUNT(modifications); index++)
        if (stc_config_has(config, modifications[index][0]))
            stc_config_refuse(config, modifications[index][0], "%s", modifications[index][1]);
}

// Makes the config describe the model as we run it and will save it.
static void amend_config(stc_config *config, const stc_architecture *architecture,
                         const stc_language_model_options *options) {
    if (options && options->replace_dropout)
        for (const char *const *key = architecture->dropout_keys; *key; key++)
            stc_config_set_number(config, *key, options->dropout);
    stc_config_set(config, "architectures", architecture->classes);
    stc_config_set(config, "dtype", "\"float32\"");
    if (stc_config_has(config, "torch_dtype")) // the same key, before transformers 4.56
        stc_config_set(config, "torch_dtype", "\"float32\"");
}

static stc_status explain_missing_weights(const char *folder) {
    static const char *const others[][2] = {
        {"model.safetensors.index.json",
         "this version does not read weights that are split over files; save them as one"},
        {"pytorch_model.bin", "we do not read pickles; save the weights as model.safetensors"},
    };
    for (int index = 0; index < STC_COUNT(others); index++) {
        stc_path path;
        STC_TRY(stc_path_join(folder, others[index][0], &path));
        if (stc_path_look(path.text) != STC_PATH_MISSING)
            return stc_fail(STC_INVALID, "%s: %s", path.text, others[index][1]);
    }
    return stc_fail(STC_INVALID,
                    "the folder %s has no model.safetensors; for fresh weights, give its "
                    "config.json",
                    folder);
}

static bool ends_with_any(const char *name, const char *const *suffixes) {
    size_t length = strlen(name);
    for (; *suffixes; suffixes++)
        if (length >= strlen(*suffixes) && !strcmp(name + length - strlen(*suffixes), *suffixes))
            return true;
    return false;
}

static stc_status open_weights(const char *folder, const stc_architecture *architecture,
                               stc_language_model *opened) {
    stc_path path;
    STC_TRY(stc_path_join(folder, "model.safetensors", &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return explain_missing_weights(folder);
    STC_TRY(stc_safetensors_open(path.text, &opened->file));
    STC_TRY(stc_safetensors_bind(opened->file, opened->model, architecture->optional_prefix,
                                 &opened->weights));
    int index = 0;
    do
        opened->unused_tensor = stc_safetensors_unused(opened->file, index++);
    while (opened->unused_tensor &&
           ends_with_any(opened->unused_tensor, architecture->skipped_suffixes));
    return STC_OK;
}

static stc_status load(const char *source, const stc_language_model_options *options,
                       stc_language_model *opened) {
    STC_TRY(read_config(source, opened));
    const stc_architecture *architecture = find_architecture(opened->config);
    if (!architecture)
        return stc_config_status(opened->config);
    opened->family = architecture->model_type;
    opened->cache_rows = options ? options->cache_rows : 0;
    opened->cache_positions = options ? options->cache_positions : 0;
    refuse_modifications(opened->config);
    amend_config(opened->config, architecture, options);

    STC_TRY(stc_model_create(&opened->model));
    architecture->build(opened);
    STC_TRY(stc_config_status(opened->config));
    STC_TRY(stc_status_wrap(stc_model_status(opened->model), "%s", source));
    for (stc_parameter each = {1}; stc_model_parameter(opened->model, each); each.id++)
        opened->parameter_elements +=
            stc_type_elements(stc_model_parameter(opened->model, each)->type);

    bool fresh = opened->preset || stc_path_look(source) != STC_PATH_FOLDER;
    return fresh ? STC_OK : open_weights(source, architecture, opened);
}

stc_status stc_language_model_open(const char *source, const stc_language_model_options *options,
                                   stc_language_model *out_language_model) {
    *out_language_model = (stc_language_model){0};
    stc_status status = load(source, options, out_language_model);
    if (status)
        stc_language_model_close(out_language_model);
    return status;
}

void stc_language_model_close(stc_language_model *language_model) {
    stc_model_destroy(language_model->model);
    stc_config_destroy(language_model->config);
    stc_safetensors_close(language_model->file);
    *language_model = (stc_language_model){0};
}

static stc_status read_trained(void *trainer, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    stc_parameter parameter = stc_model_find_parameter(stc_trainer_model(trainer), info->name);
    STC_TRY(stc_trainer_read_weights(trainer, parameter, first, count, out_data));
    const float *weights = out_data;
    bool finite = true;
    for (int64_t at = 0; at < count; at++)
        finite &= isfinite(weights[at]) != 0;
    return finite ? STC_OK
                  : stc_fail(STC_NOT_FINITE,
                             "%s holds values that are not finite; a lower learning rate may help",
                             info->name);
}

stc_status stc_language_model_save(const stc_language_model *language_model, stc_trainer *trainer,
                                   const char *folder) {
    stc_path path;
    stc_weight_source source = {read_trained, trainer};
    if (!folder)
        return stc_safetensors_write(NULL, language_model->model, source);
    stc_status status = stc_folder_create(folder);
    if (!status)
        status = stc_path_join(folder, "model.safetensors", &path);
    if (status) {
        // The other ranks are reading, and would wait for this one.
        stc_status_free(stc_safetensors_write(NULL, language_model->model, source));
        return status;
    }
    STC_TRY(stc_safetensors_write(path.text, language_model->model, source));
    STC_TRY(stc_path_join(folder, "config.json", &path));
    return stc_config_write(language_model->config, path.text);
}
