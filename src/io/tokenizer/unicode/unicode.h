// What the tokenizers package believes of each character.
//
// That package draws on four versions of Unicode, from 8 to 17, and a model has learnt whatever
// they said. So sets of characters come from tables.c, which records the package's answers,
// and utf8proc gives only what no later version may change.
#ifndef STC_IO_TOKENIZER_UNICODE_UNICODE_H
#define STC_IO_TOKENIZER_UNICODE_UNICODE_H

#include <stdbool.h>
#include <stdint.h>

// ---- Sets of characters ----

typedef struct stc_point_range {
    int32_t first, last;
} stc_point_range;

typedef struct stc_point_set {
    const stc_point_range *ranges; // in order
    int count;
} stc_point_set;

bool stc_point_is(int32_t point, const stc_point_set *set);

extern const stc_point_set stc_white_space;
extern const stc_point_set stc_word_characters; // beside which a single_word token does not match
extern const stc_point_set stc_numerals;        // which the Digits pre-tokenizer splits off
extern const stc_point_set stc_decomposable;    // which NFD changes
extern const stc_point_set stc_combining;       // which NFD reorders
extern const stc_point_set stc_bert_controls;
extern const stc_point_set stc_bert_ideographs;
extern const stc_point_set stc_bert_accents;
extern const stc_point_set stc_bert_punctuation;

// The ends of the white space before `at` and from `at` on, in valid UTF-8 and within a bound.
int64_t stc_start_of_space(const char *text, int64_t at, int64_t least);
int64_t stc_end_of_space(const char *text, int64_t at, int64_t most);

// What Unicode has gained since version 14, which PCRE2 10.40 has. Each list ends in zeros.
typedef struct stc_recent_range {
    int32_t first, last;
    char category[3];
} stc_recent_range;

typedef struct stc_recent_capital {
    int32_t upper, lower;
} stc_recent_capital;

extern const stc_recent_range stc_recent_ranges[];
extern const stc_recent_capital stc_recent_capitals[];

// ---- Byte-level vocabularies ----

// They spell a visible byte as its Latin-1 character, and the others, in order, as the characters
// from U+0100 on. The way back gives -1 for a character that spells no byte.
int32_t stc_point_of_byte(uint8_t byte);
int stc_byte_of_point(int32_t point);

#endif
