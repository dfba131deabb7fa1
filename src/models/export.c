// A trained model as a Hugging Face folder, or as a PEFT adapter.
#include "models/adapter/adapter.h"
#include "models/families/architecture.h"
#include "models/origin.h"
#include "models/special_ids.h"

#include <stagecoach/chat.h>
#include <stagecoach/state.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_SHARD_BYTES INT64_C(5000000000)

typedef struct exporter {
    const stc_language_model *source;
    stc_export_options options;
    stc_weight_source weights;
    const stc_stored_form *forms;
} exporter;

static const stc_parameter_info *values_for(const stc_language_model *source,
                                            const stc_parameter_info *info) {
    const char *const *tied_parameters = source->architecture->tied_parameters;
    if (!tied_parameters[0] || strcmp(info->name, tied_parameters[0]) != 0)
        return info;
    stc_parameter partner = stc_model_find_parameter(source->model, tied_parameters[1]);
    return partner.id ? stc_model_parameter(source->model, partner) : info;
}

static stc_status read_finite(void *context, const stc_parameter_info *info, int64_t first,
                              int64_t count, void *out_data) {
    const exporter *e = context;
    info = values_for(e->source, info);
    if (e->weights.has && !e->weights.has(e->weights.context, info))
        return stc_fail(STC_INVALID, "%s is new, and has no weights until a trainer draws them",
                        info->name);
    STC_TRY(e->weights.read(e->weights.context, info, first, count, out_data));
    const float *weights = out_data;
    bool finite = true;
    for (int64_t at = 0; at < count; at++)
        finite &= isfinite(weights[at]) != 0;
    return finite ? STC_OK
                  : stc_fail(STC_NOT_FINITE,
                             "%s holds values that are not finite; a lower learning rate may help",
                             info->name);
}

// With no path it only reads, in step with the rank that writes.
static stc_status write_weights(exporter *e, const char *path) {
    int64_t most = e->options.most_shard_bytes;
    stc_extras extras = stc_origin_extras(e->source);
    stc_safetensors_options options = {.replace_dtype = e->options.replace_dtype,
                                       .dtype = e->options.dtype};
    stc_weight_source finite = {.read = read_finite, .context = e, .inner = &e->weights};
    if (e->source->adapter) // PEFT reads only one file
        return stc_peft_write_tensors(e->source, finite, path, &options);
    options.forms = e->forms;
    options.extras = extras.tensors;
    options.extra_count = extras.count;
    options.most_shard_bytes = most > 0 ? most : DEFAULT_SHARD_BYTES;
    return stc_safetensors_write(path, e->source->model, finite, &options);
}

static bool starts_with_a_byte_order_mark(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    int first = fgetc(file);
    fclose(file);
    return first > 0x7f;
}

// They are kept to the byte, unless they have a mark, past which transformers cannot read.
static stc_status write_generation_settings(const exporter *e, const char *folder) {
    stc_path path;
    STC_TRY(stc_origin_copy(e->source, STC_GENERATION_SETTINGS, folder));
    STC_TRY(stc_path_join(folder, STC_GENERATION_SETTINGS, &path));
    if (!starts_with_a_byte_order_mark(path.text))
        return STC_OK;
    stc_config *settings = NULL;
    STC_TRY(stc_config_read(path.text, &settings));
    stc_status status = stc_config_write(settings, path.text);
    stc_config_destroy(settings);
    return status;
}

static stc_status write_chat_template(const exporter *e, const char *folder) {
    stc_chat_options options = {.template_name = e->options.chat_template};
    stc_chat *chat = NULL;
    STC_TRY(stc_chat_create(e->options.tokenizer, &options, &chat));
    stc_status status = stc_chat_save(chat, folder);
    stc_chat_destroy(chat);
    return status;
}

static stc_status write_tokenizer(const exporter *e, const char *folder) {
    if (e->options.tokenizer) {
        STC_TRY(stc_tokenizer_save(e->options.tokenizer, folder));
        return e->options.chat_template ? write_chat_template(e, folder) : STC_OK;
    }
    for (const char *const *name = stc_tokenizer_files(); *name; name++)
        STC_TRY(stc_origin_copy(e->source, *name, folder));
    return STC_OK;
}

static stc_status write_config(const exporter *e, stc_config *config, const char *folder) {
    if (e->source->adapter) {
        STC_TRY(stc_base_write_record(e->source, folder));
        return stc_peft_write_config(e->source, folder);
    }
    stc_dtype dtype = e->options.replace_dtype ? e->options.dtype : e->source->stored_dtype;
    const char *json = dtype == STC_F32   ? "\"float32\""
                       : dtype == STC_F16 ? "\"float16\""
                                          : "\"bfloat16\"";
    stc_path path;
    STC_TRY(stc_path_join(folder, "config.json", &path));
    stc_config_set(config, "dtype", json);
    stc_config_set(config, "torch_dtype", json); // the same key, before transformers 4.56
    return stc_config_write(config, path.text);
}

// It goes by the files that are written, so a step gives what its run does. A tokenizer that we
// cannot read stays as it came.
static stc_status export_tokenizer_settings(const exporter *e, stc_config *config,
                                            const char *folder) {
    stc_tokenizer *tokenizer = NULL;
    stc_status status = stc_tokenizer_open(folder, &tokenizer);
    if (status && !e->options.tokenizer)
        return stc_status_ignore(status, STC_INVALID);
    if (!status)
        status = stc_tokenizer_export_config(tokenizer, e->source->masked, folder);
    if (!status)
        status = stc_export_special_ids(e->source, tokenizer, config, folder);
    stc_tokenizer_destroy(tokenizer);
    return status;
}

static stc_status amend_for_export(const exporter *e, stc_config *config, const char *folder) {
    const stc_architecture *architecture = e->source->architecture;
    if (architecture->export_config)
        STC_TRY(architecture->export_config(config));
    return export_tokenizer_settings(e, config, folder);
}

// A step keeps the config and the tokenizer as the run has them, so that it resumes to the bit. A
// fresh config's stop is that of some other tokenizer, and no layer reads it.
static stc_status amend_for_step(const exporter *e, stc_config *config, const char *folder) {
    if (e->source->adapter) {
        stc_path path;
        STC_TRY(stc_path_join(folder, STC_ADAPTER_WEIGHTS, &path));
        return stc_peft_write_tensors(e->source, (stc_weight_source){0}, path.text, NULL);
    }
    stc_extras extras = stc_origin_extras(e->source);
    if (e->options.tokenizer && stc_origin_is_fresh(e->source))
        stc_config_set(config, "eos_token_id", "null");
    STC_TRY(stc_origin_write_forms(e->source, folder));
    return stc_extras_attach(&extras, folder);
}

static stc_status publish(const exporter *e, const stc_draft *draft) {
    static const char weight_index[] = STC_WEIGHTS_INDEX;
    const char *stale[32] = {"config.json",
                             STC_WEIGHTS_FILE,
                             weight_index,
                             "model-*-of-*.safetensors",
                             STC_GENERATION_SETTINGS,
                             STC_ADAPTER_CONFIG,
                             STC_ADAPTER_WEIGHTS,
                             STC_ADAPTER_BASE};
    int count = 0;
    while (stale[count])
        count++;
    for (const char *const *name = stc_tokenizer_files(); *name && count < 31; name++)
        stale[count++] = *name;
    return stc_draft_publish(draft, e->source->adapter ? STC_ADAPTER_CONFIG : "config.json", stale);
}

typedef stc_status amendment(const exporter *e, stc_config *config, const char *folder);

static stc_status write_all_but_weights(const exporter *e, amendment *amend, const char *folder) {
    STC_TRY(write_tokenizer(e, folder));
    if (e->source->has_language_head)
        STC_TRY(write_generation_settings(e, folder));
    STC_TRY(stc_origin_copy_licences(e->source, folder));
    stc_config *config = NULL;
    STC_TRY(stc_config_copy(e->source->config, &config));
    stc_status status = amend(e, config, folder);
    if (!status)
        status = write_config(e, config, folder);
    stc_config_destroy(config);
    return status;
}

stc_status stc_language_model_attach(const stc_language_model *language_model, const char *folder,
                                     const stc_export_options *options) {
    exporter e = {language_model, .options = options ? *options : (stc_export_options){0}};
    e.options.replace_dtype = false;
    return write_all_but_weights(&e, amend_for_step, folder);
}

// Whatever fails here, the ranks share a status as often as those that only read.
static stc_status export_to(exporter *e, const char *folder) {
    stc_draft draft;
    stc_path path;
    stc_status status = stc_draft_begin(folder, &draft);
    bool begun = !status;
    if (begun)
        status = stc_path_join(draft.path.text,
                               e->source->adapter ? STC_ADAPTER_WEIGHTS : STC_WEIGHTS_FILE, &path);
    status = stc_weight_source_settle(&e->weights, status);
    if (!status)
        status = write_weights(e, path.text);
    if (!status)
        status = write_all_but_weights(e, amend_for_export, draft.path.text);
    if (!status)
        status = publish(e, &draft);
    if (begun)
        stc_draft_end(&draft);
    return status;
}

static stc_status read_along(exporter *e) {
    STC_TRY(stc_weight_source_settle(&e->weights, STC_OK));
    return write_weights(e, NULL);
}

static stc_status export_or_read(exporter *e, const char *folder) {
    return stc_weight_source_settle(&e->weights, folder ? export_to(e, folder) : read_along(e));
}

static stc_status export_merged(exporter *e, const char *folder) {
    const stc_language_model *adapted = e->source;
    stc_merge merge = {adapted, {adapted->model, e->weights}};
    stc_language_model merged = *adapted;
    merged.adapter = NULL;
    stc_status status = stc_weight_source_settle(&e->weights, stc_build_model(&merged));
    exporter whole = {&merged, e->options, stc_merged_weights(&merge),
                      adapted->adapter->unties ? NULL : e->forms};
    if (!status)
        status = export_or_read(&whole, folder);
    stc_model_destroy(merged.model);
    return status;
}

stc_status stc_language_model_export(const stc_language_model *language_model, stc_trainer *trainer,
                                     const char *folder, const stc_export_options *options) {
    exporter e = {language_model, options ? *options : (stc_export_options){0},
                  trainer ? stc_trainer_weights(trainer) : language_model->weights,
                  language_model->forms};
    if (!e.weights.read)
        return stc_fail(STC_INVALID, "the model was opened without weights; export a trainer's");
    if (e.options.merge && !language_model->adapter)
        return stc_fail(STC_INVALID, "the model has no adapter to merge");
    // Only weights that come straight from a file fit the dtypes that they had there.
    bool is_copy =
        !trainer && language_model->file && !language_model->new_rows && !language_model->adapter;
    if (!e.options.replace_dtype && !is_copy) {
        e.options.replace_dtype = true;
        e.options.dtype = STC_F32;
    }
    return e.options.merge ? export_merged(&e, folder) : export_or_read(&e, folder);
}
