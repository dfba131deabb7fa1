#include "models/special_ids.h"

#include "models/families/settings.h"
#include "models/origin.h"

#include <stagecoach/chat.h>
#include <stagecoach/ext/architecture.h>

#include <stdio.h>
#include <stdlib.h>

static const char stops_key[] = "eos_token_id";

static void write_id(stc_config *config, const char *key, int32_t id) {
    if (id == STC_NO_TOKEN)
        stc_config_set(config, key, "null");
    else
        stc_write_size(config, key, id);
}

static int32_t known_id(const stc_language_model *source, int32_t id) {
    return id < source->vocabulary ? id : STC_NO_TOKEN;
}

// ---- Stops ----

static stc_status add_stop(stc_tokens *stops, int32_t id) {
    for (int64_t at = 0; at < stops->count; at++)
        if (stops->ids[at] == id)
            return STC_OK;
    return id == STC_NO_TOKEN ? STC_OK : stc_tokens_append(stops, &id, 1);
}

static stc_status read_stops(const stc_config *config, stc_tokens *stops) {
    for (int index = 0; stc_config_token(config, stops_key, index) >= 0; index++)
        STC_TRY(add_stop(stops, stc_config_token(config, stops_key, index)));
    return STC_OK;
}

static stc_status write_stops(stc_config *config, const stc_tokens *stops) {
    if (stops->count == 1) {
        write_id(config, stops_key, stops->ids[0]);
        return STC_OK;
    }
    size_t size = (size_t)stops->count * sizeof "[2147483647]", length = 0;
    char *list = malloc(size);
    if (!list)
        return stc_out_of_memory();
    for (int64_t at = 0; at < stops->count; at++)
        length += (size_t)snprintf(list + length, size - length, "%c%d%s", at ? ',' : '[',
                                   stops->ids[at], at == stops->count - 1 ? "]" : "");
    stc_config_set(config, stops_key, list);
    free(list);
    return STC_OK;
}

// A config that has them all stays as it is.
static stc_status add_stops(stc_config *config, const stc_tokens *more, bool *out_changed) {
    stc_tokens stops = {0};
    stc_status status = read_stops(config, &stops);
    int64_t before = stops.count;
    for (int64_t at = 0; at < more->count && !status; at++)
        status = add_stop(&stops, more->ids[at]);
    *out_changed = stops.count > before;
    if (!status && *out_changed)
        status = write_stops(config, &stops);
    stc_tokens_clear(&stops);
    return status;
}

// Texts and completions are taught to end with the first, and chats with the others.
static stc_status find_taught_stops(const stc_language_model *source,
                                    const stc_tokenizer *tokenizer, stc_tokens *stops) {
    STC_TRY(add_stop(stops, known_id(source, stc_tokenizer_role(tokenizer, STC_TOKEN_END))));
    stc_chat *chat = NULL;
    stc_status status = stc_chat_create(tokenizer, NULL, &chat);
    if (status) // with no template that we can run, it had no chats
        return stc_status_ignore(status, STC_INVALID);
    status = add_stop(stops, known_id(source, stc_chat_end_of_turn(chat)));
    if (!status)
        status = add_stop(stops, known_id(source, stc_chat_end_of_calls(chat)));
    stc_chat_destroy(chat);
    return status;
}

// ---- The files ----

static stc_status derive_settings(const stc_config *config, stc_config **out_settings) {
    static const char *const keys[] = {"bos_token_id", "pad_token_id", "decoder_start_token_id"};
    STC_TRY(stc_config_parse(STC_GENERATION_SETTINGS, "{}", out_settings));
    for (int index = 0; index < STC_COUNT(keys); index++)
        if (stc_config_token(config, keys[index], 0) >= 0)
            write_id(*out_settings, keys[index], stc_config_token(config, keys[index], 0));
    return STC_OK;
}

// Settings that name no stops take the config's too.
static stc_status amend_settings(stc_config *settings, const stc_config *config, stc_tokens *stops,
                                 const char *path) {
    bool changed = false;
    if (!stc_config_has(settings, stops_key))
        STC_TRY(read_stops(config, stops));
    STC_TRY(add_stops(settings, stops, &changed));
    return changed ? stc_config_write(settings, path) : STC_OK;
}

// transformers reads the config's only where there are no settings.
static stc_status export_stops(stc_config *config, stc_tokens *stops, const char *folder) {
    stc_path path;
    bool changed = false;
    STC_TRY(stc_path_join(folder, STC_GENERATION_SETTINGS, &path));
    STC_TRY(add_stops(config, stops, &changed));
    bool has_settings = stc_path_look(path.text) != STC_PATH_MISSING;
    if (!has_settings && !changed)
        return STC_OK;
    stc_config *settings = NULL;
    stc_status status =
        has_settings ? stc_config_read(path.text, &settings) : derive_settings(config, &settings);
    if (!status)
        status = amend_settings(settings, config, stops, path.text);
    stc_config_destroy(settings);
    return status;
}

static void write_role(const stc_language_model *source, const stc_tokenizer *tokenizer,
                       stc_token_role role, stc_config *config, const char *key) {
    write_id(config, key, known_id(source, stc_tokenizer_role(tokenizer, role)));
}

// transformers finds a row's last token by the config's padding, so the tokenizer must pad with it.
static stc_status export_padding(const stc_language_model *source, const stc_tokenizer *tokenizer,
                                 stc_config *config, const char *folder) {
    int32_t padding = stc_padding_token(source, tokenizer);
    const char *spelling = stc_tokenizer_spelling(tokenizer, padding);
    write_id(config, "pad_token_id", padding);
    if (!spelling || padding == stc_tokenizer_role(tokenizer, STC_TOKEN_PADDING) ||
        !stc_tokenizer_is_special(tokenizer, padding))
        return STC_OK;
    stc_path path;
    stc_config *settings = NULL;
    STC_TRY(stc_path_join(folder, "tokenizer_config.json", &path));
    STC_TRY(stc_config_read(path.text, &settings));
    stc_config_set_string(settings, "pad_token", spelling);
    stc_status status = stc_config_write(settings, path.text);
    stc_config_destroy(settings);
    return status;
}

stc_status stc_export_special_ids(const stc_language_model *source, const stc_tokenizer *tokenizer,
                                  stc_config *config, const char *folder) {
    if (stc_origin_is_fresh(source)) {
        write_role(source, tokenizer, STC_TOKEN_BEGIN, config, "bos_token_id");
        if (source->architecture->kind != STC_ENCODER_DECODER) // whose decoder has read its own
            write_role(source, tokenizer, STC_TOKEN_PADDING, config, "pad_token_id");
        write_id(config, stops_key, STC_NO_TOKEN);
        if (source->masked)
            write_role(source, tokenizer, STC_TOKEN_END, config, stops_key);
    }
    if (source->masked)
        return STC_OK;
    if (!source->has_language_head)
        return export_padding(source, tokenizer, config, folder);
    stc_tokens stops = {0};
    stc_status status = find_taught_stops(source, tokenizer, &stops);
    if (!status)
        status = export_stops(config, &stops, folder);
    stc_tokens_clear(&stops);
    return status;
}
