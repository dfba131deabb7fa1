// UTF-8, and what the tokenizers package believes of each character.
//
// That package draws on four versions of Unicode, from 8 to 17, and a model has learnt whatever
// they said. So sets of characters come from unicode_tables.c, which records the package's answers,
// and utf8proc gives only what no later version may change.
#ifndef STC_IO_TOKENIZER_UNICODE_UNICODE_H
#define STC_IO_TOKENIZER_UNICODE_UNICODE_H

#include <stdbool.h>
#include <stdint.h>

// ---- UTF-8 ----

// The size of the first character, or 0 if the text stops within it. For bytes that are none, it is
// minus the length of the run that one U+FFFD stands for.
int stc_utf8_measure(const char *text, int64_t size);

// The size of the longest start of a text that is whole characters.
int64_t stc_utf8_valid_size(const char *text, int64_t size);

// Reads the character at `*at` of a valid text, and steps over it.
static inline int32_t stc_utf8_next(const char *text, int64_t *at) {
    int32_t point = (uint8_t)text[(*at)++];
    if (point < 0x80)
        return point;
    int trailing = 1 + (point >= 0xe0) + (point >= 0xf0);
    for (point &= 0x3f >> trailing; trailing > 0; trailing--)
        point = point << 6 | (text[(*at)++] & 0x3f);
    return point;
}

// Reads the character before `*at` of a valid text, and steps back over it.
static inline int32_t stc_utf8_previous(const char *text, int64_t *at) {
    do
        --*at;
    while ((text[*at] & 0xc0) == 0x80);
    int64_t start = *at;
    return stc_utf8_next(text, &start);
}

// Writes up to four bytes, and gives their end.
char *stc_utf8_put(char *out, int32_t point);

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
