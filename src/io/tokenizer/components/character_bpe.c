// SentencePiece's BPE, whose symbols are characters, or the bytes of one that has no token.
//
// Its pre-tokenizers mostly leave a text whole. But a token can span two neighbouring characters
// only if some merge joins a token that ends in the first to one that starts with the second.
// Everywhere else the text falls into words, which are merged on their own, and only the last of
// which is held back.
#include "io/text/utf8.h"
#include "io/tokenizer/components/byte_fallback.h"
#include "io/tokenizer/components/merges.h"

#include <string.h>

// In place of a character, for a symbol that is a byte's token or the unknown one.
enum { STAND_IN = -1 };

typedef struct character_bpe {
    stc_bpe model;
    int32_t ascii_ids[0x80];
    stc_byte_tokens bytes;
    bool merges_stand_ins;

    // A bit for each pair of characters that a merge joins. One that two pairs share only makes a
    // word longer.
    uint8_t *joined_pairs;
    int pair_bits;
} character_bpe;

static uint64_t pair_bit(const character_bpe *self, int32_t left, int32_t right) {
    return ((uint64_t)left << 32 | (uint32_t)right) * 0x9e3779b97f4a7c15U >> (64 - self->pair_bits);
}

static bool may_join(const character_bpe *self, int32_t left, int32_t right) {
    if (left == STAND_IN || right == STAND_IN)
        return self->merges_stand_ins;
    uint64_t bit = pair_bit(self, left, right);
    return self->joined_pairs[bit / 8] >> bit % 8 & 1;
}

// ---- Encoding ----

// The word that is being read. Its symbols lie at the end of the chain's tokens.
typedef struct word {
    int64_t start;        // in the text
    int64_t first;        // among the tokens
    int32_t last_point;   // of its last symbol
    bool unknown_is_next; // as in the package, that token comes after any bytes that follow it
} word;

static void put_unknown(const character_bpe *self, word *w, stc_tokens *tokens) {
    if (!w->unknown_is_next)
        return;
    tokens->ids[tokens->count++] = self->model.unknown;
    w->unknown_is_next = false;
}

static stc_status merge_word(stc_filter_instance *instance, const word *w) {
    const character_bpe *self = instance->filter.settings;
    if (instance->tokens->count - w->first < 2)
        return STC_OK;
    return stc_merges_apply(&self->model.merges, &instance->scratch, instance->tokens, w->first);
}

// Appends the symbols of the character from `at` to `end`, into capacity that has been reserved.
static stc_status put_character(stc_filter_instance *instance, word *w, const char *text,
                                int64_t at, int64_t end, int32_t point) {
    const character_bpe *self = instance->filter.settings;
    const stc_bpe *model = &self->model;
    stc_tokens *tokens = instance->tokens;
    int32_t id = point < STC_COUNT(self->ascii_ids)
                     ? self->ascii_ids[point]
                     : stc_vocabulary_find(model->vocabulary, text + at, end - at);
    bool as_bytes = id == STC_NO_TOKEN && model->falls_back &&
                    stc_byte_tokens_spell(&self->bytes, text + at, end - at);
    if (id == STC_NO_TOKEN && !as_bytes && model->unknown == STC_NO_TOKEN)
        return STC_OK;
    if (id != STC_NO_TOKEN || (!as_bytes && !model->fuses_unknown))
        put_unknown(self, w, tokens);

    point = id == STC_NO_TOKEN ? STAND_IN : point;
    if (!w->unknown_is_next && !may_join(self, w->last_point, point)) {
        STC_TRY(merge_word(instance, w));
        *w = (word){.start = at, .first = tokens->count};
    }
    w->last_point = point;
    if (id != STC_NO_TOKEN)
        tokens->ids[tokens->count++] = id;
    for (; as_bytes && at < end; at++)
        tokens->ids[tokens->count++] = self->bytes.ids[(uint8_t)text[at]];
    w->unknown_is_next |= id == STC_NO_TOKEN && !as_bytes;
    return STC_OK;
}

static stc_status encode(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const character_bpe *self = instance->filter.settings;
    const stc_vocabulary *vocabulary = self->model.vocabulary;
    stc_tokens *tokens = instance->tokens;
    if (self->model.whole_words_first && !instance->state.begun &&
        part.size <= vocabulary->longest) {
        if (!part.ends) {
            *used = 0;
            return STC_OK;
        }
        int32_t id = stc_vocabulary_find(vocabulary, part.text, part.size);
        if (id != STC_NO_TOKEN)
            return stc_tokens_append(tokens, &id, 1);
    }
    STC_TRY(stc_tokens_reserve(tokens, part.size));
    word w = {.first = tokens->count, .last_point = STAND_IN};
    for (int64_t at = 0, end = 0; at < part.size; at = end) {
        int32_t point = stc_utf8_next(part.text, &end);
        STC_TRY(put_character(instance, &w, part.text, at, end, point));
    }
    if (part.ends) {
        put_unknown(self, &w, tokens);
        return merge_word(instance, &w);
    }
    tokens->count = w.first;
    *used = w.start;
    return STC_OK;
}

// ---- Loading ----

static bool is_stand_in(const character_bpe *self, int32_t id, const char *spelling) {
    return id == self->model.unknown || stc_byte_of_token(spelling, (int64_t)strlen(spelling)) >= 0;
}

static void note_merge(character_bpe *self, const stc_tokenizer *tokenizer, stc_merge merge) {
    const char *left = stc_tokenizer_spelling(tokenizer, merge.left);
    const char *right = stc_tokenizer_spelling(tokenizer, merge.right);
    self->merges_stand_ins |=
        is_stand_in(self, merge.left, left) || is_stand_in(self, merge.right, right);
    int64_t end = (int64_t)strlen(left), start = 0;
    if (!*left || !*right)
        return;
    uint64_t bit = pair_bit(self, stc_utf8_previous(left, &end), stc_utf8_next(right, &start));
    self->joined_pairs[bit / 8] |= (uint8_t)(1U << bit % 8);
}

stc_status stc_character_bpe_add(stc_tokenizer *tokenizer, stc_bpe model) {
    int pair_bits = model.merges.slot_bits + 3;
    character_bpe *self = STC_NEW(&tokenizer->heap, character_bpe, 1);
    uint8_t *joined_pairs = STC_NEW(&tokenizer->heap, uint8_t, ((int64_t)1 << pair_bits) / 8);
    if (!self || !joined_pairs)
        return stc_out_of_memory();
    *self = (character_bpe){.model = model,
                            .bytes = stc_byte_tokens_find(model.vocabulary),
                            .joined_pairs = joined_pairs,
                            .pair_bits = pair_bits};
    for (int point = 0; point < STC_COUNT(self->ascii_ids); point++)
        self->ascii_ids[point] = stc_vocabulary_find(model.vocabulary, &(char){(char)point}, 1);
    for (int64_t at = 0; at < (int64_t)1 << model.merges.slot_bits; at++)
        if (model.merges.slots[at].rank)
            note_merge(self, tokenizer, model.merges.slots[at]);
    tokenizer->is_character_bpe = true;
    return stc_tokenizer_add_filter(tokenizer, encode, self);
}
