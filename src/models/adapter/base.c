// An adapter's base: where it lies, and whether it is still what the adapter was trained on. PEFT's
// config has no place for the second, and warns of keys that it does not know, so adapter_base.json
// lies beside it.
#include "models/adapter/adapter.h"

#include "models/families/settings.h"
#include "models/language_model.h"
#include "models/source_config.h"

#include <stagecoach/path.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HASHED_AT_ONCE = 1 << 16 }; // elements; the checksums depend on it
enum { RECORD_VERSION = 1 };       // also of one that gives none

static const char config_file[] = "config.json";

const char *stc_base_name(const stc_adapter *adapter) {
    return stc_config_string(adapter->record, "name", "");
}

const char *stc_base_revision(const stc_adapter *adapter) {
    return stc_config_string(adapter->record, "revision", NULL);
}

// For advice to edit an adapter's file, which would damage a step.
static const char *unless_in_a_step(const stc_adapter *adapter, const char *advice) {
    return adapter->is_in_a_step ? "" : advice;
}

// ---- Checksums ----

// Saving a model again changes these keys, and a run may replace the rates of dropout.
static stc_status print_config(const stc_language_model *base, FILE *text) {
    static const char *const incidental[] = {
        "_name_or_path", "transformers_version", "dtype", "torch_dtype", "use_cache", NULL};
    stc_config *copy = NULL;
    STC_TRY(stc_config_copy(base->config, &copy));
    for (const char *const *key = incidental; *key; key++)
        stc_config_set(copy, *key, "null");
    for (const char *const *key = base->adapter->architecture->dropout_keys; key && *key; key++)
        stc_config_set(copy, *key, "null");
    if (base->task->class_suffix) // the adapter has the head
        for (const char *const *key = (const char *const[]){"id2label", "label2id", "problem_type",
                                                            base->task->dropout_key, NULL};
             *key; key++)
            stc_config_set(copy, *key, "null");
    stc_status status = stc_config_status(copy);
    if (!status)
        status = stc_config_print(copy, text);
    stc_config_destroy(copy);
    return status;
}

static stc_status hash_config(const stc_language_model *base, uint64_t *out_hash) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&bytes, &size);
    if (!text)
        return stc_out_of_memory();
    stc_status status = print_config(base, text);
    if (fclose(text) != 0 && !status)
        status = stc_out_of_memory();
    *out_hash = status ? 0 : XXH3_64bits(bytes, size);
    free(bytes);
    return status;
}

// Of the values, so neither the files that hold them nor a wider dtype change it.
static stc_status hash_tensor(const stc_language_model *base, const stc_parameter_info *info,
                              float *scratch, uint64_t *out_hash) {
    *out_hash = 0;
    for (int64_t first = 0, all = stc_type_elements(info->type); first < all;
         first += HASHED_AT_ONCE) {
        int64_t count = all - first < HASHED_AT_ONCE ? all - first : HASHED_AT_ONCE;
        STC_TRY(base->weights.read(base->weights.context, info, first, count, scratch));
        *out_hash = XXH3_64bits_withSeed(scratch, (size_t)count * sizeof *scratch, *out_hash);
    }
    return STC_OK;
}

static stc_status note_checksum(const stc_language_model *base, const char *name, uint64_t hash,
                                stc_config *checksums) {
    stc_config *record = base->adapter->record;
    stc_name key, now;
    snprintf(key.text, sizeof key.text, "checksums.%s", name);
    snprintf(now.text, sizeof now.text, "%016" PRIx64, hash);
    stc_config_set_string(checksums, name, now.text);
    if (!stc_config_has(record, "checksums") ||
        strcmp(stc_config_string(record, key.text, ""), now.text) == 0)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "%s is not the model that the adapter was trained on, since its %s differs; "
                    "give that model as the base%s",
                    stc_base_name(base->adapter), name,
                    unless_in_a_step(base->adapter,
                                     ", or to use this one all the same, remove "
                                     "\"checksums\" from the adapter's " STC_ADAPTER_BASE));
}

static stc_status take_checksums(const stc_language_model *base, float *scratch,
                                 stc_config *checksums) {
    uint64_t hash = 0;
    STC_TRY(hash_config(base, &hash));
    STC_TRY(note_checksum(base, config_file, hash, checksums));
    for (stc_parameter each = {1}; base->file && stc_model_parameter(base->model, each);
         each.id++) {
        const stc_parameter_info *info = stc_model_parameter(base->model, each);
        if (info->options.transient || !base->weights.has(base->weights.context, info))
            continue;
        STC_TRY(hash_tensor(base, info, scratch, &hash));
        STC_TRY(note_checksum(base, info->name, hash, checksums));
    }
    return STC_OK;
}

// Compares them with the record's, or else gives it them.
static stc_status check_contents(const stc_language_model *base,
                                 const stc_language_model_options *options) {
    if (options->without_weights || options->unchecked_base)
        return STC_OK;
    stc_config *checksums = NULL;
    STC_TRY(stc_config_parse(STC_ADAPTER_BASE, "{}", &checksums));
    float *scratch = malloc(HASHED_AT_ONCE * sizeof *scratch);
    stc_status status = scratch ? take_checksums(base, scratch, checksums) : stc_out_of_memory();
    if (!status)
        stc_config_set_object(base->adapter->record, "checksums", checksums);
    free(scratch);
    stc_config_destroy(checksums);
    return status ? status : stc_config_status(base->adapter->record);
}

// ---- Its name ----

// One that holds in any working directory, and stands for the same weights after a branch has
// moved.
static stc_status note_name(const char *source, const stc_language_model *base) {
    stc_config *record = base->adapter->record;
    bool is_on_the_hub = !base->preset && stc_hub_is_name(source);
    stc_path name;
    if (base->preset || is_on_the_hub)
        STC_TRY(stc_path_format(&name, "%.*s", (int)strcspn(source, "@"), source));
    else if (!realpath(source, name.text))
        return stc_file_refusal("find", source);
    if (!base->preset && !is_on_the_hub && source[0] != '/')
        stc_config_set_string(record, "relative_path", source);
    stc_config_set_string(record, "name", name.text);
    if (is_on_the_hub)
        stc_config_set_string(record, "revision", strrchr(base->folder.text, '/') + 1);
    else
        stc_config_set(record, "revision", "null");
    return stc_config_status(record);
}

stc_status stc_base_record(const char *source, const stc_language_model_options *options,
                           stc_language_model *opened) {
    stc_adapter *adapter = opened->adapter;
    STC_TRY(stc_config_parse(STC_ADAPTER_BASE, "{}", &adapter->record));
    if (!opened->folder.text[0]) {
        stc_name seed;
        adapter->seed = options->seed;
        snprintf(seed.text, sizeof seed.text, "%" PRIu64, options->seed);
        stc_config_set_string(adapter->record, "seed", seed.text);
    }
    STC_TRY(note_name(source, opened));
    return check_contents(opened, options);
}

// A project that was moved as a whole has its base at the same relative path.
static stc_status find_base(const stc_adapter *adapter, const char *given, stc_path *out_source) {
    const char *name =
        given ? given : stc_config_string(adapter->peft, "base_model_name_or_path", "");
    const char *revision = given ? NULL : stc_config_string(adapter->peft, "revision", NULL);
    const char *relative = stc_config_string(adapter->record, "relative_path", "");
    if (!*name)
        stc_config_refuse(adapter->peft, "base_model_name_or_path", "an adapter needs a base");
    STC_TRY(stc_config_status(adapter->peft));
    if (!stc_is_preset(name) && stc_hub_is_name(name))
        return stc_path_format(out_source, "%s%s%s", name, revision ? "@" : "",
                               revision ? revision : "");
    if (!stc_is_preset(name) && stc_path_look(name) == STC_PATH_MISSING) {
        if (given || !*relative || stc_path_look(relative) == STC_PATH_MISSING)
            return stc_fail(
                STC_INVALID,
                "%s is missing; if it has moved, name its new place with --base-model%s", name,
                unless_in_a_step(adapter,
                                 ", or as \"base_model_name_or_path\" in " STC_ADAPTER_CONFIG));
        name = relative;
    }
    return stc_path_format(out_source, "%s", name);
}

// ---- Opening ----

static stc_status read_record(const char *folder, stc_language_model *opened) {
    stc_adapter *adapter = opened->adapter;
    stc_path path;
    STC_TRY(stc_path_join(folder, STC_ADAPTER_BASE, &path));
    STC_TRY(stc_path_look(path.text) == STC_PATH_MISSING
                ? stc_config_parse(STC_ADAPTER_BASE, "{}", &adapter->record)
                : stc_config_read(path.text, &adapter->record));
    if (stc_config_size(adapter->record, "version", RECORD_VERSION, INT32_MAX) > RECORD_VERSION)
        stc_config_refuse(adapter->record, "version",
                          "this Stagecoach reads only version %d; use a newer one", RECORD_VERSION);
    const char *seed = stc_config_string(adapter->record, "seed", "0");
    if (!*seed || seed[strspn(seed, "0123456789")])
        stc_config_refuse(adapter->record, "seed", "it must be the digits of the run's seed");
    adapter->seed = strtoull(seed, NULL, 10);
    const char *quantize = stc_config_string(adapter->record, "quantize", NULL);
    if (quantize && strcmp(quantize, stc_storage_format_name(STC_STORAGE_NF4)) == 0)
        opened->quantize = STC_STORAGE_NF4;
    else if (quantize && strcmp(quantize, stc_storage_format_name(STC_STORAGE_INT8)) == 0)
        opened->quantize = STC_STORAGE_INT8;
    else if (quantize)
        stc_config_refuse(adapter->record, "quantize", "it must be \"nf4\", \"int8\" or null");
    return stc_config_status(adapter->record);
}

// A plan or a prompt needs the base's tokenizer, and knows only the adapter's name.
static stc_status fetch_tokenizer(const char *source, const stc_hub_options *options) {
    stc_hub_snapshot *snapshot = NULL;
    STC_TRY(stc_hub_open(source, options, &snapshot));
    stc_status status = stc_hub_fetch(snapshot, STC_HUB_TOKENIZER);
    stc_hub_close(snapshot);
    return status;
}

static stc_status open_model(const char *source, const stc_language_model_options *options,
                             stc_language_model *opened) {
    stc_language_model_options plain = {.replace_dropout = options->replace_dropout,
                                        .dropout = options->dropout,
                                        .cache_rows = options->cache_rows,
                                        .cache_positions = options->cache_positions,
                                        .cache_source_positions = options->cache_source_positions,
                                        .without_weights = options->without_weights,
                                        .hub = options->hub,
                                        .task_options = options->task_options,
                                        .architectures = options->architectures};
    plain.hub.commit = NULL;
    stc_language_model base;
    stc_config *labels = NULL;
    STC_TRY(stc_adapter_task(opened->adapter, options->task, &plain.task));
    STC_TRY(stc_adapter_labels(opened->adapter, &labels));
    stc_base_role role = {labels, stc_config_has(opened->adapter->record, "id2label")};
    stc_status status = stc_open_base(source, role, &plain, &base);
    stc_config_destroy(labels);
    STC_TRY(status);
    base.saved = opened->saved;
    base.adapter = opened->adapter;
    base.lora_rank = opened->lora_rank;
    base.lora_alpha = opened->lora_alpha;
    base.lora_dropout = opened->lora_dropout;
    base.quantize = opened->quantize;
    *opened = base;
    base.adapter->architecture = base.architecture;
    bool lacks_tokenizer = options->without_weights && !base.preset && stc_hub_is_name(source);
    return lacks_tokenizer ? fetch_tokenizer(source, &plain.hub) : STC_OK;
}

stc_status stc_base_open(const char *folder, const stc_language_model_options *options,
                         stc_language_model *opened) {
    stc_path source = {""};
    STC_TRY(read_record(folder, opened));
    STC_TRY(find_base(opened->adapter, options->base, &source));
    STC_TRY(open_model(source.text, options, opened));
    if (stc_config_has(opened->adapter->record, "seed") == (opened->folder.text[0] != '\0'))
        return stc_fail(STC_INVALID, "%s has %s weights, and the adapter was trained on %s ones",
                        source.text, opened->folder.text[0] ? "stored" : "fresh",
                        opened->folder.text[0] ? "fresh" : "stored");
    STC_TRY(note_name(source.text, opened));
    return check_contents(opened, options);
}

stc_status stc_base_write_record(const stc_language_model *language_model, const char *folder) {
    stc_path path;
    stc_config *record = NULL;
    STC_TRY(stc_path_join(folder, STC_ADAPTER_BASE, &path));
    STC_TRY(stc_config_copy(language_model->adapter->record, &record));
    stc_write_size(record, "version", RECORD_VERSION);
    stc_write_size(record, "vocab_size", language_model->vocabulary);
    if (language_model->quantize == STC_STORAGE_DECLARED)
        stc_config_set(record, "quantize", "null");
    else
        stc_config_set_string(record, "quantize",
                              stc_storage_format_name(language_model->quantize));
    stc_status status = stc_write_labels(language_model, record);
    if (!status)
        status = stc_config_write(record, path.text);
    stc_config_destroy(record);
    return status;
}
