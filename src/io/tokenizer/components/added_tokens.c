// Added tokens: reading them, and finding them in a text, leftmost first and then longest first.
#include "base/integer.h"
#include "io/text/utf8.h"
#include "io/tokenizer/limits.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/unicode/unicode.h"

#include <stdlib.h>
#include <string.h>

// ---- Reading ----

stc_added_token *stc_added_token_find(const stc_tokenizer *tokenizer, const char *content) {
    const json_t *place = json_object_get(tokenizer->added_places, content);
    return place ? &tokenizer->added.items[json_integer_value(place)] : NULL;
}

int32_t stc_added_token_next_id(const stc_tokenizer *tokenizer) {
    return (int32_t)stc_max(tokenizer->next_added_id, tokenizer->vocabulary.count);
}

static stc_status read_token(const json_t *value, stc_added_token *token) {
    const json_t *content = json_is_string(value) ? value : json_object_get(value, "content");
    STC_REQUIRE(json_is_string(content), "a token must be a string, or have one as \"content\"");
    STC_TRY(stc_check_token_size(json_string_value(content)));
    *token = (stc_added_token){.content = json_string_value(content), .special = true};
    STC_TRY(stc_field_flag(value, "special", &token->special));
    token->normalized = !token->special;
    STC_TRY(stc_field_flag(value, "normalized", &token->normalized));
    STC_TRY(stc_field_flag(value, "single_word", &token->single_word));
    STC_TRY(stc_field_flag(value, "lstrip", &token->takes_space_before));
    return stc_field_flag(value, "rstrip", &token->takes_space_after);
}

// Like the package, we pass over the id in the file: a token has the vocabulary's, or the next.
static stc_status append_token(stc_tokenizer *tokenizer, stc_added_token *token) {
    token->id = stc_vocabulary_find(&tokenizer->vocabulary, token->content,
                                    (int64_t)strlen(token->content));
    if (token->id == STC_NO_TOKEN)
        token->id = stc_added_token_next_id(tokenizer);
    STC_REQUIRE(token->id < STC_MOST_TOKENS, "there are more than %d tokens", STC_MOST_TOKENS);
    tokenizer->next_added_id = (int32_t)stc_max(tokenizer->next_added_id, token->id + 1);

    token->content = stc_heap_string(&tokenizer->heap, token->content);
    if (!tokenizer->added_places)
        tokenizer->added_places = json_object();
    if (!token->content || !STC_PUSH(&tokenizer->heap, &tokenizer->added, *token) ||
        json_object_set_new(tokenizer->added_places, token->content,
                            json_integer(tokenizer->added.count - 1)))
        return stc_out_of_memory();
    return STC_OK;
}

stc_status stc_added_token_load(stc_tokenizer *tokenizer, const json_t *value, bool overrides,
                                int32_t *out_id) {
    stc_added_token token = {.content = ""};
    STC_TRY(read_token(value, &token));
    stc_added_token *known = stc_added_token_find(tokenizer, token.content);
    if (known) {
        token.content = known->content;
        token.id = known->id;
        if (overrides)
            *known = token;
    } else if (token.content[0]) {
        STC_TRY(append_token(tokenizer, &token));
    } else {
        token.id = STC_NO_TOKEN;
    }
    if (out_id)
        *out_id = token.id;
    return STC_OK;
}

// ---- Finding ----

typedef struct sought {
    const char *text;
    int64_t size;
    const stc_added_token *token;
} sought;

typedef struct finder {
    sought *tokens; // sorted by text, so those with a common start lie together, shortest first
    int count;
    bool starts_one[256];
    bool any_takes_space_before;
} finder;

// The first token from `low` to `high` whose byte at `depth` is above `byte`.
static int first_above(const finder *self, int low, int high, int64_t depth, int byte) {
    while (low < high) {
        int middle = low + (high - low) / 2;
        if ((uint8_t)self->tokens[middle].text[depth] > byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// The longest token at the start of a text, or NULL. `out_cut_off` tells whether the text stops
// within a longer one.
static const sought *longest_at(const finder *self, const char *text, int64_t size,
                                bool *out_cut_off) {
    const sought *longest = NULL;
    int low = 0, high = self->count;
    for (int64_t depth = 0; depth < size && low < high; depth++) {
        low = first_above(self, low, high, depth, (uint8_t)text[depth] - 1);
        high = first_above(self, low, high, depth, (uint8_t)text[depth]);
        if (low < high && self->tokens[low].size == depth + 1)
            longest = &self->tokens[low];
        while (low < high && self->tokens[low].size == depth + 1)
            low++;
    }
    *out_cut_off = low < high;
    return longest;
}

static bool word_ends_at(const stc_filter_instance *instance, stc_text_part part, int64_t at) {
    return at ? stc_point_is(stc_utf8_previous(part.text, &at), &stc_word_characters)
              : instance->state.last_kind;
}

static bool word_starts_at(stc_text_part part, int64_t at) {
    return at < part.size && stc_point_is(stc_utf8_next(part.text, &at), &stc_word_characters);
}

// The search has reached `at`, and the text from `start` is not yet passed on.
static stc_status pause_search(stc_filter_instance *instance, stc_text_part part, int64_t start,
                               int64_t at, int64_t *used) {
    const finder *self = instance->filter.settings;
    *used = self->any_takes_space_before ? stc_start_of_space(part.text, at, start) : at;
    instance->state.last_kind = word_ends_at(instance, part, *used);
    instance->state.search_start = at - *used;
    instance->state.text_start = stc_max(start - *used, 0);
    return stc_filter_emit(instance, part.text, start, stc_max(start, *used), false);
}

static stc_status find_tokens(stc_filter_instance *instance, stc_text_part part, int64_t *used) {
    const finder *self = instance->filter.settings;
    int64_t start = instance->state.text_start, at = instance->state.search_start;
    while (at < part.size) {
        bool undecided = false;
        const sought *found = self->starts_one[(uint8_t)part.text[at]]
                                  ? longest_at(self, part.text + at, part.size - at, &undecided)
                                  : NULL;
        if (undecided && !part.ends)
            break;
        if (!found) {
            at++;
            continue;
        }
        const stc_added_token *token = found->token;
        int64_t end = at + found->size;
        // A token may lie within the space that another took, which is not searched again.
        int64_t taken = token->takes_space_after
                            ? stc_end_of_space(part.text, stc_max(end, start), part.size)
                            : end;
        if (taken == part.size && !part.ends && (token->takes_space_after || token->single_word))
            break;
        if (!token->single_word ||
            !(word_ends_at(instance, part, at) || word_starts_at(part, end))) {
            int64_t first =
                token->takes_space_before ? stc_start_of_space(part.text, at, start) : at;
            STC_TRY(stc_filter_emit(instance, part.text, start, stc_max(start, first), true));
            STC_TRY(stc_tokens_append(instance->tokens, &token->id, 1));
            *instance->past_added_token = true;
            start = taken;
        }
        at = end; // even within the space that it took, as in the package
    }
    return part.ends ? stc_filter_emit(instance, part.text, start, part.size, true)
                     : pause_search(instance, part, start, at, used);
}

// ---- Making a finder ----

static stc_status hold_everything(stc_filter_instance *instance, stc_text_part part,
                                  int64_t *used) {
    *used = part.size;
    return stc_buffer_append(&instance->scratch, part.text, part.size);
}

// Replaces a token's text with what the filters from `first` on make of it. As in the package, the
// token then decodes to that too.
static stc_status normalize(stc_tokenizer *tokenizer, int first, sought *token) {
    stc_filter_instance instances[STC_MOST_FILTERS + 1];
    int count = tokenizer->filters.count - first;
    for (int index = 0; index < count; index++)
        instances[index] = (stc_filter_instance){.filter = tokenizer->filters.items[first + index]};
    instances[count] = (stc_filter_instance){.filter = {.run = hold_everything}};
    stc_status status = stc_filter_feed(instances, (stc_text_part){token->text, token->size, true});
    token->size = instances[count].scratch.size;
    token->text =
        stc_heap_string(&tokenizer->heap, token->size ? instances[count].scratch.bytes : "");
    tokenizer->entries[token->token->id].spelling = token->text;
    for (int index = 0; index <= count; index++)
        stc_filter_instance_clear(&instances[index]);
    STC_TRY(status);
    STC_REQUIRE(token->size > 0, "nothing is left of the token \"%s\" once it is normalized",
                token->token->content);
    return stc_heap_status(&tokenizer->heap);
}

static int compare_sought(const void *left, const void *right) {
    const sought *a = left, *b = right;
    int order = memcmp(a->text, b->text, (size_t)stc_min(a->size, b->size));
    if (!order)
        order = a->size != b->size ? (int)(a->size - b->size) : a->token->id - b->token->id;
    return order;
}

stc_status stc_added_tokens_chain(stc_tokenizer *tokenizer, bool normalized, int first_normalizer) {
    finder *self = STC_NEW(&tokenizer->heap, finder, 1);
    sought *tokens = STC_NEW(&tokenizer->heap, sought, tokenizer->added.count);
    if (!self || !tokens)
        return stc_out_of_memory();
    self->tokens = tokens;
    for (int index = 0; index < tokenizer->added.count; index++) {
        const stc_added_token *token = &tokenizer->added.items[index];
        if (token->normalized != normalized)
            continue;
        sought *next = &tokens[self->count++];
        *next = (sought){token->content, (int64_t)strlen(token->content), token};
        if (normalized)
            STC_TRY(normalize(tokenizer, first_normalizer, next));
        self->starts_one[(uint8_t)next->text[0]] = true;
        self->any_takes_space_before |= token->takes_space_before;
    }
    qsort(tokens, (size_t)self->count, sizeof *tokens, compare_sought);
    return self->count ? stc_tokenizer_add_filter(tokenizer, find_tokens, self) : STC_OK;
}
