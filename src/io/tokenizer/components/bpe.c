// Byte-level byte-pair encoding: a word starts as its bytes, and the adjacent pair with the
// earliest merge is joined, the leftmost first, until no pair has one.
#include "base/integer.h"
#include "io/text/utf8.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>

typedef struct merge {
    int32_t left, right;
    int32_t rank; // from 1; 0 in an empty slot
    int32_t joined;
} merge;

typedef struct bpe {
    const stc_vocabulary *vocabulary;
    int32_t byte_ids[256]; // STC_NO_TOKEN for a byte that the vocabulary lacks
    int32_t unknown;       // stands for such a byte, which is dropped if this is STC_NO_TOKEN
    bool fuses_unknown;
    bool whole_words_first;
    bool bytewise; // no byte's token depends on its neighbours
    merge *merges; // a hash table, at most half full
    int slot_bits;
} bpe;

// The slot that holds a pair's merge, or the empty one that would.
static merge *merge_of(const bpe *self, int32_t left, int32_t right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    uint64_t mask = ((uint64_t)1 << self->slot_bits) - 1;
    for (uint64_t at = pair * 0x9e3779b97f4a7c15U >> (64 - self->slot_bits);; at++) {
        merge *slot = &self->merges[at & mask];
        if (!slot->rank || (slot->left == left && slot->right == right))
            return slot;
    }
}

// ---- One word ----

// The symbols that are left form a list.
typedef struct symbol {
    int32_t id;
    int32_t previous, next;
    int32_t rank, joined; // of its merge with the next; rank 0 if there is none
} symbol;

// A heap of merges, each as its rank above its place, keeps a word of n bytes to n log n steps. An
// entry is stale once its symbol has another rank.
typedef struct word {
    symbol *symbols;
    int32_t count;
    uint64_t *heap;
    int64_t heap_size;
} word;

static void rise(word *w, int64_t at, uint64_t entry) {
    for (; at > 0 && entry < w->heap[(at - 1) / 2]; at = (at - 1) / 2)
        w->heap[at] = w->heap[(at - 1) / 2];
    w->heap[at] = entry;
}

// The gap sinks to the bottom, which takes no branch, and the last entry rises from there.
static uint64_t take_least(word *w) {
    uint64_t least = w->heap[0];
    int64_t gap = 0, size = --w->heap_size;
    for (int64_t child = 1; child < size; child = 2 * gap + 1) {
        child += w->heap[child + 1] < w->heap[child];
        w->heap[gap] = w->heap[child];
        gap = child;
    }
    rise(w, gap, w->heap[size]);
    return least;
}

static void consider(const bpe *self, word *w, int32_t place) {
    symbol *left = &w->symbols[place];
    left->rank = 0;
    if (left->next == w->count)
        return;
    const merge *found = merge_of(self, left->id, w->symbols[left->next].id);
    left->rank = found->rank;
    left->joined = found->joined;
    if (found->rank)
        rise(w, w->heap_size++, (uint64_t)found->rank << 32 | (uint32_t)place);
}

// Each join takes one entry from the heap and adds at most two.
enum { ROOM_PER_SYMBOL = 2 * sizeof(uint64_t) + sizeof(symbol) };

static word word_of(const int32_t *ids, int32_t count, void *scratch) {
    word w = {.heap = scratch, .count = count};
    w.symbols = (symbol *)(w.heap + 2L * count);
    for (int32_t place = 0; place < count; place++)
        w.symbols[place] = (symbol){ids[place], place - 1, place + 1, 0, 0};
    return w;
}

static void join_all(const bpe *self, word *w) {
    for (int32_t place = 0; place < w->count; place++)
        consider(self, w, place);
    while (w->heap_size) {
        uint64_t entry = take_least(w);
        int32_t place = (int32_t)(entry & UINT32_MAX);
        symbol *left = &w->symbols[place];
        if (left->rank != (int32_t)(entry >> 32))
            continue;
        symbol *right = &w->symbols[left->next];
        right->rank = 0;
        left->id = left->joined;
        left->next = right->next;
        if (left->next < w->count)
            w->symbols[left->next].previous = place;
        consider(self, w, place);
        if (place > 0)
            consider(self, w, left->previous);
    }
}

// Appends a token for each byte, into capacity that has been reserved.
static void put_bytes(const bpe *self, stc_text_part part, stc_tokens *tokens) {
    bool after_unknown = false;
    for (int64_t at = 0; at < part.size; at++) {
        int32_t id = self->byte_ids[(uint8_t)part.text[at]];
        bool unknown = id == STC_NO_TOKEN;
        if (!unknown || (self->unknown != STC_NO_TOKEN && !(after_unknown && self->fuses_unknown)))
            tokens->ids[tokens->count++] = unknown ? self->unknown : id;
        after_unknown = unknown;
    }
}

// Merges the tokens from `first` on, in place.
//
// A long word would outgrow the cache, so it is merged in windows. Tokens are a word's if and only
// if each two neighbours are what their own bytes merge into. So a window that starts a few tokens
// back, and gives the first of them again, fits onto those before. If it does not, it starts twice
// as far back, and reaches as far ahead, which keeps the work near linear.
static stc_status merge_tokens(const bpe *self, stc_buffer *scratch, stc_tokens *tokens,
                               int64_t first) {
    enum { WINDOW_BYTES = 256, OVERLAP_TOKENS = 4 };
    int64_t size = tokens->count - first, count = 0;
    STC_TRY(stc_buffer_reserve(scratch, size * (int64_t)(2 * sizeof(int32_t) + ROOM_PER_SYMBOL)));
    int32_t *ids = tokens->ids + first;
    int32_t *bytes = memcpy(scratch->bytes, ids, (size_t)size * sizeof *ids);
    int32_t *starts = bytes + size; // of the tokens, among the bytes
    for (int64_t done = 0, overlap = OVERLAP_TOKENS; done < size;) {
        int64_t kept = stc_max(count - overlap, 0);
        int32_t start = kept ? starts[kept] : 0;
        int64_t end = stc_min(done + stc_max(WINDOW_BYTES, done - start), size);
        word w = word_of(bytes + start, (int32_t)(end - start), starts + size);
        join_all(self, &w);
        if (kept && start + w.symbols[0].next != starts[kept + 1]) {
            overlap *= 2;
            continue;
        }
        count = kept;
        for (int32_t place = 0; place < w.count; place = w.symbols[place].next) {
            starts[count] = start + place;
            ids[count++] = w.symbols[place].id;
        }
        done = end;
        overlap = OVERLAP_TOKENS;
    }
    tokens->count = first + count;
    return STC_OK;
}

// `scratch` has two bytes for each of the word's.
static int32_t find_whole(const bpe *self, const char *bytes, int64_t size, char *scratch) {
    char *end = scratch;
    for (int64_t at = 0; at < size; at++)
        end = stc_utf8_put(end, stc_point_of_byte((uint8_t)bytes[at]));
    return stc_vocabulary_find(self->vocabulary, scratch, end - scratch);
}

static stc_status encode_word(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const bpe *self = instance->filter.settings;
    stc_tokens *tokens = instance->tokens;
    if (!part.ends && !self->bytewise) {
        *used = 0;
        return STC_OK;
    }
    if (self->whole_words_first && part.size <= self->vocabulary->longest) {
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
    return merge_tokens(self, &instance->scratch, tokens, first);
}

// ---- Loading ----

// Puts the two halves of "a b" or ["a", "b"] side by side.
static stc_status read_pair(const json_t *value, stc_buffer *pair, int64_t *out_left_size) {
    const char *left = json_string_value(value), *right = left ? strchr(left, ' ') : NULL;
    if (right && !strchr(right + 1, ' ')) {
        *out_left_size = right++ - left;
    } else {
        left = json_string_value(json_array_get(value, 0));
        right = json_string_value(json_array_get(value, 1));
        STC_REQUIRE(left && right && json_array_size(value) == 2,
                    "expected two tokens, as \"a b\" or [\"a\", \"b\"]");
        *out_left_size = (int64_t)strlen(left);
    }
    pair->size = 0;
    STC_TRY(stc_buffer_append(pair, left, *out_left_size));
    return stc_buffer_append(pair, right, (int64_t)strlen(right));
}

static stc_status find_token(const bpe *self, const char *text, int64_t size, int32_t *out_id) {
    *out_id = stc_vocabulary_find(self->vocabulary, text, size);
    STC_REQUIRE(*out_id != STC_NO_TOKEN, "\"%.*s\" is not in the vocabulary", (int)size, text);
    return STC_OK;
}

static stc_status add_merge(bpe *self, const json_t *value, int32_t rank, stc_buffer *pair) {
    int64_t split = 0;
    merge made = {.rank = rank};
    STC_TRY(read_pair(value, pair, &split));
    STC_TRY(find_token(self, pair->bytes, split, &made.left));
    STC_TRY(find_token(self, pair->bytes + split, pair->size - split, &made.right));
    STC_TRY(find_token(self, pair->bytes, pair->size, &made.joined));
    *merge_of(self, made.left, made.right) = made; // the last of a pair's merges counts
    return STC_OK;
}

static stc_status load_merges(bpe *self, stc_heap *heap, const json_t *list) {
    self->slot_bits = 1;
    while (((size_t)1 << self->slot_bits) < 2 * json_array_size(list))
        self->slot_bits++;
    self->merges = STC_NEW(heap, merge, (int64_t)1 << self->slot_bits);
    stc_status status = stc_heap_status(heap);
    stc_buffer pair = {0};
    for (size_t index = 0; index < json_array_size(list) && !status; index++) {
        const json_t *value = json_array_get(list, index);
        if (!json_is_string(value) || strncmp(json_string_value(value), "#version", 8) != 0)
            status = stc_status_wrap(add_merge(self, value, (int32_t)index + 1, &pair),
                                     "merges[%zu]", index);
    }
    stc_buffer_clear(&pair);
    return status;
}

static stc_status refuse_other_kinds(const stc_tokenizer *tokenizer, const json_t *model) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (int index = 0; index < STC_COUNT(affixes); index++) {
        const char *affix = "";
        STC_TRY(stc_field_string(model, affixes[index], &affix));
        STC_REQUIRE(!affix[0], "\"%s\" is \"%.60s\", which is not implemented", affixes[index],
                    affix);
    }
    bool falls_back = false;
    STC_TRY(stc_field_flag(model, "byte_fallback", &falls_back));
    STC_REQUIRE(!falls_back, "\"byte_fallback\", as in SentencePiece's models, is not implemented");
    const json_t *dropout = stc_field(model, "dropout");
    STC_REQUIRE(!dropout || (json_is_number(dropout) && json_number_value(dropout) == 0),
                "\"dropout\" is not implemented; set it to null");
    STC_REQUIRE(tokenizer->byte_level, "BPE with no ByteLevel pre-tokenizer is not implemented");
    return STC_OK;
}

stc_status stc_bpe_load(stc_tokenizer *tokenizer, const json_t *model) {
    STC_TRY(refuse_other_kinds(tokenizer, model));
    bpe *self = STC_NEW(&tokenizer->heap, bpe, 1);
    if (!self)
        return stc_out_of_memory();
    *self = (bpe){.vocabulary = &tokenizer->vocabulary, .unknown = STC_NO_TOKEN};
    const char *unknown = NULL;
    const json_t *merges = stc_field(model, "merges");
    STC_REQUIRE(json_is_array(merges), "\"merges\" must be a list");
    STC_TRY(stc_field_string(model, "unk_token", &unknown));
    STC_TRY(stc_field_flag(model, "fuse_unk", &self->fuses_unknown));
    STC_TRY(stc_field_flag(model, "ignore_merges", &self->whole_words_first));
    STC_TRY(load_merges(self, &tokenizer->heap, merges));
    self->bytewise = !json_array_size(merges) && !self->whole_words_first && !self->fuses_unknown;

    bool complete = true, identity = true;
    for (int byte = 0; byte < 256; byte++) {
        char alone = (char)byte, scratch[2];
        self->byte_ids[byte] = find_whole(self, &alone, 1, scratch);
        complete = complete && self->byte_ids[byte] != STC_NO_TOKEN;
        identity = identity && self->byte_ids[byte] == byte;
    }
    if (unknown && !complete)
        STC_TRY(stc_status_wrap(find_token(self, unknown, (int64_t)strlen(unknown), &self->unknown),
                                "unk_token"));
    tokenizer->ids_are_bytes = identity && self->bytewise && !tokenizer->filters.count &&
                               tokenizer->vocabulary.count == STC_BYTE_TOKENS;
    return stc_tokenizer_add_filter(tokenizer, encode_word, self);
}
