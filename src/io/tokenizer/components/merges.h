// The merges of byte-pair encoding. A word starts as symbols, and the adjacent pair with the
// earliest merge is joined, the leftmost first, until no pair has one.
#ifndef STC_IO_TOKENIZER_COMPONENTS_MERGES_H
#define STC_IO_TOKENIZER_COMPONENTS_MERGES_H

#include "io/tokenizer/tokenizer.h"

typedef struct stc_merge {
    int32_t left, right;
    int32_t rank; // from 1; 0 in an empty slot
    int32_t joined;
} stc_merge;

typedef struct stc_merges {
    stc_merge *slots; // a hash table, at most half full
    int slot_bits;
} stc_merges;

// From the "merges" of a tokenizer.json, into the tokenizer's heap.
STC_MUST_USE stc_status stc_merges_load(stc_tokenizer *tokenizer, const json_t *list,
                                        stc_merges *out_merges);

// Merges the tokens from `first` on, in place.
STC_MUST_USE stc_status stc_merges_apply(const stc_merges *merges, stc_buffer *scratch,
                                         stc_tokens *tokens, int64_t first);

// What a BPE model's two kinds of symbol, bytes and characters, have in common.
typedef struct stc_bpe {
    const stc_vocabulary *vocabulary;
    stc_merges merges;
    int32_t unknown; // stands for a symbol with no token, which is dropped if this is STC_NO_TOKEN
    bool fuses_unknown;
    bool whole_words_first;
    bool falls_back; // to a character's bytes
} stc_bpe;

// Adds the filter of a model whose symbols are characters.
STC_MUST_USE stc_status stc_character_bpe_add(stc_tokenizer *tokenizer, stc_bpe model);

#endif
