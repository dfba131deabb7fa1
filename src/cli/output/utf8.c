#include "cli/output/utf8.h"

static utf8_character replacement(size_t consumed) {
    return (utf8_character){UTF8_REPLACEMENT, sizeof UTF8_REPLACEMENT - 1, consumed};
}

// One U+FFFD stands for the longest run of bytes that could have started a character, which is
// what Unicode recommends and Python does.
utf8_character utf8_first(const char *bytes, size_t size) {
    unsigned char lead = (unsigned char)bytes[0];
    if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4))
        return replacement(1);
    size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

    // Limits on the second byte rule out overlong forms, surrogates and points past U+10FFFF.
    int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t at = 1; at < length; at++) {
        if (at == size || (unsigned char)bytes[at] < least || (unsigned char)bytes[at] > most)
            return replacement(at);
        least = 0x80;
        most = 0xbf;
    }
    return (utf8_character){bytes, length, length};
}

bool utf8_is_control(utf8_character character) {
    unsigned char first = (unsigned char)character.text[0];
    if (first == 0xc2)
        return (unsigned char)character.text[1] < 0xa0;
    return (first < ' ' && first != '\n' && first != '\t') || first == 0x7f;
}
