#include "io/tokenizer/chat/files.h"

#include <stagecoach/chat.h>
#include <stagecoach/path.h>

#include "base/folder.h"
#include "io/text/text.h"
#include "io/text/utf8.h"
#include "io/tokenizer/chat/render.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_FILE_BYTES = 4 << 20, MOST_NAMED_TEMPLATES = 32 };

// ---- A template's file ----

static stc_status keep_text(const char *path, stc_text *text, stc_buffer *out_source) {
    STC_TRY(stc_text_begin(path, text));
    STC_REQUIRE(text->file.size <= MOST_FILE_BYTES,
                "%s is larger than %d MiB, which no chat template is", path, MOST_FILE_BYTES >> 20);
    STC_TRY(stc_text_read_rest(text));
    const char *bytes = (const char *)text->bytes;
    int64_t valid = stc_utf8_valid_size(bytes, (int64_t)strnlen(bytes, (size_t)text->size));
    STC_REQUIRE(valid == text->size, "%s, line %" PRId64 ": it is not UTF-8 text; save it as that",
                path, 1 + stc_count_line_ends(text->bytes, valid));
    STC_TRY(stc_buffer_append(out_source, bytes, text->size));
    out_source->bytes[out_source->size] = '\0';
    return STC_OK;
}

static stc_status read_source(const char *path, stc_buffer *out_source) {
    stc_text text = {0};
    stc_status status = keep_text(path, &text, out_source);
    stc_text_close(&text);
    return status;
}

// JSON that holds a template would parse, as a template that writes JSON.
static stc_status check_source(const char *path, stc_view source) {
    STC_REQUIRE(!stc_view_starts_with(stc_view_trim_start(source), stc_view_of("{")) ||
                    !stc_view_find(source, stc_view_of("\"chat_template\":")).size,
                "%s is JSON; put the text of its \"chat_template\" in a file of its own", path);
    stc_template *template = NULL;
    STC_TRY(stc_status_wrap(stc_template_parse(source.bytes, source.size, &template), "%s", path));
    bool reads_messages = stc_template_mentions(template, "messages");
    stc_template_destroy(template);
    STC_REQUIRE(reads_messages, "%s is no chat template, since it never reads `messages`", path);
    return STC_OK;
}

stc_status stc_tokenizer_read_chat_template(stc_tokenizer *tokenizer, const char *path) {
    stc_buffer source = {0};
    stc_status status = read_source(path, &source);
    if (!status)
        status = check_source(path, (stc_view){source.bytes, source.size});
    const char *name = status ? NULL : stc_heap_string(&tokenizer->heap, path);
    if (!name) {
        stc_buffer_clear(&source);
        return status ? status : stc_out_of_memory();
    }
    stc_buffer_clear(&tokenizer->files[STC_CHAT_TEMPLATE]);
    tokenizer->files[STC_CHAT_TEMPLATE] = source;
    tokenizer->chat_template = source.bytes;
    tokenizer->chat_template_path = name;
    return STC_OK;
}

const char *stc_tokenizer_chat_template(const stc_tokenizer *tokenizer) {
    return tokenizer->chat_template;
}

// ---- Named templates ----

static stc_status add_named(json_t *list, stc_view name, const stc_buffer *source) {
    STC_REQUIRE(stc_utf8_valid_size(name.bytes, name.size) == name.size &&
                    stc_utf8_valid_size(source->bytes, source->size) == source->size,
                "the chat template \"%.*s\" is not UTF-8; save it as that", (int)name.size,
                name.bytes);
    json_t *entry = json_pack("{ss% ss%}", "name", name.bytes, (size_t)name.size, "template",
                              source->bytes, (size_t)source->size);
    return json_array_append_new(list, entry) ? stc_out_of_memory() : STC_OK;
}

static stc_status add_folder(stc_heap *heap, const char *folder, json_t *list) {
    stc_names names = {0};
    STC_TRY(stc_folder_list(folder, heap, &names));
    for (int index = 0; index < names.count; index++) {
        const char *name = names.items[index], *suffix = strrchr(name, '.');
        if (!suffix || *name == '.' || strcmp(suffix, ".jinja") != 0)
            continue;
        STC_REQUIRE(json_array_size(list) < MOST_NAMED_TEMPLATES,
                    "%s has more than %d templates; remove those that are not used", folder,
                    MOST_NAMED_TEMPLATES);
        stc_path path;
        stc_buffer source = {0};
        STC_TRY(stc_path_join(folder, name, &path));
        stc_status status = read_source(path.text, &source);
        if (!status)
            status = add_named(list, (stc_view){name, suffix - name}, &source);
        stc_buffer_clear(&source);
        STC_TRY(status);
    }
    return STC_OK;
}

static stc_status gather(stc_tokenizer *tokenizer, const char *folder, json_t *list,
                         json_t **config) {
    STC_TRY(add_folder(&tokenizer->heap, folder, list));
    if (!json_array_size(list))
        return STC_OK;
    stc_buffer *usual = &tokenizer->files[STC_CHAT_TEMPLATE];
    if (usual->bytes)
        STC_TRY(add_named(list, stc_view_of("default"), usual));
    stc_buffer_clear(usual);
    *config = *config ? *config : json_object();
    STC_TRY(stc_set_member(*config, "chat_template", json_incref(list)));
    return stc_tokenizer_set_file(tokenizer, STC_TOKENIZER_CONFIG, *config);
}

stc_status stc_gather_chat_templates(stc_tokenizer *tokenizer, const char *folder,
                                     json_t **config) {
    stc_path path;
    STC_TRY(stc_path_join(folder, STC_NAMED_TEMPLATES_FOLDER, &path));
    if (stc_path_look(path.text) != STC_PATH_FOLDER)
        return STC_OK;
    json_t *list = json_array();
    stc_status status = list ? gather(tokenizer, path.text, list, config) : stc_out_of_memory();
    json_decref(list);
    return status;
}

// ---- Settings ----

// A token is its text, or an object that has that as its "content".
static stc_status add_tokens(json_t *object, json_t *variables) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at), *suffix = strrchr(key, '_');
        json_t *token = json_object_iter_value(at);
        token = json_is_object(token) ? json_object_get(token, "content") : token;
        if (suffix && strcmp(suffix, "_token") == 0 && json_is_string(token))
            STC_TRY(stc_set_member(variables, key, json_incref(token)));
    }
    return STC_OK;
}

static stc_status add_special_tokens(const stc_tokenizer *tokenizer, json_t *config, json_t *map,
                                     json_t *variables) {
    static const char *const keys[STC_TOKEN_ROLES] = {[STC_TOKEN_END] = "eos_token",
                                                      [STC_TOKEN_BEGIN] = "bos_token",
                                                      [STC_TOKEN_PADDING] = "pad_token",
                                                      [STC_TOKEN_MASK] = "mask_token"};
    STC_TRY(add_tokens(map, variables));
    STC_TRY(add_tokens(config, variables));
    STC_TRY(add_tokens(json_object_get(config, "extra_special_tokens"), variables));
    for (int role = 0; role < STC_TOKEN_ROLES; role++) {
        const char *spelling = stc_tokenizer_spelling(tokenizer, tokenizer->roles[role]);
        json_object_del(variables, keys[role]);
        if (spelling)
            STC_TRY(stc_set_member(variables, keys[role], json_string_nocheck(spelling)));
    }
    return STC_OK;
}

stc_status stc_read_chat_settings(const stc_tokenizer *tokenizer, stc_heap *heap, json_t *variables,
                                  const char **out_for_tools) {
    json_t *config = NULL, *map = NULL;
    stc_status status = stc_tokenizer_parse_file(tokenizer, STC_TOKENIZER_CONFIG, &config);
    if (!status)
        status = stc_tokenizer_parse_file(tokenizer, STC_SPECIAL_TOKENS_MAP, &map);
    if (!status)
        status = add_special_tokens(tokenizer, config, map, variables);
    const char *for_tools =
        stc_named_template(json_object_get(config, "chat_template"), "tool_use");
    bool counts = for_tools && !tokenizer->files[STC_CHAT_TEMPLATE].bytes;
    *out_for_tools = counts ? stc_heap_string(heap, for_tools) : NULL;
    json_decref(config);
    json_decref(map);
    return status ? status : stc_heap_status(heap);
}
