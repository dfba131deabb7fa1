// What transformers takes from tokenizer_config.json and special_tokens_map.json.
#include "io/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

// Where the files name no token for a role, transformers has a default for each class of tokenizer.
// We take the first special token with one of those customary spellings.
static const struct role {
    const char *keys[2];
    const char *customary[4];
} roles[STC_TOKEN_ROLES] = {
    [STC_TOKEN_END] = {{"eos_token", "sep_token"},
                       {"<|endoftext|>", "<|end_of_text|>", "</s>", "[SEP]"}},
    [STC_TOKEN_BEGIN] = {{"bos_token", "cls_token"},
                         {"<|begin_of_text|>", "<s>", "[CLS]", "<|endoftext|>"}},
    [STC_TOKEN_PADDING] = {{"pad_token"}, {"[PAD]", "<pad>"}},
    [STC_TOKEN_MASK] = {{"mask_token"}, {"[MASK]", "<mask>"}},
};

typedef struct settings {
    const json_t *first, *second; // the first wins
} settings;

static json_t *setting(settings files, const char *key) {
    json_t *value = json_object_get(files.first, key);
    return value ? value : json_object_get(files.second, key);
}

typedef struct numbered {
    long id;
    const json_t *token;
} numbered;

static int compare_ids(const void *left, const void *right) {
    const numbered *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

// An object of tokens by their ids, of which tokenizer.json may lack the last.
static stc_status load_numbered_tokens(stc_tokenizer *tokenizer, json_t *object) {
    STC_REQUIRE(json_is_object(object), "expected an object of tokens by their ids");
    numbered *tokens = STC_NEW(&tokenizer->heap, numbered, (int64_t)json_object_size(object));
    if (!tokens)
        return stc_out_of_memory();
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        tokens[count++] =
            (numbered){strtol(json_object_iter_key(at), NULL, 10), json_object_iter_value(at)};
    qsort(tokens, count, sizeof *tokens, compare_ids);
    for (size_t index = 0; index < count; index++)
        STC_TRY(stc_status_wrap(stc_added_token_load(tokenizer, tokens[index].token, false, NULL),
                                "%ld", tokens[index].id));
    return STC_OK;
}

// A token, a list of them, or an object of them by names of the model's own.
static stc_status load_tokens(stc_tokenizer *tokenizer, json_t *value) {
    if (!json_is_array(value) && (!json_is_object(value) || json_object_get(value, "content")))
        return stc_added_token_load(tokenizer, value, false, NULL);
    for (size_t index = 0; index < json_array_size(value); index++)
        STC_TRY(stc_added_token_load(tokenizer, json_array_get(value, index), false, NULL));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        STC_TRY(stc_added_token_load(tokenizer, json_object_iter_value(at), false, NULL));
    return STC_OK;
}

// A token that the files call special is added if it is not yet, in transformers' order.
static stc_status load_special_tokens(stc_tokenizer *tokenizer, settings files) {
    static const char *const keys[] = {
        "bos_token",           "eos_token", "unk_token",  "sep_token",
        "pad_token",           "cls_token", "mask_token", "additional_special_tokens",
        "extra_special_tokens"};
    for (int key = 0; key < STC_COUNT(keys); key++) {
        json_t *value = setting(files, keys[key]);
        if (value && !json_is_null(value))
            STC_TRY(stc_status_wrap(load_tokens(tokenizer, value), "%s", keys[key]));
    }
    return STC_OK;
}

static stc_status find_role(stc_tokenizer *tokenizer, settings files, const struct role *role,
                            int32_t *out_id) {
    *out_id = STC_NO_TOKEN;
    for (int index = 0; index < STC_COUNT(role->keys) && role->keys[index]; index++) {
        const json_t *token = setting(files, role->keys[index]);
        if (token && !json_is_null(token))
            return stc_status_wrap(stc_added_token_load(tokenizer, token, false, out_id), "%s",
                                   role->keys[index]);
    }
    if (setting(files, role->keys[0])) // as null
        return STC_OK;
    for (int index = 0; index < STC_COUNT(role->customary) && role->customary[index]; index++) {
        const stc_added_token *token = stc_added_token_find(tokenizer, role->customary[index]);
        if (token && token->special) {
            *out_id = token->id;
            break;
        }
    }
    return STC_OK;
}

const char *stc_named_template(const json_t *list, const char *name) {
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *entry = json_array_get(list, index);
        const char *own = json_string_value(stc_field(entry, "name"));
        if (own && strcmp(own, name) == 0)
            return json_string_value(stc_field(entry, "template"));
    }
    return NULL;
}

// A string, or a list of named ones.
static const char *default_template(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : stc_named_template(value, "default");
}

stc_status stc_tokenizer_configure(stc_tokenizer *tokenizer, json_t *config,
                                   const json_t *special_tokens_map) {
    bool splits_special = false;
    STC_TRY(stc_field_flag(config, "split_special_tokens", &splits_special));
    STC_REQUIRE(!splits_special, "\"split_special_tokens\" is not implemented; set it to false");

    // A config from before it listed the added tokens yields to the map.
    json_t *numbered_tokens = stc_field(config, "added_tokens_decoder");
    settings files = {special_tokens_map, config};
    if (numbered_tokens) {
        files = (settings){config, special_tokens_map};
        STC_TRY(stc_status_wrap(load_numbered_tokens(tokenizer, numbered_tokens),
                                "added_tokens_decoder"));
    }
    STC_TRY(load_special_tokens(tokenizer, files));
    for (int role = 0; role < STC_TOKEN_ROLES; role++)
        STC_TRY(find_role(tokenizer, files, &roles[role], &tokenizer->roles[role]));

    const char *template = default_template(stc_field(config, "chat_template"));
    if (template)
        tokenizer->chat_template = stc_heap_string(&tokenizer->heap, template);
    return stc_heap_status(&tokenizer->heap);
}
