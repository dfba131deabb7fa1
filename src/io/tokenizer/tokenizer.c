// A tokenizer's files, and questions about its tokens.
#include "io/tokenizer/tokenizer.h"

#include <stagecoach/path.h>

#include "base/folder.h"
#include "base/memory.h"
#include "io/json/json.h"
#include "io/tokenizer/chat/files.h"

#include <string.h>

static const char *const file_names[STC_TOKENIZER_FILES + 1] = {
    [STC_TOKENIZER_JSON] = "tokenizer.json",
    [STC_TOKENIZER_CONFIG] = "tokenizer_config.json",
    [STC_SPECIAL_TOKENS_MAP] = "special_tokens_map.json",
    [STC_CHAT_TEMPLATE] = "chat_template.jinja",
    [STC_ADDED_TOKENS_JSON] = "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
};

const char *const *stc_tokenizer_files(void) {
    return file_names;
}

// ---- Opening ----

static stc_status read_clean_text(const char *path, bool is_json, stc_buffer *contents) {
    stc_text text;
    stc_status status = is_json ? stc_json_read_text(path, &text) : stc_text_begin(path, &text);
    if (!status)
        status = stc_text_read_rest(&text);
    if (!status)
        status = stc_buffer_append(contents, (const char *)text.bytes, text.size);
    stc_text_close(&text);
    return status;
}

// The files that we read are kept as clean text. So their spelling changes no digest, and what we
// save has no byte-order mark, at which transformers would fail.
static stc_status read_whole(const stc_reader *reader, int file, stc_buffer *contents) {
    STC_REQUIRE(reader->size <= STC_MOST_JSON_BYTES,
                "%s is larger than %d MiB, which no tokenizer's file is", reader->path,
                STC_MOST_JSON_BYTES >> 20);
    if (file < STC_JSON_FILES || (file == STC_CHAT_TEMPLATE && reader->size > 0))
        return read_clean_text(reader->path, file < STC_JSON_FILES, contents);
    STC_TRY(stc_buffer_reserve(contents, reader->size));
    contents->size = reader->size;
    return stc_reader_read(reader, 0, reader->size, contents->bytes);
}

static stc_status read_file(stc_tokenizer *tokenizer, int file, const char *path, json_t *objects[],
                            const char *names[]) {
    stc_buffer *contents = &tokenizer->files[file];
    stc_reader reader;
    STC_TRY(stc_reader_open(path, &reader));
    stc_status status = read_whole(&reader, file, contents);
    stc_reader_close(&reader);
    if (status || file >= STC_JSON_FILES)
        return status;
    names[file] = stc_heap_string(&tokenizer->heap, path);
    STC_TRY(stc_heap_status(&tokenizer->heap));
    return stc_json_parse(path, contents->bytes, (size_t)contents->size, &objects[file]);
}

static stc_status read_folder(stc_tokenizer *tokenizer, const char *folder, json_t *objects[],
                              const char *names[]) {
    for (int file = 0; file < STC_TOKENIZER_FILES; file++) {
        stc_path path;
        STC_TRY(stc_path_join(folder, file_names[file], &path));
        if (stc_path_look(path.text) != STC_PATH_MISSING)
            STC_TRY(read_file(tokenizer, file, path.text, objects, names));
        STC_REQUIRE(objects[STC_TOKENIZER_JSON] || !stc_path_holds(folder, "spiece.model"),
                    "%s has spiece.model but no tokenizer.json; with transformers, sentencepiece "
                    "and protobuf installed, write one by "
                    "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
                    folder);
        STC_REQUIRE(objects[STC_TOKENIZER_JSON],
                    "%s has no tokenizer.json; transformers writes one from the older vocab.json, "
                    "vocab.txt or tokenizer.model with save_pretrained",
                    folder);
    }
    return stc_gather_chat_templates(tokenizer, folder, &objects[STC_TOKENIZER_CONFIG]);
}

static stc_status read_source(stc_tokenizer *tokenizer, const char *source, json_t *objects[],
                              const char *names[]) {
    stc_path_kind kind = stc_path_look(source);
    if (kind == STC_PATH_FOLDER)
        return read_folder(tokenizer, source, objects, names);
    const char *name = stc_path_name(source);
    if (kind != STC_PATH_FILE || strcmp(name, file_names[STC_TOKENIZER_JSON]) != 0)
        return read_file(tokenizer, STC_TOKENIZER_JSON, source, objects, names);
    stc_path folder;
    STC_TRY(stc_path_join("", source, &folder));
    folder.text[name - source] = '\0';
    return read_folder(tokenizer, folder.text, objects, names);
}

stc_status stc_tokenizer_parse_file(const stc_tokenizer *tokenizer, int file, json_t **out_object) {
    const stc_buffer *contents = &tokenizer->files[file];
    *out_object = NULL;
    return contents->bytes ? stc_json_parse(file_names[file], contents->bytes,
                                            (size_t)contents->size, out_object)
                           : STC_OK;
}

stc_status stc_tokenizer_set_file(stc_tokenizer *tokenizer, int file, const json_t *object) {
    const size_t style = JSON_INDENT(2) | JSON_SORT_KEYS;
    stc_buffer *contents = &tokenizer->files[file];
    size_t size = object ? json_dumpb(object, NULL, 0, style) : 0;
    stc_buffer_clear(contents);
    STC_TRY(stc_buffer_reserve(contents, (int64_t)size));
    if (!size || json_dumpb(object, contents->bytes, size, style) != size)
        return stc_out_of_memory();
    contents->size = (int64_t)size;
    return stc_buffer_append(contents, "\n", 1);
}

static stc_status make_byte_files(stc_tokenizer *tokenizer, json_t *objects[]) {
    objects[STC_TOKENIZER_JSON] = stc_byte_tokenizer_json();
    objects[STC_TOKENIZER_CONFIG] = stc_byte_tokenizer_config();
    for (int file = 0; file <= STC_TOKENIZER_CONFIG; file++)
        STC_TRY(stc_tokenizer_set_file(tokenizer, file, objects[file]));
    return STC_OK;
}

// Of the other files only what we take from them counts, so an export's config changes nothing.
static uint64_t digest_of(const stc_tokenizer *tokenizer) {
    const stc_buffer *file = &tokenizer->files[STC_TOKENIZER_JSON];
    uint64_t digest = stc_digest_bytes(0, file->bytes, file->size);
    for (int index = 0; index < tokenizer->added.count; index++) {
        const stc_added_token *token = &tokenizer->added.items[index];
        const bool flags[] = {token->special, token->normalized, token->single_word,
                              token->takes_space_before, token->takes_space_after};
        digest = stc_digest_bytes(digest, token->content, (int64_t)strlen(token->content));
        digest = stc_digest_bytes(digest, (const char *)flags, sizeof flags);
    }
    if (tokenizer->truncates_left)
        digest = stc_digest_bytes(digest, "left", 4);
    return stc_digest_bytes(digest, (const char *)tokenizer->roles, sizeof tokenizer->roles);
}

stc_status stc_tokenizer_finish(stc_tokenizer *tokenizer, const char *source,
                                json_t *const objects[], const char *const names[]) {
    STC_TRY(stc_tokenizer_build(tokenizer, objects, names));
    tokenizer->digest = digest_of(tokenizer);
    if (tokenizer->files[STC_CHAT_TEMPLATE].bytes) // it ends in a zero, as all new memory does
        tokenizer->chat_template = tokenizer->files[STC_CHAT_TEMPLATE].bytes;
    tokenizer->source = stc_heap_string(&tokenizer->heap, source);
    return stc_heap_status(&tokenizer->heap);
}

static stc_status load(stc_tokenizer *tokenizer, const char *source, json_t *objects[]) {
    const char *names[STC_JSON_FILES] = {source, source, source};
    STC_TRY(strcmp(source, "bytes") == 0 ? make_byte_files(tokenizer, objects)
                                         : read_source(tokenizer, source, objects, names));
    return stc_tokenizer_finish(tokenizer, source, objects, names);
}

stc_status stc_tokenizer_open(const char *source, stc_tokenizer **out_tokenizer) {
    *out_tokenizer = NULL;
    stc_tokenizer *tokenizer = stc_allocate(1, sizeof *tokenizer);
    if (!tokenizer)
        return stc_out_of_memory();
    json_t *objects[STC_JSON_FILES] = {0};
    stc_status status = load(tokenizer, source, objects);
    for (int file = 0; file < STC_JSON_FILES; file++)
        json_decref(objects[file]);
    if (status)
        stc_tokenizer_destroy(tokenizer);
    else
        *out_tokenizer = tokenizer;
    return status;
}

void stc_tokenizer_destroy(stc_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    for (int file = 0; file < STC_TOKENIZER_FILES; file++)
        stc_buffer_clear(&tokenizer->files[file]);
    for (int index = 0; index < tokenizer->patterns.count; index++)
        stc_pattern_destroy(tokenizer->patterns.items[index]);
    stc_vocabulary_clear(&tokenizer->vocabulary);
    json_decref(tokenizer->added_places);
    stc_heap_clear(&tokenizer->heap);
    stc_free(tokenizer);
}

stc_status stc_tokenizer_save(const stc_tokenizer *tokenizer, const char *folder) {
    for (int file = 0; file < STC_TOKENIZER_FILES; file++) {
        const stc_buffer *contents = &tokenizer->files[file];
        stc_path path;
        STC_TRY(stc_path_join(folder, file_names[file], &path));
        if (contents->bytes)
            STC_TRY(stc_file_write(path.text, contents->bytes, (size_t)contents->size));
        else
            STC_TRY(stc_file_remove(path.text));
    }
    return STC_OK;
}

// ---- Questions ----

int64_t stc_tokenizer_size(const stc_tokenizer *tokenizer) {
    return tokenizer->size;
}

bool stc_tokenizer_is_bytes(const stc_tokenizer *tokenizer) {
    return tokenizer->ids_are_bytes;
}

uint64_t stc_tokenizer_digest(const stc_tokenizer *tokenizer) {
    return tokenizer->digest;
}

int32_t stc_tokenizer_role(const stc_tokenizer *tokenizer, stc_token_role role) {
    return (unsigned)role < STC_TOKEN_ROLES ? tokenizer->roles[role] : STC_NO_TOKEN;
}

int32_t stc_tokenizer_find(const stc_tokenizer *tokenizer, const char *spelling) {
    const stc_added_token *added = stc_added_token_find(tokenizer, spelling);
    return added ? added->id
                 : stc_vocabulary_find(&tokenizer->vocabulary, spelling, (int64_t)strlen(spelling));
}

const char *stc_tokenizer_spelling(const stc_tokenizer *tokenizer, int32_t id) {
    return id >= 0 && id < tokenizer->size ? tokenizer->entries[id].content : NULL;
}

bool stc_tokenizer_is_special(const stc_tokenizer *tokenizer, int32_t id) {
    return id >= 0 && id < tokenizer->size && tokenizer->entries[id].special;
}

stc_token_frame stc_tokenizer_frame(const stc_tokenizer *tokenizer) {
    return (stc_token_frame){tokenizer->before.items, tokenizer->after.items,
                             tokenizer->before.count, tokenizer->after.count};
}
