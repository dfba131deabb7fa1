// Byte-pair encoding. After ByteLevel a word starts as its bytes, and otherwise as its characters.
#include "io/text/utf8.h"
#include "io/tokenizer/components/byte_fallback.h"
#include "io/tokenizer/components/merges.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>

typedef struct byte_bpe {
    stc_bpe model;
    int32_t byte_ids[256]; // STC_NO_TOKEN for a byte that the vocabulary lacks
    bool bytewise;         // no byte's token depends on its neighbours
} byte_bpe;

// Appends a token for each byte, into capacity that has been reserved.
static void put_bytes(const byte_bpe *self, stc_text_part part, stc_tokens *tokens) {
    bool after_unknown = false;
    for (int64_t at = 0; at < part.size; at++) {
        int32_t id = self->byte_ids[(uint8_t)part.text[at]];
        bool unknown = id == STC_NO_TOKEN;
        if (!unknown ||
            (self->model.unknown != STC_NO_TOKEN && !(after_unknown && self->model.fuses_unknown)))
            tokens->ids[tokens->count++] = unknown ? self->model.unknown : id;
        after_unknown = unknown;
    }
}

// `scratch` has two bytes for each of the word's.
static int32_t find_whole(const byte_bpe *self, const char *bytes, int64_t size, char *scratch) {
    char *end = scratch;
    for (int64_t at = 0; at < size; at++)
        end = stc_utf8_put(end, stc_point_of_byte((uint8_t)bytes[at]));
    return stc_vocabulary_find(self->model.vocabulary, scratch, end - scratch);
}

static stc_status encode_word(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const byte_bpe *self = instance->filter.settings;
    stc_tokens *tokens = instance->tokens;
    if (!part.ends && !self->bytewise) {
        *used = 0;
        return STC_OK;
    }
    if (self->model.whole_words_first && part.size <= self->model.vocabulary->longest) {
        STC_TRY(stc_buffer_reserve(&instance->scratch, 2 * part.size));
        int32_t id = find_whole(self, part.text, part.size, instance->scratch.bytes);
        if (id != STC_NO_TOKEN)
            return stc_tokens_append(tokens, &id, 1);
    }
    int64_t first = tokens->count;
    STC_TRY(stc_tokens_reserve(tokens, part.size));
    put_bytes(self, part, tokens);
    if (self->bytewise || tokens->count - first < 2)
        return STC_OK;
    return stc_merges_apply(&self->model.merges, &instance->scratch, tokens, first);
}

// ---- Loading ----

static stc_status refuse_other_kinds(const json_t *object) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (int index = 0; index < STC_COUNT(affixes); index++) {
        const char *affix = "";
        STC_TRY(stc_field_string(object, affixes[index], &affix));
        STC_REQUIRE(!affix[0], "\"%s\" is \"%.60s\", which is not implemented", affixes[index],
                    affix);
    }
    const json_t *dropout = stc_field(object, "dropout");
    STC_REQUIRE(!dropout || (json_is_number(dropout) && json_number_value(dropout) == 0),
                "\"dropout\" is not implemented; set it to null");
    return STC_OK;
}

// A vocabulary that can spell every text need not have the token that `spelling` names.
static stc_status find_unknown(stc_bpe *model, const char *spelling, bool spells_all) {
    if (!spelling || spells_all)
        return STC_OK;
    return stc_status_wrap(stc_vocabulary_require(model->vocabulary, spelling,
                                                  (int64_t)strlen(spelling), &model->unknown),
                           "unk_token");
}

static stc_status add_over_bytes(stc_tokenizer *tokenizer, stc_bpe model, const char *unknown,
                                 bool has_merges) {
    byte_bpe *self = STC_NEW(&tokenizer->heap, byte_bpe, 1);
    if (!self)
        return stc_out_of_memory();
    self->model = model;
    self->bytewise = !has_merges && !model.whole_words_first && !model.fuses_unknown;
    bool complete = true, identity = true;
    for (int byte = 0; byte < 256; byte++) {
        char alone = (char)byte, scratch[2];
        self->byte_ids[byte] = find_whole(self, &alone, 1, scratch);
        complete = complete && self->byte_ids[byte] != STC_NO_TOKEN;
        identity = identity && self->byte_ids[byte] == byte;
    }
    STC_REQUIRE(complete || !model.falls_back,
                "\"byte_fallback\" for the bytes that ByteLevel has no token for is not "
                "implemented");
    STC_TRY(find_unknown(&self->model, unknown, complete));
    tokenizer->ids_are_bytes = identity && self->bytewise && !tokenizer->filters.count &&
                               tokenizer->vocabulary.count == STC_BYTE_TOKENS;
    return stc_tokenizer_add_filter(tokenizer, encode_word, self);
}

stc_status stc_bpe_load(stc_tokenizer *tokenizer, const json_t *object) {
    stc_bpe model = {.vocabulary = &tokenizer->vocabulary, .unknown = STC_NO_TOKEN};
    const char *unknown = NULL;
    const json_t *merges = stc_field(object, "merges");
    STC_TRY(refuse_other_kinds(object));
    STC_TRY(stc_field_string(object, "unk_token", &unknown));
    STC_TRY(stc_field_flag(object, "fuse_unk", &model.fuses_unknown));
    STC_TRY(stc_field_flag(object, "ignore_merges", &model.whole_words_first));
    STC_TRY(stc_field_flag(object, "byte_fallback", &model.falls_back));
    STC_TRY(stc_merges_load(tokenizer, merges, &model.merges));
    tokenizer->cleans_up_spaces = false; // transformers 5 passes over that key for BPE
    if (tokenizer->byte_level)
        return add_over_bytes(tokenizer, model, unknown, json_array_size(merges) > 0);
    bool spells_all = model.falls_back && stc_byte_tokens_find(model.vocabulary).complete;
    STC_TRY(find_unknown(&model, unknown, spells_all));
    return stc_character_bpe_add(tokenizer, model);
}
