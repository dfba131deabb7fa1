#include "models/adapter/adapter.h"

#include "models/families/parts.h"
#include "models/families/settings.h"
#include "models/freeze.h"
#include "models/origin.h"
#include "models/quantize.h"

#include <stagecoach/path.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Adaptations ----

stc_adaptation *stc_adaptation_of(const stc_adapter *adapter, const char *name) {
    for (int index = 0; index < adapter->count; index++)
        if (strcmp(adapter->adaptations[index].name.text, name) == 0)
            return &adapter->adaptations[index];
    return NULL;
}

stc_adaptation *stc_adaptation_of_module(const stc_adapter *adapter, const char *module) {
    stc_name name;
    snprintf(name.text, sizeof name.text, "%.120s.weight", module);
    return stc_adaptation_of(adapter, name.text);
}

stc_name stc_module_of(const char *name) {
    stc_name module;
    snprintf(module.text, sizeof module.text, "%.*s", (int)(strrchr(name, '.') - name), name);
    return module;
}

int stc_trained_token_count(const stc_language_model *language_model, const char *table) {
    const stc_adapter *adapter = language_model->adapter;
    const stc_adaptation *of =
        adapter && adapter->is_applied ? stc_adaptation_of(adapter, table) : NULL;
    return of ? of->token_count : 0;
}

static stc_status list_parameters(const stc_language_model *merged) {
    stc_adapter *adapter = merged->adapter;
    adapter->adaptations =
        calloc((size_t)stc_model_parameter_count(merged->model), sizeof *adapter->adaptations);
    if (!adapter->adaptations)
        return stc_out_of_memory();
    for (stc_parameter each = {1}; stc_model_parameter(merged->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(merged->model, each);
        if (!info->options.transient)
            snprintf(adapter->adaptations[adapter->count++].name.text, sizeof(stc_name), "%s",
                     info->name);
    }
    return STC_OK;
}

// ---- The model ----

static stc_status rebuild(stc_language_model *language_model, bool applied) {
    stc_model_destroy(language_model->model);
    language_model->adapter->is_applied = applied;
    return stc_build_model(language_model);
}

// What the adapter holds whole may have more bits than the base had.
static stc_status store_frozen(stc_language_model *language_model) {
    const stc_adapter *adapter = language_model->adapter;
    stc_model *model = language_model->model;
    STC_TRY(stc_store_frozen_as_source(language_model, NULL));
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++)
        if (each->is_whole)
            stc_model_set_storage(model, stc_model_find_parameter(model, each->name.text),
                                  STC_STORAGE_DECLARED);
    return stc_quantize_blocks(language_model);
}

static stc_status apply(stc_language_model *language_model) {
    stc_adapter *adapter = language_model->adapter;
    STC_TRY(rebuild(language_model, true));
    stc_model *model = language_model->model;
    adapter->vocabulary = language_model->vocabulary;
    int rank = language_model->lora_rank;
    stc_lora_options lora = {.rank = rank,
                             .alpha = language_model->lora_alpha *
                                      (adapter->rank_stabilized ? sqrt(rank) : 1),
                             .dropout = language_model->lora_dropout,
                             .in_out = adapter->architecture->in_out};
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++) {
        stc_parameter parameter = stc_model_find_parameter(model, each->name.text);
        if (each->has_lora)
            stc_model_add_lora(model, parameter, lora);
        else if (!each->is_trained)
            stc_model_freeze(model, parameter);
    }
    STC_TRY(store_frozen(language_model));
    language_model->weights =
        adapter->unmerged.read ? stc_applied_weights(adapter) : (stc_weight_source){0};
    STC_TRY(stc_count_parameters(language_model));
    for (int index = 0; index < adapter->count; index++) {
        int64_t selector =
            adapter->vocabulary * stc_selector_columns(adapter->adaptations[index].token_count);
        language_model->parameter_elements -= selector;
        language_model->frozen_elements -= selector;
    }
    return STC_OK;
}

// ---- Opening ----

static stc_status begin(const stc_language_model_options *options, stc_language_model *opened) {
    if (options->freeze_count)
        return stc_fail(STC_INVALID,
                        "cannot freeze '%s' under LoRA, which freezes the whole base; to train "
                        "fewer layers, name LoRA's targets",
                        options->freeze[0]);
    opened->adapter = calloc(1, sizeof *opened->adapter);
    return opened->adapter ? STC_OK : stc_out_of_memory();
}

// Once the base is open.
static void take_base(const stc_language_model_options *options, stc_language_model *opened) {
    stc_adapter *adapter = opened->adapter;
    adapter->base_vocabulary = opened->vocabulary;
    opened->base_folder = opened->folder;
    if (options->lora_alpha != 0)
        opened->lora_alpha = options->lora_alpha;
    if (!adapter->peft || options->replace_lora_dropout || opened->task->without_dropout)
        opened->lora_dropout = options->lora_dropout;
    if (options->quantize != STC_STORAGE_DECLARED || options->replace_quantize)
        opened->quantize = options->quantize;
    if (options->without_weights)
        return;
    adapter->base = opened->folder.text[0] ? opened->weights : stc_drawn_weights(adapter);
    adapter->unmerged = stc_unmerged_weights(adapter);
}

stc_status stc_adapter_create(const char *source, const stc_language_model_options *options,
                              stc_language_model *opened) {
    STC_TRY(begin(options, opened));
    opened->adapter->architecture = opened->architecture;
    opened->lora_rank = options->lora_rank;
    opened->lora_alpha = 2.0 * options->lora_rank;
    take_base(options, opened);
    STC_TRY(list_parameters(opened));
    stc_train_head(opened);
    STC_TRY(stc_choose_targets(opened, options));
    STC_TRY(stc_base_record(source, options, opened));
    return apply(opened);
}

static stc_status open_file(stc_adapter *adapter, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, STC_ADAPTER_WEIGHTS, &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING)
        return stc_safetensors_open(path.text, &adapter->file);
    if (adapter->is_in_a_step)
        return STC_OK;
    return stc_fail(STC_INVALID, "the folder %s has no " STC_ADAPTER_WEIGHTS "%s", folder,
                    stc_path_holds(folder, "adapter_model.bin")
                        ? ", and we do not read pickles; load the adapter with PEFT, and write it "
                          "again with save_pretrained"
                        : "; copy the adapter again");
}

// PEFT saves a table whole once it has been resized.
static int64_t find_vocabulary(const stc_adapter *adapter) {
    const char *modules[] = {adapter->architecture->embedding, adapter->architecture->decoder};
    for (int index = 0; index < STC_COUNT(modules); index++) {
        stc_name name;
        stc_type type;
        snprintf(name.text, sizeof name.text, "%s.weight", modules[index]);
        if (stc_peft_find_whole(adapter, name.text, &type) && type.axes == 2)
            return type.shape[0];
    }
    int64_t vocabulary = stc_config_size(adapter->record, "vocab_size", 0, STC_MOST_ENTRIES);
    if (!vocabulary)
        vocabulary = stc_peft_vocabulary(adapter);
    return vocabulary > adapter->base_vocabulary ? vocabulary : adapter->base_vocabulary;
}

static stc_status check_new_rows(const stc_language_model *merged) {
    const stc_adapter *adapter = merged->adapter;
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++) {
        if (each->is_whole ||
            !stc_ends_with_any(each->name.text, adapter->architecture->token_suffixes))
            continue;
        int64_t rows = adapter->base_vocabulary;
        for (int index = 0; index < each->token_count; index++)
            rows += each->tokens[index] >= adapter->base_vocabulary;
        if (rows < merged->vocabulary)
            return stc_fail(STC_INVALID,
                            "it is for %" PRId64 " tokens, the base has %" PRId64
                            ", and it lacks the other rows of %s",
                            merged->vocabulary, adapter->base_vocabulary, each->name.text);
    }
    return STC_OK;
}

// Makes the base's config the merged model's, and finds what the adapter does to that.
static stc_status fit_to_base(stc_language_model *opened) {
    stc_adapter *adapter = opened->adapter;
    int64_t vocabulary = find_vocabulary(adapter);
    if (vocabulary != opened->vocabulary)
        stc_write_size(opened->config, "vocab_size", vocabulary);
    adapter->unties = stc_head_is_tied(opened) && stc_peft_unties(adapter);
    if (adapter->unties)
        stc_config_set(opened->config, "tie_word_embeddings", "false");
    STC_TRY(stc_config_status(adapter->record));
    STC_TRY(rebuild(opened, false));
    STC_TRY(list_parameters(opened));
    STC_TRY(stc_peft_read_modules(opened));
    STC_TRY(check_new_rows(opened));
    STC_TRY(stc_check_head_is_whole(opened));
    STC_TRY(apply(opened));
    return adapter->file ? stc_peft_bind(opened) : STC_OK;
}

stc_status stc_adapter_open(const char *folder, const stc_saved *saved,
                            const stc_language_model_options *options, stc_language_model *opened) {
    STC_TRY(begin(options, opened));
    stc_adapter *adapter = opened->adapter;
    adapter->is_in_a_step = saved != NULL;
    stc_path path;
    STC_TRY(stc_path_join(folder, STC_ADAPTER_CONFIG, &path));
    STC_TRY(stc_config_read(path.text, &adapter->peft));
    STC_TRY(stc_peft_read_settings(opened));
    const char *name = saved ? stc_saved_path(saved) : folder;
    if (options->lora_rank && options->lora_rank != opened->lora_rank)
        return stc_fail(STC_INVALID,
                        "%s is an adapter of rank %d, and cannot go on at rank %d; for a new "
                        "adapter, merge this one into its base first",
                        name, opened->lora_rank, options->lora_rank);
    STC_TRY(open_file(adapter, folder));
    STC_TRY(stc_status_wrap(stc_base_open(folder, options, opened), "the base of %s", name));
    take_base(options, opened);
    STC_TRY(stc_path_join("", folder, &opened->adapter_folder));
    STC_TRY(stc_origin_add_adapter(opened, folder));
    STC_TRY(stc_status_wrap(fit_to_base(opened), "%s does not fit its base %s", name,
                            stc_base_name(adapter)));
    STC_TRY(stc_choose_targets(opened, options));
    if (options->without_weights)
        return STC_OK;
    if (saved)
        STC_TRY(stc_saved_bind(saved, opened->model, &adapter->trained));
    else
        adapter->trained = (stc_weight_source){stc_peft_read, .context = adapter};
    opened->weights = stc_applied_weights(adapter);
    return stc_load_trained_rows(opened);
}

void stc_adapter_destroy(stc_adapter *adapter) {
    if (!adapter)
        return;
    for (int index = 0; index < adapter->count; index++) {
        free(adapter->adaptations[index].tokens);
        free(adapter->adaptations[index].loaded_rows);
    }
    free(adapter->adaptations);
    stc_config_destroy(adapter->peft);
    stc_config_destroy(adapter->record);
    stc_safetensors_close(adapter->file);
    free(adapter);
}

// ---- New tokens ----

stc_status stc_adapter_remove(stc_language_model *language_model) {
    if (language_model->masked)
        return stc_fail(STC_INVALID,
                        "cannot add tokens to a %s model under LoRA, since PEFT has "
                        "no place for their part of the head's bias",
                        language_model->family);
    if (language_model->architecture->kind == STC_ENCODER_DECODER)
        return stc_fail(STC_INVALID,
                        "cannot add tokens to a %s model under LoRA, since PEFT would give them to "
                        "only one of its stacks; add them to the base first",
                        language_model->family);
    language_model->weights = language_model->adapter->unmerged;
    return rebuild(language_model, false);
}

static void train_token(stc_adaptation *table, int32_t token) {
    for (int index = 0; index < table->token_count; index++)
        if (table->tokens[index] == token)
            return;
    table->tokens[table->token_count++] = token;
}

stc_status stc_adapter_train_tokens(stc_language_model *language_model, int64_t vocabulary,
                                    const stc_new_token *tokens, int count) {
    stc_adapter *adapter = language_model->adapter;
    adapter->unmerged = language_model->weights;
    for (stc_adaptation *each = adapter->adaptations; each < adapter->adaptations + adapter->count;
         each++) {
        if (each->is_trained ||
            !stc_ends_with_any(each->name.text, adapter->architecture->token_suffixes))
            continue;
        int64_t most = each->token_count + count + language_model->vocabulary - vocabulary;
        int32_t *longer = realloc(each->tokens, (size_t)most * sizeof *longer);
        if (!longer)
            return stc_out_of_memory();
        each->tokens = longer;
        for (int index = 0; index < count; index++)
            train_token(each, tokens[index].id);
        for (int64_t token = vocabulary; token < language_model->vocabulary; token++)
            train_token(each, (int32_t)token);
    }
    return apply(language_model);
}
