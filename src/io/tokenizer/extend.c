// A copy of a tokenizer with more added tokens, in every file that lists such tokens.
#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"

#include <stdio.h>
#include <string.h>

// Appends a token to an array like the "added_tokens" of tokenizer.json.
static stc_status list_token(json_t *list, stc_added_token token) {
    json_t *entry =
        json_pack("{si ss sb sb sb sb sb}", "id", token.id, "content", token.content, "special",
                  token.special, "normalized", token.normalized, "single_word", token.single_word,
                  "lstrip", token.takes_space_before, "rstrip", token.takes_space_after);
    return json_array_append_new(list, entry) ? stc_out_of_memory() : STC_OK;
}

typedef struct additions {
    const stc_token_addition *items;
    int count;
} additions;

static stc_status check_text(const char *text) {
    int64_t size = (int64_t)strlen(text), valid = stc_utf8_valid_size(text, size);
    STC_REQUIRE(size > 0, "a token cannot be empty");
    STC_REQUIRE(valid == size, "the token that starts with \"%.*s\" is not UTF-8", (int)valid,
                text);
    return stc_check_token_size(text);
}

// Ids follow from the order, so the tokens that only the config names are listed too.
static stc_status list_tokens(const stc_tokenizer *base, additions more, json_t *list) {
    for (int index = 0; index < base->added.count; index++)
        STC_TRY(list_token(list, base->added.items[index]));
    int32_t next_id = stc_added_token_next_id(base);
    for (const stc_token_addition *each = more.items; each < more.items + more.count; each++) {
        bool is_listed = stc_added_token_find(base, each->text);
        for (const stc_token_addition *earlier = more.items; earlier < each; earlier++)
            is_listed |= strcmp(earlier->text, each->text) == 0;
        if (is_listed)
            continue;
        STC_TRY(check_text(each->text));
        int32_t id = stc_tokenizer_find(base, each->text);
        // Under Prepend, a normalized token would be found only after a space.
        stc_added_token token = {each->text, id == STC_NO_TOKEN ? next_id++ : id,
                                 .special = each->special,
                                 .normalized = !each->special && !base->has_prepend};
        STC_TRY(list_token(list, token));
    }
    return STC_OK;
}

// The "added_tokens_decoder" of tokenizer_config.json has each token under its id.
static stc_status number_tokens(const json_t *list, size_t first, json_t *by_id) {
    for (size_t index = first; index < json_array_size(list); index++) {
        json_t *entry = json_deep_copy(json_array_get(list, index));
        char id[16];
        snprintf(id, sizeof id, "%d", (int)json_integer_value(json_object_get(entry, "id")));
        json_object_del(entry, "id");
        if (json_object_set_new(by_id, id, entry))
            return stc_out_of_memory();
    }
    return STC_OK;
}

// added_tokens.json has the id of each token that the vocabulary lacks.
static stc_status set_added_tokens_file(stc_tokenizer *tokenizer) {
    json_t *ids = json_object();
    bool failed = false;
    for (int index = 0; index < tokenizer->added.count; index++) {
        const stc_added_token *token = &tokenizer->added.items[index];
        if (token->id >= tokenizer->vocabulary.count)
            failed |= json_object_set_new(ids, token->content, json_integer(token->id)) != 0;
    }
    stc_status status =
        stc_tokenizer_set_file(tokenizer, STC_ADDED_TOKENS_JSON, failed ? NULL : ids);
    json_decref(ids);
    return status;
}

static stc_status copy_files(const stc_tokenizer *base, stc_tokenizer *copy, json_t *objects[]) {
    for (int file = 0; file < STC_TOKENIZER_FILES; file++) {
        const stc_buffer *contents = &base->files[file];
        if (contents->bytes)
            STC_TRY(stc_buffer_append(&copy->files[file], contents->bytes, contents->size));
        if (file < STC_JSON_FILES)
            STC_TRY(stc_tokenizer_parse_file(base, file, &objects[file]));
    }
    return STC_OK;
}

// `list` holds the base's tokens, and from `first` on the new ones.
static stc_status set_token_lists(stc_tokenizer *copy, json_t *objects[], json_t *list,
                                  size_t first) {
    if (json_object_set(objects[STC_TOKENIZER_JSON], "added_tokens", list))
        return stc_out_of_memory();
    STC_TRY(stc_tokenizer_set_file(copy, STC_TOKENIZER_JSON, objects[STC_TOKENIZER_JSON]));
    json_t *by_id = stc_field(objects[STC_TOKENIZER_CONFIG], "added_tokens_decoder");
    if (!by_id)
        return STC_OK;
    STC_TRY(number_tokens(list, first, by_id));
    return stc_tokenizer_set_file(copy, STC_TOKENIZER_CONFIG, objects[STC_TOKENIZER_CONFIG]);
}

// With nothing new, the files and so the digest stay as they are.
static stc_status extend(const stc_tokenizer *base, additions more, stc_tokenizer *copy,
                         json_t *objects[]) {
    STC_TRY(copy_files(base, copy, objects));
    json_t *list = json_array();
    stc_status status = list ? list_tokens(base, more, list) : stc_out_of_memory();
    bool grows = json_array_size(list) > (size_t)base->added.count;
    if (!status && grows)
        status = set_token_lists(copy, objects, list, (size_t)base->added.count);
    json_decref(list);
    STC_TRY(status);
    const char *names[STC_JSON_FILES] = {base->source, base->source, base->source};
    if (base->chat_template_path)
        copy->chat_template_path = stc_heap_string(&copy->heap, base->chat_template_path);
    STC_TRY(stc_tokenizer_finish(copy, base->source, objects, names));
    return grows && base->files[STC_ADDED_TOKENS_JSON].bytes ? set_added_tokens_file(copy) : STC_OK;
}

stc_status stc_tokenizer_add_tokens(const stc_tokenizer *tokenizer,
                                    const stc_token_addition *tokens, int count,
                                    stc_tokenizer **out_extended) {
    *out_extended = NULL;
    stc_tokenizer *copy = stc_allocate(1, sizeof *copy);
    if (!copy)
        return stc_out_of_memory();
    json_t *objects[STC_JSON_FILES] = {0};
    stc_status status = extend(tokenizer, (additions){tokens, count}, copy, objects);
    for (int file = 0; file < STC_JSON_FILES; file++)
        json_decref(objects[file]);
    if (status)
        stc_tokenizer_destroy(copy);
    else
        *out_extended = copy;
    return status;
}

stc_status stc_tokenizer_extend(const stc_tokenizer *tokenizer, const char *const *special_tokens,
                                stc_tokenizer **out_extended) {
    *out_extended = NULL;
    int count = 0;
    while (special_tokens[count])
        count++;
    stc_token_addition *tokens = stc_allocate(count + 1, sizeof *tokens);
    if (!tokens)
        return stc_out_of_memory();
    for (int index = 0; index < count; index++)
        tokens[index] = (stc_token_addition){special_tokens[index], .special = true};
    stc_status status = stc_tokenizer_add_tokens(tokenizer, tokens, count, out_extended);
    stc_free(tokens);
    return status;
}
