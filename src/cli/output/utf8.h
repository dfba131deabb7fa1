// Any bytes as valid UTF-8. A model over bytes may give anything, and so may a file's name.
#ifndef STC_CLI_OUTPUT_UTF8_H
#define STC_CLI_OUTPUT_UTF8_H

#include <stdbool.h>
#include <stddef.h>

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

typedef struct utf8_character {
    const char *text; // the character itself, or U+FFFD for bytes that are none
    size_t size;      // of `text`
    size_t consumed;  // of the input
} utf8_character;

// The first character of `size` bytes, which is at least 1.
utf8_character utf8_first(const char *bytes, size_t size);

// Whether it would command a terminal instead of showing on it. A line break and a tab show.
bool utf8_is_control(utf8_character character);

#endif
