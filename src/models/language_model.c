#include "models/language_model.h"

#include "models/adapter/adapter.h"
#include "models/families/architecture.h"
#include "models/freeze.h"
#include "models/heads.h"
#include "models/new_tokens.h"
#include "models/origin.h"
#include "models/quantize.h"
#include "models/source_config.h"
#include "models/task_choice.h"

#include <stagecoach/path.h>

#include <stdio.h>
#include <string.h>

// ---- The config ----

// Keys with which transformers changes a model of any family.
static void refuse_modifications(stc_config *config) {
    static const char *const modifications[][2] = {
        {"auto_map", "Python code cannot run here; if the model is a plain one of its family, "
                     "remove the key"},
        {"pruned_heads", "pruned heads are not implemented"},
        {"quantization_config", "quantized weights are not implemented; use the original model"},
        {"transformers_weights", "weights are read only from " STC_WEIGHTS_FILE " or its index"},
    };
    for (int index = 0; index < STC_COUNT(modifications); index++)
        if (stc_config_has(config, modifications[index][0]))
            stc_config_refuse(config, modifications[index][0], "%s", modifications[index][1]);
}

// Makes the config describe the model as we run it.
static stc_status amend_config(stc_language_model *opened,
                               const stc_language_model_options *options) {
    const char *const *keys = options->replace_dropout ? opened->architecture->dropout_keys : NULL;
    for (; keys && *keys; keys++)
        stc_config_set_number(opened->config, *keys, options->dropout);
    if (options->replace_dropout && opened->task->dropout_key &&
        stc_config_has(opened->config, opened->task->dropout_key))
        stc_config_set_number(opened->config, opened->task->dropout_key, options->dropout);
    if (opened->task->configure)
        STC_TRY(opened->task->configure(opened));
    stc_write_class(opened);
    return STC_OK;
}

// ---- The parameters ----

static stc_status build(const char *source, const stc_language_model_options *options,
                        stc_language_model *opened) {
    const stc_architecture *architecture = opened->architecture;
    opened->masked = architecture->kind == STC_ENCODER_ONLY;
    opened->cache_rows = options->cache_rows;
    opened->cache_positions = options->cache_positions;
    opened->cache_source_positions =
        architecture->kind == STC_ENCODER_DECODER ? options->cache_source_positions : 0;
    refuse_modifications(opened->config);
    STC_TRY(amend_config(opened, options));

    STC_TRY(stc_model_create(&opened->model));
    opened->without_dropout = opened->task->without_dropout && !options->replace_dropout;
    STC_TRY(stc_add_layers(opened));
    STC_TRY(stc_config_status(opened->config));
    STC_TRY(stc_status_wrap(stc_model_status(opened->model), "%s", source));
    if (options->lora_rank)
        return STC_OK; // the adapter builds it again
    for (int index = 0; index < options->freeze_count; index++)
        STC_TRY(stc_freeze_matching(opened->model, options->freeze[index],
                                    architecture->optional_prefix));
    opened->quantize = options->quantize;
    if (options->quantize != STC_STORAGE_DECLARED && !options->freeze_count)
        stc_freeze_blocks(opened);
    STC_TRY(stc_quantize_blocks(opened));
    return stc_count_parameters(opened);
}

// ---- The weights ----

static stc_status find_weights(const char *folder, stc_path *out_path) {
    static const char unpickle[] =
        "we do not read pickles; load the model with transformers, and write it again with "
        "save_pretrained, which gives " STC_WEIGHTS_FILE;
    static const char *const files[][2] = {
        {STC_WEIGHTS_FILE, NULL},
        {STC_WEIGHTS_INDEX, NULL},
        {"pytorch_model.bin", unpickle},
        {"pytorch_model.bin.index.json", unpickle},
    };
    for (int index = 0; index < STC_COUNT(files); index++) {
        const char *refusal = files[index][1];
        STC_TRY(stc_path_join(folder, files[index][0], out_path));
        if (stc_path_look(out_path->text) != STC_PATH_MISSING)
            return refusal ? stc_fail(STC_INVALID, "%s: %s", out_path->text, refusal) : STC_OK;
    }
    return stc_fail(STC_INVALID,
                    "the folder %s has no " STC_WEIGHTS_FILE " or " STC_WEIGHTS_INDEX
                    "; for fresh weights, give its config.json",
                    folder);
}

enum { MOST_ALIASES = 32 };

// A file may hold the embedding under the language head's name only where the two are tied.
static void list_aliases(const stc_language_model *opened,
                         const char *out_aliases[MOST_ALIASES + 1]) {
    const char *const *pair = opened->architecture->aliases;
    bool has_other_head = !opened->has_language_head && !opened->backbone.tied;
    int count = 0;
    for (; pair && *pair && count < MOST_ALIASES; pair += 2) {
        if (has_other_head && stc_is_of_language_head(opened, pair[1]))
            continue;
        out_aliases[count++] = pair[0];
        out_aliases[count++] = pair[1];
    }
    out_aliases[count] = NULL;
}

static stc_status open_weights(const stc_base_role *base, const stc_language_model_options *options,
                               stc_language_model *opened, stc_weight_source *out_weights) {
    const stc_architecture *architecture = opened->architecture;
    stc_path path;
    STC_TRY(find_weights(opened->folder.text, &path));
    STC_TRY(stc_safetensors_open(path.text, &opened->file));
    if (architecture->suit_weights && architecture->suit_weights(opened->config, opened->file)) {
        stc_model_destroy(opened->model);
        opened->model = NULL;
        STC_TRY(build(opened->folder.text, options, opened));
    }
    STC_TRY(stc_check_language_head(opened, path.text));
    if (opened->task->class_suffix && !(base && base->labels))
        STC_TRY(stc_check_task_head(opened, path.text));
    const char *aliases[MOST_ALIASES + 1];
    list_aliases(opened, aliases);
    stc_tensor_naming naming = {architecture->optional_prefix, aliases};
    return stc_safetensors_bind(opened->file, opened->model, naming, out_weights);
}

// Frozen weights take their dtypes from the file. A plan does without it if it must.
static stc_status open_weights_if_at_hand(const stc_base_role *base,
                                          const stc_language_model_options *options,
                                          stc_language_model *opened) {
    stc_status status = open_weights(base, options, opened, &(stc_weight_source){0});
    if (!status || stc_status_code(status) == STC_OUT_OF_MEMORY)
        return status;
    stc_status_free(status);
    stc_safetensors_close(opened->file);
    opened->file = NULL;
    return STC_OK;
}

// ---- The whole ----

// An export carries them along, so a fault in them should show before any training.
static stc_status check_generation_settings(const char *folder) {
    stc_path path;
    stc_config *settings = NULL;
    STC_TRY(stc_path_join(folder, STC_GENERATION_SETTINGS, &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING)
        STC_TRY(stc_config_read(path.text, &settings));
    stc_config_destroy(settings);
    return STC_OK;
}

// A Hugging Face folder may have a manifest of its own, and is then no step.
static bool is_step(const char *source) {
    stc_path config;
    stc_status status = stc_path_join(source, "config.json", &config);
    stc_status_free(status);
    return !status && stc_path_look(config.text) == STC_PATH_MISSING && stc_saved_is_step(source);
}

// A whole model wins over an adapter that lies beside it.
static bool holds_an_adapter(const char *folder) {
    return stc_path_holds(folder, STC_ADAPTER_CONFIG) &&
           !stc_path_holds(folder, STC_WEIGHTS_FILE) && !stc_path_holds(folder, STC_WEIGHTS_INDEX);
}

bool stc_language_model_is_adapter(const char *source) {
    stc_path attached;
    stc_status status = stc_path_join(source, STC_ATTACHMENTS, &attached);
    stc_status_free(status);
    return !status && !stc_is_preset(source) &&
           holds_an_adapter(is_step(source) ? attached.text : source);
}

static stc_status find_attached_model(const stc_saved *saved, const char **out_folder) {
    *out_folder = stc_saved_attachments(saved);
    if (stc_path_holds(*out_folder, "config.json") || holds_an_adapter(*out_folder))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "%s is a saved step, but not a language model's; only the program that saved "
                    "it knows its layers",
                    stc_saved_path(saved));
}

static stc_status load_weights(stc_hub_snapshot *snapshot, const stc_saved *saved,
                               const stc_base_role *base, const stc_language_model_options *options,
                               stc_language_model *opened) {
    if (snapshot)
        STC_TRY(stc_hub_fetch(snapshot, STC_HUB_EVERYTHING));
    STC_TRY(check_generation_settings(opened->folder.text));
    if (!saved) {
        STC_TRY(open_weights(base, options, opened, &opened->weights));
        return stc_origin_from_weights(opened);
    }
    STC_TRY(stc_origin_from_step(opened));
    return stc_saved_bind(saved, opened->model, &opened->weights);
}

// PEFT keeps no names, so a head that it trained further has those of the base's own.
static void take_adapters_head(const stc_base_role *base, stc_language_model *opened) {
    if (!opened->source_has_head)
        stc_config_set(opened->config, "problem_type", "null");
    if (base->are_named || !opened->source_has_head || !stc_config_has(opened->config, "id2label"))
        stc_config_set_object(opened->config, "id2label", base->labels);
    opened->source_has_head = true;
}

// `place` is the source, or its folder in the hub's cache or in a step.
static stc_status load_whole(const char *source, const char *place, stc_hub_snapshot *snapshot,
                             const stc_base_role *base, const stc_language_model_options *options,
                             stc_language_model *opened) {
    const stc_saved *saved = options->saved ? options->saved : opened->saved;
    STC_TRY(stc_read_source_config(place, opened));
    opened->architecture = stc_find_architecture(opened->config, options->architectures);
    if (!opened->architecture)
        return stc_config_status(opened->config);
    opened->family = opened->architecture->model_type;
    STC_TRY(stc_check_architecture(opened->architecture));
    STC_TRY(stc_set_task(source, options, opened));
    if (base && base->labels && opened->task->class_suffix)
        take_adapters_head(base, opened);
    STC_TRY(build(source, options, opened));
    if (opened->folder.text[0] && !options->without_weights)
        STC_TRY(load_weights(snapshot, saved, base, options, opened));
    else if (opened->folder.text[0] && !saved)
        STC_TRY(open_weights_if_at_hand(base, options, opened));
    return stc_store_frozen_as_source(opened, saved);
}

// `snapshot` is NULL unless the source is a hub name.
static stc_status load(const char *source, stc_hub_snapshot *snapshot, const stc_base_role *base,
                       const stc_language_model_options *options, stc_language_model *opened) {
    const char *place = source;
    if (snapshot) {
        STC_TRY(stc_hub_fetch(snapshot, STC_HUB_CONFIG));
        place = stc_hub_folder(snapshot);
        if (holds_an_adapter(place)) // even a plan needs its tensors' shapes
            STC_TRY(stc_hub_fetch(snapshot, STC_HUB_EVERYTHING));
    } else if (!options->saved && is_step(source)) {
        STC_TRY(stc_saved_open(source, NULL, &opened->saved));
    }
    const stc_saved *saved = options->saved ? options->saved : opened->saved;
    if (saved)
        STC_TRY(find_attached_model(saved, &place));
    bool is_an_adapter = !stc_is_preset(place) && holds_an_adapter(place);
    if (base && (is_an_adapter || saved))
        return stc_fail(STC_INVALID,
                        "%s is %s, and a base must be a whole model; export it as one first",
                        source, saved ? "a saved step" : "an adapter");
    if (is_an_adapter) {
        STC_TRY(check_generation_settings(place));
        return stc_adapter_open(place, saved, options, opened);
    }
    if (saved && options->lora_rank)
        return stc_fail(
            STC_INVALID,
            "%s is a saved step, which its run may remove, so it cannot be an adapter's "
            "base; export it as a model, and give that",
            stc_saved_path(saved));
    STC_TRY(load_whole(source, place, snapshot, base, options, opened));
    return options->lora_rank ? stc_adapter_create(source, options, opened) : STC_OK;
}

static stc_status open_source(const char *source, const stc_base_role *base,
                              const stc_language_model_options *options,
                              stc_language_model *out_language_model) {
    *out_language_model = (stc_language_model){0};
    stc_hub_snapshot *snapshot = NULL;
    if (!options->saved && stc_hub_is_name(source))
        STC_TRY(stc_hub_open(source, &options->hub, &snapshot));
    stc_status status = load(source, snapshot, base, options, out_language_model);
    stc_hub_close(snapshot);
    if (status)
        stc_language_model_close(out_language_model);
    return status;
}

stc_status stc_language_model_open(const char *source, const stc_language_model_options *options,
                                   stc_language_model *out_language_model) {
    return open_source(source, NULL, options ? options : &(stc_language_model_options){0},
                       out_language_model);
}

stc_status stc_open_base(const char *source, stc_base_role role,
                         const stc_language_model_options *options,
                         stc_language_model *out_language_model) {
    return open_source(source, &role, options, out_language_model);
}

void stc_language_model_close(stc_language_model *language_model) {
    stc_model_destroy(language_model->model);
    stc_adapter_destroy(language_model->adapter);
    stc_new_rows_destroy(language_model->new_rows);
    stc_config_destroy(language_model->config);
    stc_safetensors_close(language_model->file);
    stc_saved_close(language_model->saved);
    stc_origin_release(language_model);
    *language_model = (stc_language_model){0};
}
