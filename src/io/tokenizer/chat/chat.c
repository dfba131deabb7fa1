#include "base/file.h"
#include "base/memory.h"
#include "io/tokenizer/chat/format.h"
#include "io/tokenizer/chat/render.h"
#include "io/tokenizer/tokenizer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

struct stc_chat {
    const stc_tokenizer *tokenizer;
    const stc_chat_format *format;
    char date[64];
};

// ---- Choosing the format ----

// As strftime's "%d %b %Y" in the C locale, whichever the program has set.
static void write_today(char *out, size_t size) {
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    time_t now = time(NULL);
    struct tm today = {0};
    localtime_r(&now, &today);
    snprintf(out, size, "%02d %.3s %d", today.tm_mday, &months[3L * today.tm_mon],
             1900 + today.tm_year);
}

stc_status stc_chat_create_as(const stc_tokenizer *tokenizer, const stc_chat_format *format,
                              const char *date, stc_chat **out_chat) {
    stc_chat *chat = NULL;
    STC_REQUIRE(!date || strlen(date) < sizeof chat->date,
                "the date \"%.40s...\" is too long; write it as \"26 Jul 2024\"", date);
    *out_chat = chat = stc_allocate(1, sizeof *chat);
    if (!chat)
        return stc_out_of_memory();
    *chat = (stc_chat){.tokenizer = tokenizer, .format = format};
    if (format->date)
        snprintf(chat->date, sizeof chat->date, "%s", date ? date : format->date);
    if (format->date && !chat->date[0])
        write_today(chat->date, sizeof chat->date);
    return STC_OK;
}

stc_status stc_chat_create(const stc_tokenizer *tokenizer, const stc_chat_options *options,
                           stc_chat **out_chat) {
    static const char way_out[] = "choose one with --chat-template chatml or llama3";
    *out_chat = NULL;
    const char *text = tokenizer->chat_template, *name = options ? options->template_name : NULL;
    const stc_chat_format *format = text ? stc_chat_format_of(text) : NULL;
    if (name && !(format && strcmp(format->family->name, name) == 0)) {
        format = stc_chat_format_named(name);
        STC_REQUIRE(format && strcmp(format->family->name, name) == 0,
                    "there is no chat template \"%s\"; %s", name, way_out);
    }
    STC_REQUIRE(format || text, "the tokenizer %s has no chat template; %s", tokenizer->source,
                way_out);
    STC_REQUIRE(format,
                "the chat template of %s (fingerprint %016" PRIx64 ") is not one that we know, "
                "which are those of SmolLM2, Qwen2, Qwen2.5, Qwen3 and Llama 3 to 3.2; %s",
                tokenizer->source, stc_template_fingerprint(text), way_out);
    return stc_chat_create_as(tokenizer, format, options ? options->date : NULL, out_chat);
}

void stc_chat_destroy(stc_chat *chat) {
    stc_free(chat);
}

const char *stc_chat_name(const stc_chat *chat) {
    return chat->format->family->name;
}

const char *stc_chat_date(const stc_chat *chat) {
    return chat->format->date ? chat->date : NULL;
}

int32_t stc_chat_end_of_turn(const stc_chat *chat) {
    const stc_added_token *token =
        stc_added_token_find(chat->tokenizer, chat->format->family->end_of_turn);
    return token ? token->id : STC_NO_TOKEN;
}

const char *stc_chat_end_of_turn_text(const stc_chat *chat) {
    return chat->format->family->end_of_turn;
}

const char *const *stc_chat_markers(const stc_chat *chat) {
    return chat->format->family->markers;
}

stc_status stc_chat_save(const stc_chat *chat, const char *folder) {
    const char *own = chat->tokenizer->chat_template, *jinja = chat->format->family->jinja;
    if (own && stc_chat_format_of(own) == chat->format)
        return STC_OK;
    stc_path path;
    STC_TRY(stc_path_join(folder, stc_tokenizer_files()[STC_CHAT_TEMPLATE], &path));
    return stc_file_write(path.text, jinja, strlen(jinja));
}

uint64_t stc_chat_digest(const stc_chat *chat) {
    const char *name = chat->format->name;
    uint64_t digest = stc_digest_bytes(chat->tokenizer->digest, name, (int64_t)strlen(name));
    return stc_digest_bytes(digest, chat->date, (int64_t)strlen(chat->date));
}

// ---- Encoding ----
//
// A rendered chat is encoded as one text, for a token may span the end of a header and the start of
// a content. A place in it is measured as the length of the spellings of the tokens that the text
// up to there would have alone. That does not depend on how the text is cut into tokens.

static int64_t spelled_size(const stc_tokenizer *tokenizer, const stc_tokens *tokens,
                            int64_t first) {
    int64_t size = 0;
    for (int64_t index = first; index < tokens->count; index++)
        size += (int64_t)strlen(tokenizer->entries[tokens->ids[index]].spelling);
    return size;
}

// Turns the rendered chat's marks from offsets into places, on the way.
static stc_status encode_and_measure(const stc_tokenizer *tokenizer, stc_rendered_chat *rendered,
                                     stc_encoder *encoder, stc_encoder *scratch,
                                     stc_tokens *tokens) {
    const char *text = rendered->text.bytes;
    int64_t fed = 0, place = 0;
    for (int index = 0; index < rendered->marks.count; index++) {
        int64_t *mark = &rendered->marks.items[index], first = tokens->count;
        STC_TRY(stc_encoder_feed(encoder, text + fed, *mark - fed, false, tokens));
        fed = *mark;
        place += spelled_size(tokenizer, tokens, first);
        int64_t certain = tokens->count;
        STC_TRY(stc_encoder_peek(encoder, scratch, tokens));
        *mark = place + spelled_size(tokenizer, tokens, certain);
        tokens->count = certain;
    }
    return stc_encoder_feed(encoder, text + fed, rendered->text.size - fed, true, tokens);
}

// A token is scored if any of it lies between a pair of marks.
static stc_status put_labels(const stc_tokenizer *tokenizer, const stc_rendered_chat *rendered,
                             const stc_tokens *tokens, int64_t first, stc_tokens *labels) {
    STC_TRY(stc_tokens_reserve(labels, tokens->count - first));
    const int64_t *marks = rendered->marks.items;
    int64_t place = 0;
    int pair = 0;
    for (int64_t index = first; index < tokens->count; index++) {
        while (pair < rendered->marks.count && marks[pair + 1] <= place)
            pair += 2;
        int32_t id = tokens->ids[index];
        place += (int64_t)strlen(tokenizer->entries[id].spelling);
        bool scored = pair < rendered->marks.count && marks[pair] < place;
        labels->ids[labels->count++] = scored ? id : STC_NOT_SCORED;
    }
    return STC_OK;
}

stc_status stc_chat_encode(const stc_chat *chat, const stc_message *messages, int64_t count,
                           bool generation_prompt, stc_tokens *tokens, stc_tokens *labels) {
    const stc_tokenizer *tokenizer = chat->tokenizer;
    stc_rendered_chat rendered = {
        .format = chat->format,
        .begin_token = stc_tokenizer_spelling(tokenizer, tokenizer->roles[STC_TOKEN_BEGIN]),
        .date = chat->date,
    };
    stc_encoder *encoder = NULL, *scratch = NULL;
    int64_t first = tokens->count;
    stc_status status = stc_render_chat(&rendered, messages, count, generation_prompt);
    if (!status)
        status = stc_encoder_create(tokenizer, STC_BARE, &encoder);
    if (!status)
        status = stc_encoder_create(tokenizer, STC_BARE, &scratch);
    if (!status)
        status = encode_and_measure(tokenizer, &rendered, encoder, scratch, tokens);
    if (!status && labels)
        status = put_labels(tokenizer, &rendered, tokens, first, labels);
    if (status)
        tokens->count = first;
    stc_encoder_destroy(scratch);
    stc_encoder_destroy(encoder);
    stc_rendered_chat_clear(&rendered);
    return status;
}
