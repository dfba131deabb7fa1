// UTF-8, through utf8proc. ASCII is dealt with inline, since tokenizers step over every character.
#ifndef STC_IO_TEXT_UTF8_H
#define STC_IO_TEXT_UTF8_H

#include <stdint.h>
#include <utf8proc.h>

// The size of the first character, or 0 if the text stops within it. For bytes that are none, it is
// minus the length of the run that one U+FFFD stands for.
int stc_utf8_measure(const char *text, int64_t size);

// The size of the longest start of a text that is whole characters.
int64_t stc_utf8_valid_size(const char *text, int64_t size);

// Reads the character at `*at` of a valid text, and steps over it.
static inline int32_t stc_utf8_next(const char *text, int64_t *at) {
    const uint8_t *first = (const uint8_t *)text + *at;
    if (*first < 0x80) {
        ++*at;
        return *first;
    }
    int32_t point = 0;
    *at += utf8proc_iterate(first, -1, &point);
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
static inline char *stc_utf8_put(char *out, int32_t point) {
    if (point >= 0x80)
        return out + utf8proc_encode_char(point, (uint8_t *)out);
    *out = (char)point;
    return out + 1;
}

#endif
