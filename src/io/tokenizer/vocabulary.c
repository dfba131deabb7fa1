#include "io/tokenizer/vocabulary.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/tokenizer/fields.h"
#include "io/tokenizer/limits.h"

#include <string.h>

static uint64_t fold_word(uint64_t digest, const char *bytes) {
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return stc_random_derive(digest, word);
}

uint64_t stc_digest_bytes(uint64_t digest, const char *bytes, int64_t size) {
    int64_t at = 0;
    for (; size - at >= 8; at += 8)
        digest = fold_word(digest, bytes + at);
    uint64_t tail = 1; // which marks its length
    for (; at < size; at++)
        tail = tail << 8 | (uint8_t)bytes[at];
    return stc_random_derive(digest, tail);
}

// The slot that holds a spelling with this digest, or the empty one that would.
static stc_vocabulary_slot *slot_of(const stc_vocabulary *vocabulary, uint64_t digest,
                                    const char *text, int64_t size) {
    for (uint64_t at = digest;; at++) {
        stc_vocabulary_slot *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (!slot->text || (slot->size == size && memcmp(slot->text, text, (size_t)size) == 0))
            return slot;
    }
}

int32_t stc_vocabulary_find(const stc_vocabulary *vocabulary, const char *text, int64_t size) {
    if (size > vocabulary->longest)
        return STC_NO_TOKEN;
    const stc_vocabulary_slot *slot =
        slot_of(vocabulary, stc_digest_bytes(0, text, size), text, size);
    return slot->text ? slot->id : STC_NO_TOKEN;
}

stc_status stc_vocabulary_require(const stc_vocabulary *vocabulary, const char *text, int64_t size,
                                  int32_t *out_id) {
    *out_id = stc_vocabulary_find(vocabulary, text, size);
    STC_REQUIRE(*out_id != STC_NO_TOKEN, "\"%.*s\" is not in the vocabulary", (int)size, text);
    return STC_OK;
}

// All the starts share the digests of their whole words, which keeps this linear.
int32_t stc_vocabulary_find_start(const stc_vocabulary *vocabulary, const char *text, int64_t size,
                                  int64_t least, int64_t *out_size) {
    uint64_t folded[STC_MOST_TOKEN_BYTES / 8 + 1];
    folded[0] = 0;
    size = stc_min(size, vocabulary->longest);
    for (int64_t words = 0; words < size / 8; words++)
        folded[words + 1] = fold_word(folded[words], text + 8 * words);
    for (; size > least; size--) {
        uint64_t digest = stc_digest_bytes(folded[size / 8], text + size - size % 8, size % 8);
        const stc_vocabulary_slot *slot = slot_of(vocabulary, digest, text, size);
        *out_size = size;
        if (slot->text)
            return slot->id;
    }
    return STC_NO_TOKEN;
}

stc_status stc_check_token_size(const char *text) {
    STC_REQUIRE(strlen(text) <= STC_MOST_TOKEN_BYTES,
                "the token \"%.30s...\" is longer than %d bytes", text, STC_MOST_TOKEN_BYTES);
    return STC_OK;
}

static stc_status allocate(stc_vocabulary *vocabulary, size_t count, int64_t bytes) {
    int64_t slots = 2;
    while (slots < 2 * (int64_t)count)
        slots *= 2;
    vocabulary->texts = stc_allocate(bytes, 1);
    vocabulary->slots = stc_allocate(slots, sizeof *vocabulary->slots);
    vocabulary->slot_mask = (uint64_t)slots - 1;
    return vocabulary->texts && vocabulary->slots ? STC_OK : stc_out_of_memory();
}

// Copies the spelling to `text`, and gives where the next one goes.
static char *insert(stc_vocabulary *vocabulary, char *text, const char *spelling, int32_t id) {
    int32_t size = (int32_t)(stpcpy(text, spelling) - text);
    *slot_of(vocabulary, stc_digest_bytes(0, text, size), text, size) =
        (stc_vocabulary_slot){text, size, id};
    vocabulary->count++;
    vocabulary->id_limit = (int32_t)stc_max(vocabulary->id_limit, id + 1);
    vocabulary->longest = stc_max(vocabulary->longest, size);
    return text + size + 1;
}

stc_status stc_vocabulary_load(stc_vocabulary *vocabulary, json_t *object) {
    STC_REQUIRE(json_object_size(object) > 0,
                "\"vocab\" must be an object of tokens and their ids, as {\"the\": 5}");
    int64_t bytes = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        STC_TRY(stc_check_token_size(json_object_iter_key(at)));
        bytes += (int64_t)strlen(json_object_iter_key(at)) + 1;
    }
    STC_TRY(allocate(vocabulary, json_object_size(object), bytes));
    char *text = vocabulary->texts;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *id = json_object_iter_value(at);
        STC_REQUIRE(stc_is_id(id), "the id of \"%.60s\" must be a whole number from 0 to %d",
                    json_object_iter_key(at), STC_MOST_TOKENS - 1);
        text = insert(vocabulary, text, json_object_iter_key(at), (int32_t)json_integer_value(id));
    }
    return STC_OK;
}

stc_status stc_vocabulary_load_scored(stc_vocabulary *vocabulary, json_t *list) {
    size_t count = json_array_size(list);
    STC_REQUIRE(count > 0 && count <= STC_MOST_TOKENS,
                "\"vocab\" must be a list of tokens and their scores, as [[\"the\", -3.9]]");
    int64_t bytes = 0;
    for (size_t id = 0; id < count; id++) {
        const json_t *entry = json_array_get(list, id);
        const char *spelling = json_string_value(json_array_get(entry, 0));
        STC_REQUIRE(spelling && json_array_size(entry) == 2 &&
                        json_is_number(json_array_get(entry, 1)),
                    "vocab[%zu]: expected a token and its score", id);
        STC_TRY(stc_check_token_size(spelling));
        bytes += (int64_t)strlen(spelling) + 1;
    }
    STC_TRY(allocate(vocabulary, count, bytes));
    vocabulary->is_list = true;
    char *text = vocabulary->texts;
    for (size_t id = 0; id < count; id++)
        text = insert(vocabulary, text,
                      json_string_value(json_array_get(json_array_get(list, id), 0)), (int32_t)id);
    return STC_OK;
}

void stc_vocabulary_clear(stc_vocabulary *vocabulary) {
    stc_free(vocabulary->texts);
    stc_free(vocabulary->slots);
    *vocabulary = (stc_vocabulary){0};
}
