// Tokens by their spellings.
#ifndef STC_IO_TOKENIZER_VOCABULARY_H
#define STC_IO_TOKENIZER_VOCABULARY_H

#include "io/text/buffer.h"

#include <jansson.h>

typedef struct stc_vocabulary_slot {
    const char *text; // with a zero after it; NULL in an empty slot
    int32_t size;
    int32_t id;
} stc_vocabulary_slot;

// The model's own tokens, without the added ones. Zero is an empty vocabulary.
typedef struct stc_vocabulary {
    char *texts;
    stc_vocabulary_slot *slots; // a hash table, at most half full
    uint64_t slot_mask;
    int32_t count;
    int32_t id_limit; // one more than the largest id
    int64_t longest;  // spelling, in bytes
    bool is_list;     // `texts` are in the order of the ids
} stc_vocabulary;

// From the "vocab" of a tokenizer.json. Clear it even if this fails.
STC_MUST_USE stc_status stc_vocabulary_load(stc_vocabulary *vocabulary, json_t *object);

// Likewise from Unigram's list of tokens and scores. A token that is there twice has its last id.
STC_MUST_USE stc_status stc_vocabulary_load_scored(stc_vocabulary *vocabulary, json_t *list);
void stc_vocabulary_clear(stc_vocabulary *vocabulary);

// An id, or STC_NO_TOKEN.
int32_t stc_vocabulary_find(const stc_vocabulary *vocabulary, const char *text, int64_t size);

// Refuses a spelling that is not there.
STC_MUST_USE stc_status stc_vocabulary_require(const stc_vocabulary *vocabulary, const char *text,
                                               int64_t size, int32_t *out_id);

// The longest token that starts the text and has more than `least` bytes, or STC_NO_TOKEN.
int32_t stc_vocabulary_find_start(const stc_vocabulary *vocabulary, const char *text, int64_t size,
                                  int64_t least, int64_t *out_size);

// Refuses a token that is too long.
STC_MUST_USE stc_status stc_check_token_size(const char *text);

// Folds bytes into a digest, with the same result on every machine that we run on.
uint64_t stc_digest_bytes(uint64_t digest, const char *bytes, int64_t size);

#endif
