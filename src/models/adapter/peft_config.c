// adapter_config.json, which is PEFT's LoraConfig.
#include "models/adapter/adapter.h"

#include "models/families/settings.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TRAINED_TOKENS = 1 << 14 };

static const char tokens_key[] = "trainable_token_indices", saved_key[] = "modules_to_save";

static bool is_listed(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

static stc_name item_key(const char *key, int index) {
    stc_name path;
    snprintf(path.text, sizeof path.text, "%s.%d", key, index);
    return path;
}

// ---- Settings ----

// Each variant of LoRA has a key of its own, which is off unless it is set. So whatever is set, and
// is not known to be harmless, is refused.
static void refuse_variants(stc_config *config) {
    static const char *const known[] = {
        "peft_type", "task_type", "base_model_name_or_path", "revision", "r", "lora_alpha",
        "lora_dropout", "use_rslora", "bias", "init_lora_weights", "target_modules",
        "exclude_modules", "layers_to_transform", saved_key, "ensure_weight_tying", tokens_key,
        // These change nothing in a saved adapter.
        "auto_mapping", "enable_lora", "eva_config", "fan_in_fan_out", "inference_mode",
        "layers_pattern", "megatron_core", "merge_weights", "modules_to_tie", "peft_version",
        "qalora_group_size", "runtime_config", NULL};
    for (int index = 0; stc_config_key(config, "", index); index++) {
        const char *key = stc_config_key(config, "", index);
        bool is_off = stc_config_kind_of(config, key) == STC_CONFIG_FLAG
                          ? !stc_config_flag(config, key, false)
                          : !stc_config_has(config, key);
        if (!is_off && !is_listed(key, known))
            stc_config_refuse(config, key,
                              "that is not implemented; merge the adapter into its base with PEFT, "
                              "or if the key changes no result, remove it");
    }
}

// The others change the base's weights too, as PiSSA does.
static void refuse_initializations(stc_config *config) {
    static const char *const harmless[] = {"gaussian", "eva", "orthogonal", NULL};
    const char *key = "init_lora_weights";
    if (stc_config_kind_of(config, key) == STC_CONFIG_STRING &&
        !is_listed(stc_config_string(config, key, ""), harmless))
        stc_config_refuse(config, key,
                          "that is not implemented; convert the adapter to plain LoRA with PEFT");
}

stc_status stc_peft_read_settings(stc_language_model *opened) {
    stc_config *config = opened->adapter->peft;
    if (strcmp(stc_config_string(config, "peft_type", ""), "LORA") != 0)
        stc_config_refuse(config, "peft_type", "only LORA is implemented");
    if (strcmp(stc_config_string(config, "bias", "none"), "none") != 0)
        stc_config_refuse(config, "bias", "only none is implemented");
    refuse_initializations(config);
    refuse_variants(config);
    opened->lora_rank = (int)stc_config_size(config, "r", 8, STC_MAX_LORA_RANK);
    if (stc_config_is_null(config, "lora_alpha"))
        stc_config_refuse(config, "lora_alpha",
                          "it must be the number that the adapter was trained with");
    opened->lora_alpha = stc_read_positive(config, "lora_alpha", 8);
    opened->lora_dropout = stc_read_dropout(config, "lora_dropout", 0);
    opened->adapter->rank_stabilized = stc_config_flag(config, "use_rslora", false);
    if (!stc_config_has(config, "target_modules"))
        stc_config_refuse(config, "target_modules", "it must name the layers that have LoRA");
    return stc_config_status(config);
}

// ---- Modules ----

static bool matches_regex(stc_config *config, const char *key, const char *module) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)stc_config_string(config, key, ""), PCRE2_ZERO_TERMINATED,
                      PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, NULL);
    pcre2_match_data *data = code ? pcre2_match_data_create(1, NULL) : NULL;
    if (code)
        error = pcre2_match(code, (PCRE2_SPTR)module, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL);
    bool matches = code && error >= 0;
    if (!matches && error != PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(error, cause, sizeof cause);
        stc_config_refuse(config, key, "it fails as a regular expression: %s", (char *)cause);
    }
    pcre2_match_data_free(data);
    pcre2_code_free(code);
    return matches;
}

// A list has endings of names, and a string is a regular expression for whole ones.
static bool names_module(stc_config *config, const char *key, const char *module) {
    if (stc_config_kind_of(config, key) == STC_CONFIG_STRING)
        return matches_regex(config, key, module);
    for (int index = 0; index < stc_config_count(config, key); index++)
        if (stc_has_ending(module, stc_config_string(config, item_key(key, index).text, "")))
            return true;
    return false;
}

// The outermost of modules_to_save that a module is or lies within, or "".
static stc_name saved_module(stc_config *config, stc_name module) {
    stc_name saved = {""};
    for (; config && stc_config_count(config, saved_key); module = stc_module_of(module.text)) {
        if (names_module(config, saved_key, module.text))
            saved = module;
        if (!strchr(module.text, '.'))
            break;
    }
    return saved;
}

static bool is_saved(stc_config *config, const char *module) {
    stc_name name;
    snprintf(name.text, sizeof name.text, "%s", module);
    return saved_module(config, name).text[0];
}

// Older versions of PEFT took "norm" for "input_layernorm" too, and only the file tells which saved
// it.
static bool was_saved_by_its_last_letters(const stc_adapter *adapter, const char *name) {
    for (int index = 0; index < stc_config_count(adapter->peft, saved_key); index++) {
        const char *letters[] = {
            stc_config_string(adapter->peft, item_key(saved_key, index).text, ""), NULL};
        if (stc_ends_with_any(stc_module_of(name).text, letters))
            return stc_peft_find_whole(adapter, name, NULL);
    }
    return false;
}

// layers_to_transform does not bind a target that is named in full.
static bool is_named_in_full(stc_config *config, const char *key, const char *module) {
    for (int index = 0; index < stc_config_count(config, key); index++)
        if (strcmp(module, stc_config_string(config, item_key(key, index).text, "")) == 0)
            return true;
    return false;
}

static bool is_in_a_chosen_block(const stc_adapter *adapter, const char *module) {
    const char *key = "layers_to_transform";
    int block = stc_block_of(adapter->architecture, module);
    if (!stc_config_has(adapter->peft, key))
        return true;
    for (int index = 0; stc_config_token(adapter->peft, key, index) >= 0; index++)
        if (stc_config_token(adapter->peft, key, index) == block)
            return true;
    return false;
}

static bool is_targeted(const stc_adapter *adapter, const char *module, bool is_linear) {
    stc_config *config = adapter->peft;
    const char *key = "target_modules";
    if (names_module(config, "exclude_modules", module) || is_saved(config, module))
        return false;
    if (stc_config_kind_of(config, key) != STC_CONFIG_STRING)
        return is_named_in_full(config, key, module) ||
               (names_module(config, key, module) && is_in_a_chosen_block(adapter, module));
    return strcmp(stc_config_string(config, key, ""), "all-linear") == 0
               ? is_linear
               : names_module(config, key, module);
}

static void refuse_target(const stc_adapter *adapter, const char *module) {
    stc_config_refuse(adapter->peft, "target_modules",
                      "LoRA on %s is not implemented; merge the adapter into its base with PEFT",
                      module);
}

bool stc_peft_unties(const stc_adapter *adapter) {
    return !stc_config_flag(adapter->peft, "ensure_weight_tying", false) &&
           (is_saved(adapter->peft, adapter->architecture->embedding) ||
            is_saved(adapter->peft, adapter->architecture->decoder));
}

// ---- Tokens ----

// The path of one of the lists of tokens, and the module that it is for. A list alone is for the
// embedding. NULL past the last.
static const char *token_list(const stc_adapter *adapter, int index, stc_name *out_key) {
    bool by_module = stc_config_kind_of(adapter->peft, tokens_key) == STC_CONFIG_OBJECT;
    const char *module = by_module ? stc_config_key(adapter->peft, tokens_key, index)
                         : index   ? NULL
                                   : adapter->architecture->embedding;
    snprintf(out_key->text, sizeof out_key->text, "%s%s%.90s", tokens_key, by_module ? "." : "",
             by_module && module ? module : "");
    return module;
}

int64_t stc_peft_vocabulary(const stc_adapter *adapter) {
    int64_t vocabulary = 0;
    stc_name key;
    for (int list = 0; token_list(adapter, list, &key); list++)
        for (int index = 0; index < stc_config_count(adapter->peft, key.text); index++)
            if (stc_config_token(adapter->peft, key.text, index) >= vocabulary)
                vocabulary = (int64_t)stc_config_token(adapter->peft, key.text, index) + 1;
    return vocabulary;
}

// A tied head may repeat its embedding's list.
static stc_status read_tokens(const stc_language_model *merged, const char *key,
                              stc_adaptation *table) {
    stc_config *config = merged->adapter->peft;
    int count = stc_config_count(config, key);
    if (!count)
        return STC_OK;
    if (!table || table->is_trained || count > MOST_TRAINED_TOKENS) {
        stc_config_refuse(config, key,
                          "it may have up to %d rows of the embedding or the head, unless that is "
                          "one of modules_to_save",
                          MOST_TRAINED_TOKENS);
        return STC_OK;
    }
    bool repeats = table->tokens;
    if (!repeats && !(table->tokens = calloc((size_t)count, sizeof *table->tokens)))
        return stc_out_of_memory();
    table->token_count = table->loaded_count = repeats ? table->token_count : count;
    for (int index = 0; index < count; index++) {
        int32_t token = stc_config_token(config, key, index);
        if (repeats && (count != table->token_count || table->tokens[index] != token))
            stc_config_refuse(config, key, "a tied head must have its embedding's tokens");
        if (repeats)
            continue;
        bool is_new = token >= 0 && token < merged->vocabulary;
        for (int earlier = 0; earlier < index; earlier++)
            is_new &= table->tokens[earlier] != token;
        if (!is_new)
            stc_config_refuse(config, key, "it must have different tokens, from 0 to %" PRId64,
                              merged->vocabulary - 1);
        table->tokens[index] = token;
    }
    return STC_OK;
}

static stc_status read_token_lists(const stc_language_model *merged) {
    const stc_adapter *adapter = merged->adapter;
    const stc_architecture *architecture = adapter->architecture;
    stc_adaptation *embedding = stc_adaptation_of_module(adapter, architecture->embedding);
    stc_adaptation *decoder = stc_adaptation_of_module(adapter, architecture->decoder);
    stc_name key;
    bool lists_embedding = false;
    for (int list = 0; token_list(adapter, list, &key); list++) {
        const char *module = token_list(adapter, list, &key);
        stc_adaptation *table = NULL;
        if (stc_has_ending(architecture->embedding, module))
            table = embedding;
        else if (stc_has_ending(architecture->decoder, module))
            table = decoder ? decoder : embedding;
        lists_embedding |= stc_has_ending(architecture->embedding, module);
        STC_TRY(read_tokens(merged, key.text, table));
    }
    if (embedding->token_count && !lists_embedding)
        stc_config_refuse(adapter->peft, tokens_key,
                          "a tied head must have its embedding's tokens");
    return STC_OK;
}

// Each stack has a module of its own for the one embedding, and PEFT changes only those it is
// given.
static void refuse_trained_tokens(const stc_adapter *adapter) {
    bool trains_table = adapter->unties ||
                        is_saved(adapter->peft, adapter->architecture->embedding) ||
                        is_saved(adapter->peft, "encoder.embed_tokens") ||
                        is_saved(adapter->peft, "decoder.embed_tokens");
    if (trains_table || stc_config_has(adapter->peft, tokens_key))
        stc_config_refuse(
            adapter->peft, trains_table ? saved_key : tokens_key,
            "training an encoder-decoder's embedding or tied head is not implemented; "
            "merge the adapter into its base with PEFT");
}

stc_status stc_peft_read_modules(stc_language_model *merged) {
    stc_adapter *adapter = merged->adapter;
    const stc_architecture *architecture = adapter->architecture;
    bool has_lora = false;
    for (stc_adaptation *each = adapter->adaptations; each < adapter->adaptations + adapter->count;
         each++) {
        const char *name = each->name.text;
        const stc_parameter_info *info =
            stc_model_parameter(merged->model, stc_model_find_parameter(merged->model, name));
        stc_name module = stc_module_of(name);
        bool is_linear = stc_takes_lora(architecture, info);
        bool saved = is_saved(adapter->peft, module.text) ||
                     was_saved_by_its_last_letters(adapter, name) ||
                     (info->options.optional && stc_peft_find_whole(adapter, name, NULL));
        each->has_lora = info->type.axes == 2 && !(saved && info->options.optional) &&
                         is_targeted(adapter, module.text, is_linear);
        if (each->has_lora && !is_linear)
            refuse_target(adapter, module.text);
        each->is_trained = saved && !info->options.frozen; // as the bias that BERT leaves unused
        each->is_whole = saved || (stc_ends_with_any(name, architecture->token_suffixes) &&
                                   stc_peft_find_whole(adapter, name, NULL));
        has_lora |= each->has_lora;
    }
    if (architecture->kind == STC_ENCODER_DECODER)
        refuse_trained_tokens(adapter);
    if (merged->has_language_head && is_targeted(adapter, architecture->decoder, false))
        refuse_target(adapter, architecture->decoder);
    if (!has_lora)
        stc_config_refuse(adapter->peft, "target_modules",
                          "that matches no linear layer of this %s model", merged->family);
    STC_TRY(read_token_lists(merged));
    return stc_config_status(adapter->peft);
}

// ---- Writing ----

static bool names_only_targets(const stc_adapter *adapter, const char *ending) {
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++)
        if (!each->has_lora && stc_has_ending(each->name.text, ending))
            return false;
    return true;
}

// The names are a family's own, so none needs escaping.
static void add_module(stc_config *config, const char *key, const char *module) {
    char json[sizeof(stc_name) + 2];
    snprintf(json, sizeof json, "\"%s\"", module);
    if (!names_module(config, key, module))
        stc_config_append(config, key, json);
}

// Servers expect "q_proj" where all of those have LoRA, so each goes by its shortest ending.
static void add_target(const stc_adapter *adapter, const char *weight, stc_config *config) {
    const char *ending = strrchr(weight, '.') + 1;
    do {
        for (ending--; ending > weight && ending[-1] != '.';)
            ending--;
    } while (ending > weight && !names_only_targets(adapter, ending));
    add_module(config, "target_modules", stc_module_of(ending).text);
}

static void write_modules(const stc_language_model *language_model, stc_config *config,
                          stc_config *tokens) {
    const stc_adapter *adapter = language_model->adapter;
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++) {
        stc_name module = stc_module_of(each->name.text), token;
        if (each->has_lora)
            add_target(adapter, each->name.text, config);
        if (each->is_trained) { // PEFT cannot save one module within another
            stc_name outermost = saved_module(adapter->peft, module);
            add_module(config, saved_key, outermost.text[0] ? outermost.text : module.text);
        }
        for (int index = 0; index < each->token_count; index++) {
            snprintf(token.text, sizeof token.text, "%d", each->tokens[index]);
            stc_config_append(tokens, module.text, token.text);
        }
    }
    if (stc_config_key(tokens, "", 0))
        stc_config_set_object(config, tokens_key, tokens);
    if (stc_head_is_tied(language_model) && is_saved(config, adapter->architecture->embedding))
        stc_config_set(config, "ensure_weight_tying", "true");
}

// Where PEFT has no task, as for masked language models, it takes a class instead.
static void write_settings(const stc_language_model *language_model, stc_config *config) {
    const stc_adapter *adapter = language_model->adapter;
    char mapping[256];
    snprintf(mapping, sizeof mapping,
             "{\"base_model_class\": \"%s\", \"parent_library\": \"transformers\"}",
             stc_config_string(language_model->config, "architectures.0", ""));
    if (language_model->task->peft_task_type)
        stc_config_set_string(config, "task_type", language_model->task->peft_task_type);
    else
        stc_config_set(config, "auto_mapping", mapping);
    stc_config_set_string(config, "base_model_name_or_path", stc_base_name(adapter));
    if (stc_base_revision(adapter))
        stc_config_set_string(config, "revision", stc_base_revision(adapter));
    double alpha = language_model->lora_alpha;
    stc_write_size(config, "r", language_model->lora_rank);
    if (alpha == floor(alpha) && alpha <= INT32_MAX)
        stc_write_size(config, "lora_alpha", (int64_t)alpha);
    else
        stc_config_set_number(config, "lora_alpha", alpha);
    stc_config_set_number(config, "lora_dropout", language_model->lora_dropout);
    stc_config_set(config, "use_rslora", adapter->rank_stabilized ? "true" : "false");
    stc_config_set(config, "fan_in_fan_out", adapter->architecture->in_out ? "true" : "false");
}

stc_status stc_peft_write_config(const stc_language_model *language_model, const char *folder) {
    static const char constants[] = "{\"peft_type\": \"LORA\", \"task_type\": null, "
                                    "\"bias\": \"none\", \"inference_mode\": true}";
    stc_path path;
    stc_config *config = NULL, *tokens = NULL;
    STC_TRY(stc_path_join(folder, STC_ADAPTER_CONFIG, &path));
    STC_TRY(stc_config_parse(path.text, constants, &config));
    stc_status status = stc_config_parse(path.text, "{}", &tokens);
    if (!status) {
        write_settings(language_model, config);
        write_modules(language_model, config, tokens);
        status = stc_config_status(tokens);
    }
    if (!status)
        status = stc_config_write(config, path.text);
    stc_config_destroy(tokens);
    stc_config_destroy(config);
    return status;
}
