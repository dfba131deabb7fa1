// Unigram: each token has a log probability, and a word is covered by the tokens whose sum is the
// greatest, which Viterbi's algorithm finds. Unknown characters in a row are one unknown token,
// or under byte fallback their bytes.
#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/components/byte_fallback.h"
#include "io/tokenizer/tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An unknown character scores this much less than the rarest token.
#define UNKNOWN_PENALTY 10.0

// Of a trie of the tokens' bytes. A node's children lie together, and the root is the first node.
typedef struct node {
    int32_t first_child, child_count;
    int32_t id;
} node;

typedef struct unigram {
    const stc_vocabulary *vocabulary;
    node *nodes;
    uint8_t *bytes; // by which each node is reached
    double *scores;
    int32_t unknown; // or STC_NO_TOKEN
    bool falls_back;
    double unknown_score;
    stc_byte_tokens byte_tokens;
} unigram;

// ---- Encoding ----

// The best way to cover a word up to some byte.
typedef struct path {
    double score;
    int32_t id, size; // of its last token; the size is 0 while there is no way
} path;

// Of equal ways the first stays, which has the longest last token.
static bool offer(path *best, double score, int32_t id, int64_t size) {
    if (best->size && !(score > best->score))
        return false;
    *best = (path){score, id, (int32_t)size};
    return true;
}

static stc_status extend_paths(const unigram *self, stc_text_part word, int64_t start,
                               int64_t character_end, path *paths) {
    bool is_known = false;
    const node *at = self->nodes;
    for (int64_t end = start + 1; end <= word.size; end++) {
        const uint8_t *child =
            memchr(self->bytes + at->first_child, word.text[end - 1], (size_t)at->child_count);
        if (!child)
            break;
        at = &self->nodes[child - self->bytes];
        if (at->id == STC_NO_TOKEN)
            continue;
        offer(&paths[end], self->scores[at->id] + paths[start].score, at->id, end - start);
        is_known |= end == character_end;
    }
    bool taken = !is_known && offer(&paths[character_end], self->unknown_score + paths[start].score,
                                    self->unknown, character_end - start);
    STC_REQUIRE(!taken || self->unknown != STC_NO_TOKEN,
                "the tokenizer has no token for U+%04X, and no \"unk_id\" to stand for it",
                (unsigned)stc_utf8_next(word.text, &start));
    return STC_OK;
}

// Last first, as all that is traced back.
static stc_status put_unknown(const unigram *self, const char *text, int64_t size,
                              stc_tokens *tokens) {
    if (!self->falls_back || !stc_byte_tokens_spell(&self->byte_tokens, text, size))
        return stc_tokens_append(tokens, &self->unknown, 1);
    while (size > 0)
        STC_TRY(stc_tokens_append(tokens, &self->byte_tokens.ids[(uint8_t)text[--size]], 1));
    return STC_OK;
}

// Appends the best path's tokens, last first.
static stc_status trace_back(const unigram *self, stc_text_part word, const path *paths,
                             stc_tokens *tokens) {
    for (int64_t end = word.size, start = 0; end > 0; end = start) {
        int32_t id = paths[end].id;
        start = end - paths[end].size;
        if (id == self->unknown) {
            while (start > 0 && paths[start].id == id)
                start -= paths[start].size;
            // As in the package, a fused run that spells a token is that token.
            id = stc_vocabulary_find(self->vocabulary, word.text + start, end - start);
        }
        STC_TRY(id == STC_NO_TOKEN ? put_unknown(self, word.text + start, end - start, tokens)
                                   : stc_tokens_append(tokens, &id, 1));
    }
    return STC_OK;
}

static stc_status encode_word(stc_filter_instance *instance, stc_text_part word, int64_t *used) {
    const unigram *self = instance->filter.settings;
    if (!word.ends) {
        *used = 0;
        return STC_OK;
    }
    STC_TRY(stc_buffer_reserve(&instance->scratch, (word.size + 1) * (int64_t)sizeof(path)));
    path *paths = memset(instance->scratch.bytes, 0, (size_t)(word.size + 1) * sizeof(path));
    for (int64_t start = 0, end = 0; start < word.size; start = end) {
        stc_utf8_next(word.text, &end);
        STC_TRY(extend_paths(self, word, start, end, paths));
    }
    stc_tokens *tokens = instance->tokens;
    int64_t first = tokens->count;
    STC_TRY(trace_back(self, word, paths, tokens));
    for (int64_t last = tokens->count - 1; first < last; first++, last--) {
        int32_t id = tokens->ids[first];
        tokens->ids[first] = tokens->ids[last];
        tokens->ids[last] = id;
    }
    return STC_OK;
}

// ---- The trie ----

typedef struct descent {
    const char *rest; // of a token's spelling, below its node
    int32_t id, node;
} descent;

static int compare_descents(const void *left, const void *right) {
    return strcmp(((const descent *)left)->rest, ((const descent *)right)->rest);
}

// The sorted tokens go down a level at a time, so the children of each node are made in a row.
static void grow_trie(unigram *self, descent *tokens, int64_t count) {
    int32_t made = 1;
    while (count > 0) {
        int64_t kept = 0;
        for (int64_t index = 0; index < count; index++) {
            descent token = tokens[index];
            node *parent = &self->nodes[token.node];
            uint8_t byte = (uint8_t)*token.rest;
            if (!byte) {
                parent->id = token.id;
                continue;
            }
            if (!parent->child_count)
                parent->first_child = made;
            if (!parent->child_count || self->bytes[made - 1] != byte) {
                parent->child_count++;
                self->bytes[made] = byte;
                self->nodes[made++].id = STC_NO_TOKEN;
            }
            tokens[kept++] = (descent){token.rest + 1, token.id, made - 1};
        }
        count = kept;
    }
}

static stc_status build_trie(stc_tokenizer *tokenizer, unigram *self) {
    const stc_vocabulary *vocabulary = self->vocabulary;
    descent *tokens = stc_allocate(vocabulary->count, sizeof *tokens);
    if (!tokens)
        return stc_out_of_memory();
    int64_t count = 0, most_nodes = 1;
    for (uint64_t at = 0; at <= vocabulary->slot_mask; at++) {
        const stc_vocabulary_slot *slot = &vocabulary->slots[at];
        if (slot->text)
            tokens[count++] = (descent){slot->text, slot->id, 0};
        most_nodes += slot->size;
    }
    qsort(tokens, (size_t)count, sizeof *tokens, compare_descents);
    self->nodes = STC_NEW(&tokenizer->heap, node, most_nodes);
    self->bytes = STC_NEW(&tokenizer->heap, uint8_t, most_nodes);
    if (self->nodes && self->bytes)
        grow_trie(self, tokens, count);
    stc_free(tokens);
    return stc_heap_status(&tokenizer->heap);
}

// ---- Loading ----

// The package's JSON parser rounds a number's digits to a double, and then divides that by a power
// of ten. A quarter of T5's scores thus move by one unit in the last place, which decides between
// such ways as "--" "-----" and "-----" "--". Files have the fewest digits that give the number.
static double as_the_package_reads(double score) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*e", digits - 1, fabs(score));
        if (strtod(text, NULL) == fabs(score))
            break;
    }
    uint64_t significand = 0;
    long decimals = -1;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') {
            significand = 10 * significand + (uint64_t)(*at - '0');
            decimals++;
        }
    decimals -= strtol(at + 1, NULL, 10);
    if (significand < 1ull << 53 || decimals < 0 || decimals > 22) // no power beyond is exact
        return score;
    double power = 1;
    while (decimals-- > 0)
        power *= 10;
    return copysign((double)significand / power, score);
}

stc_status stc_unigram_load(stc_tokenizer *tokenizer, const json_t *model) {
    const json_t *unknown = stc_field(model, "unk_id");
    int32_t count = tokenizer->vocabulary.count;
    bool falls_back = false;
    STC_REQUIRE(!tokenizer->byte_level,
                "Unigram after a ByteLevel pre-tokenizer is not implemented");
    STC_TRY(stc_field_flag(model, "byte_fallback", &falls_back));
    STC_REQUIRE(!unknown || (stc_is_id(unknown) && json_integer_value(unknown) < count),
                "\"unk_id\" must be a whole number from 0 to %d", count - 1);
    unigram *self = STC_NEW(&tokenizer->heap, unigram, 1);
    double *scores = STC_NEW(&tokenizer->heap, double, count), least = INFINITY;
    if (!self || !scores)
        return stc_out_of_memory();
    for (int32_t id = 0; id < count; id++) {
        const json_t *entry = json_array_get(stc_field(model, "vocab"), (size_t)id);
        scores[id] = as_the_package_reads(json_number_value(json_array_get(entry, 1)));
        least = fmin(least, scores[id]);
    }
    *self = (unigram){
        .vocabulary = &tokenizer->vocabulary,
        .scores = scores,
        .unknown = unknown ? (int32_t)json_integer_value(unknown) : STC_NO_TOKEN,
        .falls_back = falls_back,
        .unknown_score = least - UNKNOWN_PENALTY,
        .byte_tokens = stc_byte_tokens_find(&tokenizer->vocabulary),
    };
    STC_TRY(build_trie(tokenizer, self));
    return stc_tokenizer_add_filter(tokenizer, encode_word, self);
}
