#include "io/tokenizer/components/merges.h"

#include "base/integer.h"

#include <string.h>

// The slot that holds a pair's merge, or the empty one that would.
static stc_merge *merge_of(const stc_merges *self, int32_t left, int32_t right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    uint64_t mask = ((uint64_t)1 << self->slot_bits) - 1;
    for (uint64_t at = pair * 0x9e3779b97f4a7c15U >> (64 - self->slot_bits);; at++) {
        stc_merge *slot = &self->slots[at & mask];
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

// A heap of merges, each as its rank above its place, keeps a word of n symbols to n log n steps.
// An entry is stale once its symbol has another rank.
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

static void consider(const stc_merges *self, word *w, int32_t place) {
    symbol *left = &w->symbols[place];
    left->rank = 0;
    if (left->next == w->count)
        return;
    const stc_merge *found = merge_of(self, left->id, w->symbols[left->next].id);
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

static void join_all(const stc_merges *self, word *w) {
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

// A long word would outgrow the cache, so it is merged in windows. Tokens are a word's if and only
// if each two neighbours are what their own symbols merge into. So a window that starts a few
// tokens back, and gives the first of them again, fits onto those before. If it does not, it starts
// twice as far back, and reaches as far ahead, which keeps the work near linear.
stc_status stc_merges_apply(const stc_merges *self, stc_buffer *scratch, stc_tokens *tokens,
                            int64_t first) {
    enum { WINDOW_SYMBOLS = 256, OVERLAP_TOKENS = 4 };
    int64_t size = tokens->count - first, count = 0;
    STC_TRY(stc_buffer_reserve(scratch, size * (int64_t)(2 * sizeof(int32_t) + ROOM_PER_SYMBOL)));
    int32_t *ids = tokens->ids + first;
    int32_t *unmerged = memcpy(scratch->bytes, ids, (size_t)size * sizeof *ids);
    int32_t *starts = unmerged + size; // of the tokens, among those
    for (int64_t done = 0, overlap = OVERLAP_TOKENS; done < size;) {
        int64_t kept = stc_max(count - overlap, 0);
        int32_t start = kept ? starts[kept] : 0;
        int64_t end = stc_min(done + stc_max(WINDOW_SYMBOLS, done - start), size);
        word w = word_of(unmerged + start, (int32_t)(end - start), starts + size);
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

static stc_status add_merge(stc_merges *self, const stc_vocabulary *vocabulary, const json_t *value,
                            int32_t rank, stc_buffer *pair) {
    int64_t split = 0;
    stc_merge made = {.rank = rank};
    STC_TRY(read_pair(value, pair, &split));
    STC_TRY(stc_vocabulary_require(vocabulary, pair->bytes, split, &made.left));
    STC_TRY(
        stc_vocabulary_require(vocabulary, pair->bytes + split, pair->size - split, &made.right));
    STC_TRY(stc_vocabulary_require(vocabulary, pair->bytes, pair->size, &made.joined));
    *merge_of(self, made.left, made.right) = made; // the last of a pair's merges counts
    return STC_OK;
}

stc_status stc_merges_load(stc_tokenizer *tokenizer, const json_t *list, stc_merges *out_merges) {
    STC_REQUIRE(json_is_array(list), "\"merges\" must be a list");
    out_merges->slot_bits = 1;
    while (((size_t)1 << out_merges->slot_bits) < 2 * json_array_size(list))
        out_merges->slot_bits++;
    out_merges->slots = STC_NEW(&tokenizer->heap, stc_merge, (int64_t)1 << out_merges->slot_bits);
    stc_status status = stc_heap_status(&tokenizer->heap);
    stc_buffer pair = {0};
    for (size_t index = 0; index < json_array_size(list) && !status; index++) {
        const json_t *value = json_array_get(list, index);
        if (!json_is_string(value) || strncmp(json_string_value(value), "#version", 8) != 0)
            status = stc_status_wrap(
                add_merge(out_merges, &tokenizer->vocabulary, value, (int32_t)index + 1, &pair),
                "merges[%zu]", index);
    }
    stc_buffer_clear(&pair);
    return status;
}
