// A tokenizer_config.json under which transformers 4 and 5 tokenize as we do.
#include <stagecoach/file.h>

#include "io/json/json.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"

// Takes `value`, which is NULL if there was no memory for it.
static stc_status set(json_t *config, const char *key, json_t *value) {
    return json_object_set_new(config, key, value) ? stc_out_of_memory() : STC_OK;
}

static stc_status name_token(const stc_tokenizer *tokenizer, json_t *config, const char *key,
                             int32_t id) {
    for (int index = 0; index < tokenizer->added.count && !stc_field(config, key); index++)
        if (tokenizer->added.items[index].id == id)
            return set(config, key, json_string(tokenizer->added.items[index].content));
    return STC_OK;
}

// A model's own class has defaults for these, and the general one has none.
static stc_status name_roles(const stc_tokenizer *tokenizer, bool masked, json_t *config) {
    static const char *const keys[STC_TOKEN_ROLES][2] = {
        [STC_TOKEN_END] = {"eos_token", "sep_token"},
        [STC_TOKEN_BEGIN] = {"bos_token", "cls_token"},
        [STC_TOKEN_PADDING] = {"pad_token", "pad_token"},
        [STC_TOKEN_MASK] = {"mask_token", "mask_token"},
    };
    for (int role = 0; role < STC_TOKEN_ROLES; role++)
        STC_TRY(name_token(tokenizer, config, keys[role][masked], tokenizer->roles[role]));
    return name_token(tokenizer, config, "unk_token", stc_tokenizer_find(tokenizer, "[UNK]"));
}

// Where the two files differ in how a token is sought, transformers follows the config.
static stc_status keep_added_tokens(const stc_tokenizer *tokenizer, json_t *config) {
    json_t *by_id = stc_field(config, "added_tokens_decoder");
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at)) {
        json_t *entry = json_object_iter_value(at);
        const char *content = json_string_value(stc_field(entry, "content"));
        const stc_added_token *token = content ? stc_added_token_find(tokenizer, content) : NULL;
        if (!token)
            continue;
        STC_TRY(set(entry, "normalized", json_boolean(token->normalized)));
        STC_TRY(set(entry, "single_word", json_boolean(token->single_word)));
        STC_TRY(set(entry, "lstrip", json_boolean(token->takes_space_before)));
        STC_TRY(set(entry, "rstrip", json_boolean(token->takes_space_after)));
    }
    return STC_OK;
}

// With these keys transformers would change the components of tokenizer.json.
static stc_status keep_components(const stc_tokenizer *tokenizer, json_t *config) {
    json_object_del(config, "auto_map");
    if (json_is_true(stc_field(config, "add_bos_token")) != (tokenizer->before.count > 0))
        json_object_del(config, "add_bos_token");
    if (json_is_true(stc_field(config, "add_eos_token")) != (tokenizer->after.count > 0))
        json_object_del(config, "add_eos_token");
    json_t *root = NULL;
    STC_TRY(stc_tokenizer_parse_file(tokenizer, STC_TOKENIZER_JSON, &root));
    bool spaced = json_is_true(stc_field(stc_field(root, "pre_tokenizer"), "add_prefix_space"));
    json_decref(root);
    if (spaced != json_is_true(stc_field(config, "add_prefix_space")))
        STC_TRY(set(config, "add_prefix_space", json_boolean(spaced)));
    return set(config, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
}

// Version 4 feeds token types unless told not to, which GPT-2 adds to its embeddings. It takes no
// list as "extra_special_tokens", and reads chat_template.jinja only from 4.47 on.
static stc_status suit_version_4(const stc_tokenizer *tokenizer, bool masked, json_t *config) {
    STC_TRY(set(config, "model_input_names",
                masked ? json_pack("[sss]", "input_ids", "token_type_ids", "attention_mask")
                       : json_pack("[ss]", "input_ids", "attention_mask")));
    json_t *extra = stc_field(config, "extra_special_tokens");
    if (json_is_array(extra)) {
        json_t *additional = stc_field(config, "additional_special_tokens");
        if (json_is_array(additional) && json_array_extend(extra, additional))
            return stc_out_of_memory();
        STC_TRY(set(config, "additional_special_tokens", json_incref(extra)));
        json_object_del(config, "extra_special_tokens");
    }
    const stc_buffer *template = &tokenizer->files[STC_CHAT_TEMPLATE];
    if (!template->size || stc_utf8_valid_size(template->bytes, template->size) < template->size)
        return STC_OK;
    return set(config, "chat_template", json_string(template->bytes));
}

static stc_status amend(const stc_tokenizer *tokenizer, bool masked, json_t *config) {
    STC_TRY(name_roles(tokenizer, masked, config));
    STC_TRY(keep_added_tokens(tokenizer, config));
    STC_TRY(keep_components(tokenizer, config));
    return suit_version_4(tokenizer, masked, config);
}

stc_status stc_tokenizer_export_config(const stc_tokenizer *tokenizer, bool masked,
                                       const char *folder) {
    stc_path path;
    json_t *config = NULL;
    STC_TRY(stc_path_join(folder, stc_tokenizer_files()[STC_TOKENIZER_CONFIG], &path));
    STC_TRY(stc_tokenizer_parse_file(tokenizer, STC_TOKENIZER_CONFIG, &config));
    config = config ? config : json_object();
    stc_status status = config ? amend(tokenizer, masked, config) : stc_out_of_memory();
    if (!status)
        status = stc_json_write(path.text, config);
    json_decref(config);
    return status;
}
