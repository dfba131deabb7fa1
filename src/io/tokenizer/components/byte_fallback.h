// SentencePiece's tokens <0x00> to <0xFF>, which spell a character that has no token of its own.
#ifndef STC_IO_TOKENIZER_COMPONENTS_BYTE_FALLBACK_H
#define STC_IO_TOKENIZER_COMPONENTS_BYTE_FALLBACK_H

#include "io/tokenizer/vocabulary.h"

typedef struct stc_byte_tokens {
    int32_t ids[256]; // STC_NO_TOKEN for one that the vocabulary lacks
    bool complete;
} stc_byte_tokens;

stc_byte_tokens stc_byte_tokens_find(const stc_vocabulary *vocabulary);

// Whether each of these bytes has a token.
bool stc_byte_tokens_spell(const stc_byte_tokens *tokens, const char *text, int64_t size);

// The byte that a spelling stands for, or -1.
int stc_byte_of_token(const char *spelling, int64_t size);

#endif
