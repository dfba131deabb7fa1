#include "io/text/utf8.h"

#include <stdbool.h>
#include <string.h>

// Negative unless the text starts with a whole character.
static int size_of_first(const void *text, int64_t size) {
    int32_t point = 0;
    return (int)utf8proc_iterate(text, size, &point);
}

// Whether more bytes could make a character of these, which are fewer than four. If any could, the
// lowest continuation byte or the highest does.
static bool is_unfinished(const char *text, int size) {
    uint8_t low[] = {0x80, 0x80, 0x80, 0x80}, high[] = {0xbf, 0xbf, 0xbf, 0xbf};
    return size_of_first(memcpy(low, text, (size_t)size), sizeof low) > size ||
           size_of_first(memcpy(high, text, (size_t)size), sizeof high) > size;
}

int stc_utf8_measure(const char *text, int64_t size) {
    int length = size_of_first(text, size);
    if (length > 0)
        return length;
    int run = 0;
    while (run < size && run < 3 && is_unfinished(text, run + 1))
        run++;
    return run == size ? 0 : run ? -run : -1;
}

int64_t stc_utf8_valid_size(const char *text, int64_t size) {
    int64_t at = 0;
    while (at < size) {
        int length = (uint8_t)text[at] < 0x80 ? 1 : size_of_first(text + at, size - at);
        if (length < 0)
            break;
        at += length;
    }
    return at;
}
