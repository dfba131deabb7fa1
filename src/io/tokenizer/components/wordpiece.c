// WordPiece: a word is covered from the left, each time by the longest token that fits. One that
// cannot be covered, or is too long, is the unknown token.
#include "base/integer.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

typedef struct wordpiece {
    const stc_vocabulary *vocabulary;
    const char *prefix; // of every token but a word's first
    int64_t prefix_size;
    int64_t most_characters;
    int32_t unknown;
} wordpiece;

static bool is_too_long(const wordpiece *self, stc_text_part word) {
    int64_t count = 0;
    for (int64_t at = 0; word.size > self->most_characters && at < word.size; count++)
        stc_utf8_next(word.text, &at);
    return count > self->most_characters;
}

// The longest token at `*at`, which moves past it. `scratch` fits the longest spelling and the
// prefix.
static int32_t take_longest(const wordpiece *self, stc_text_part word, int64_t *at, char *scratch) {
    int64_t skipped = *at ? self->prefix_size : 0;
    int64_t size = stc_min(word.size - *at, self->vocabulary->longest);
    memcpy(scratch, self->prefix, (size_t)skipped);
    memcpy(scratch + skipped, word.text + *at, (size_t)size);
    int32_t id =
        stc_vocabulary_find_start(self->vocabulary, scratch, skipped + size, skipped, &size);
    *at += size - skipped;
    return id;
}

static stc_status encode_word(stc_filter_instance *instance, stc_text_part word, int64_t *used) {
    const wordpiece *self = instance->filter.settings;
    if (!word.ends) {
        *used = 0;
        return STC_OK;
    }
    if (is_too_long(self, word))
        return stc_tokens_append(instance->tokens, &self->unknown, 1);
    STC_TRY(stc_buffer_reserve(&instance->scratch, self->prefix_size + self->vocabulary->longest));
    int64_t first = instance->tokens->count;
    for (int64_t at = 0; at < word.size;) {
        int32_t id = take_longest(self, word, &at, instance->scratch.bytes);
        if (id == STC_NO_TOKEN) {
            instance->tokens->count = first;
            return stc_tokens_append(instance->tokens, &self->unknown, 1);
        }
        STC_TRY(stc_tokens_append(instance->tokens, &id, 1));
    }
    return STC_OK;
}

stc_status stc_wordpiece_load(stc_tokenizer *tokenizer, const json_t *model) {
    const char *unknown = "[UNK]", *prefix = "##";
    const json_t *most = stc_field(model, "max_input_chars_per_word");
    STC_REQUIRE(!tokenizer->byte_level,
                "WordPiece after a ByteLevel pre-tokenizer is not implemented");
    STC_REQUIRE(!most || (json_is_integer(most) && json_integer_value(most) >= 0),
                "\"max_input_chars_per_word\" must be a whole number");
    STC_TRY(stc_field_string(model, "unk_token", &unknown));
    STC_TRY(stc_field_string(model, "continuing_subword_prefix", &prefix));
    STC_TRY(stc_status_wrap(stc_check_token_size(prefix), "continuing_subword_prefix"));
    wordpiece settings = {
        .vocabulary = &tokenizer->vocabulary,
        .prefix = stc_heap_string(&tokenizer->heap, prefix),
        .prefix_size = (int64_t)strlen(prefix),
        .most_characters = most ? json_integer_value(most) : 100,
        .unknown = stc_vocabulary_find(&tokenizer->vocabulary, unknown, (int64_t)strlen(unknown)),
    };
    STC_REQUIRE(settings.unknown != STC_NO_TOKEN, "unk_token: \"%.60s\" is not in the vocabulary",
                unknown);
    const wordpiece *copy = stc_heap_copy(&tokenizer->heap, &settings, sizeof settings);
    STC_TRY(stc_heap_status(&tokenizer->heap));
    return stc_tokenizer_add_filter(tokenizer, encode_word, copy);
}
