#include "cli/output/escape.h"

#include <stagecoach/format.h>

#include <stdio.h>
#include <string.h>

enum { LONGEST_WORD = sizeof(stc_path) };

static bool is_stray(stc_utf8_character character, const char *at) {
    return character.text != at;
}

void escape_controls(char *text) {
    for (size_t at = 0, size = strlen(text); at < size;) {
        stc_utf8_character character = stc_utf8_first(text + at, size - at);
        if (is_stray(character, text + at) || character.is_control)
            memset(text + at, '?', character.consumed);
        at += character.consumed;
    }
}

// ---- The shell ----

static bool shows_as_it_is(const char *word) {
    stc_path shown;
    snprintf(shown.text, sizeof shown.text, "%s", word);
    escape_controls(shown.text);
    return strcmp(shown.text, word) == 0 && !strpbrk(word, "\n\t");
}

escaped escape_for_shell(const char *word) {
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+./:,@%";
    bool quotes = !*word || word[strspn(word, plain)];
    bool in_octal = !shows_as_it_is(word);
    escaped out;
    char *end = stpcpy(out.text, in_octal ? "$'" : quotes ? "'" : "");
    for (size_t at = 0, size = strnlen(word, LONGEST_WORD); at < size; at++) {
        if (in_octal && !strchr(plain, word[at]))
            end += snprintf(end, sizeof "\\000", "\\%03o", (unsigned char)word[at]);
        else if (word[at] == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = word[at];
    }
    stpcpy(end, quotes ? "'" : "");
    return out;
}

// ---- JSON ----

// U+EF80 to U+EFFF, which are EE BE 80 to EE BF BF.
static bool stands_for_a_byte(const char *text) {
    return text[0] == '\xee' && (text[1] == '\xbe' || text[1] == '\xbf') && text[2];
}

escaped escape_stray_bytes(const char *bytes) {
    escaped out;
    char *end = out.text;
    for (size_t at = 0, size = strnlen(bytes, LONGEST_WORD); at < size;) {
        stc_utf8_character character = stc_utf8_first(bytes + at, size - at);
        bool escapes = is_stray(character, bytes + at) || stands_for_a_byte(bytes + at);
        for (size_t last = at + character.consumed; at < last; at++) {
            unsigned char byte = (unsigned char)bytes[at];
            if (escapes)
                end = stpcpy(end, byte < 0xc0 ? "\xee\xbe" : "\xee\xbf");
            *end++ = (char)(escapes ? byte & 0xbf : byte);
        }
    }
    *end = '\0';
    return out;
}

stc_path escape_restore_bytes(const char *text) {
    stc_path out = {""};
    for (size_t length = 0; text && *text && length + 1 < sizeof out.text; length++) {
        bool is_escape = stands_for_a_byte(text);
        const unsigned char *bytes = (const unsigned char *)text;
        out.text[length] = (char)(is_escape ? bytes[2] | (bytes[1] & 1) << 6 : bytes[0]);
        text += is_escape ? 3 : 1;
    }
    return out;
}
