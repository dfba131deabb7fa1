// Quantities as people read them, and any bytes as valid UTF-8. Any thread may call these, and none
// allocates.
#ifndef STAGECOACH_FORMAT_H
#define STAGECOACH_FORMAT_H

#include <stagecoach/api.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Returned by value, to be used in place: puts(stc_format_bytes(size).text).
typedef struct stc_short_text {
    char text[128];
} stc_short_text;

stc_short_text stc_format_count(int64_t count);                    // 1,234,567
stc_short_text stc_format_amount(int64_t count, const char *noun); // 1 rank, 2 ranks
stc_short_text stc_format_bytes(int64_t bytes);                    // 1.5 GiB
stc_short_text stc_format_duration(double seconds);                // 3m07s

// With the fewest digits, from 15 on, that read back as the same number.
stc_short_text stc_format_exact(double number);

#define STC_UTF8_REPLACEMENT "\xef\xbf\xbd"

typedef struct stc_utf8_character {
    const char *text; // the character itself, or U+FFFD for bytes that are none
    size_t size;      // of `text`
    size_t consumed;  // of the input
    bool is_control;  // it would command a terminal; a line break and a tab do not
} stc_utf8_character;

// The first character of `size` bytes, which is at least 1. As in Python, one U+FFFD stands for the
// longest run of bytes that could have started a character.
stc_utf8_character stc_utf8_first(const char *bytes, size_t size);

// Copies all of the characters so, and gives their size. `out_text` has room for 3 * `size` bytes.
size_t stc_utf8_repair(const char *bytes, size_t size, char *out_text);

STC_END_DECLARATIONS

#endif
