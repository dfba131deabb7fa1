// The decoders that SentencePiece's tokenizers chain: each takes a series of tokens, and gives one.
// From Fuse on, the whole text is one token, which arrives in parts.
#ifndef STC_IO_TOKENIZER_COMPONENTS_DECODER_STEPS_H
#define STC_IO_TOKENIZER_COMPONENTS_DECODER_STEPS_H

#include "io/tokenizer/fields.h"
#include "io/tokenizer/unicode/pattern.h"

typedef struct stc_decoder_step {
    enum {
        STC_STEP_REPLACE,
        STC_STEP_BYTE_FALLBACK,
        STC_STEP_FUSE,
        STC_STEP_STRIP,
    } kind;
    bool fused;                 // a Fuse comes before it
    bool drops_in_first;        // the first token's matches are dropped, and not replaced
    const stc_pattern *pattern; // what is replaced
    const char *content;        // what replaces it, or the character that is stripped
    int64_t start, stop;        // how often that is, at most, at either end
} stc_decoder_step;

// Each appends a step to the tokenizer's.
STC_MUST_USE stc_status stc_replace_step_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_metaspace_step_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_byte_fallback_step_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_fuse_step_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_strip_step_load(stc_tokenizer *tokenizer, const json_t *object);

// A tokenizer's steps at work on one text, of which they append whole characters to `out`.
typedef struct stc_step_chain stc_step_chain;

STC_MUST_USE stc_status stc_step_chain_create(const stc_tokenizer *tokenizer, stc_buffer *out,
                                              stc_step_chain **out_chain);
void stc_step_chain_destroy(stc_step_chain *chain);

STC_MUST_USE stc_status stc_step_chain_feed(stc_step_chain *chain, const char *token);

// Ends the run of byte tokens that is held back. If the text `ends` too, another may follow.
STC_MUST_USE stc_status stc_step_chain_flush(stc_step_chain *chain, bool ends);

#endif
