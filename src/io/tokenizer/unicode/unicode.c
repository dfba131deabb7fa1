#include "io/tokenizer/unicode/unicode.h"

#include <utf8proc.h>

// The well-formed sequences of table 3-7 of the Unicode standard, by their first two bytes.
static const struct sequence {
    uint8_t last_lead, least_second, most_second, size;
} sequences[] = {
    {0xdf, 0x80, 0xbf, 2}, {0xe0, 0xa0, 0xbf, 3}, {0xec, 0x80, 0xbf, 3}, {0xed, 0x80, 0x9f, 3},
    {0xef, 0x80, 0xbf, 3}, {0xf0, 0x90, 0xbf, 4}, {0xf3, 0x80, 0xbf, 4}, {0xf4, 0x80, 0x8f, 4},
};

int stc_utf8_measure(const char *text, int64_t size) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return bytes[0] < 0x80 ? 1 : -1;
    const struct sequence *form = sequences;
    while (bytes[0] > form->last_lead)
        form++;
    if (size > 1 && (bytes[1] < form->least_second || bytes[1] > form->most_second))
        return -1;
    for (int at = 2; at < form->size && at < size; at++)
        if ((bytes[at] & 0xc0) != 0x80)
            return -at;
    return size < form->size ? 0 : form->size;
}

int64_t stc_utf8_valid_size(const char *text, int64_t size) {
    int64_t at = 0;
    while (at < size) {
        int length = (uint8_t)text[at] < 0x80 ? 1 : stc_utf8_measure(text + at, size - at);
        if (length <= 0)
            break;
        at += length;
    }
    return at;
}

char *stc_utf8_put(char *out, int32_t point) {
    if (point >= 0x80)
        return out + utf8proc_encode_char(point, (utf8proc_uint8_t *)out);
    *out = (char)point;
    return out + 1;
}

bool stc_point_is(int32_t point, const stc_point_set *set) {
    const stc_point_range *range = set->ranges;
    if (point < 0x80) { // within the first few ranges
        while (point > range->last)
            range++;
        return point >= range->first;
    }
    for (int count = set->count; count > 1; count -= count / 2)
        range += point >= range[count / 2].first ? count / 2 : 0;
    return point >= range->first && point <= range->last;
}

// The bytes with no visible character are 0 to 32, 127 to 160, and 173.
int32_t stc_point_of_byte(uint8_t byte) {
    if (byte <= 32)
        return 0x100 + byte;
    if (byte >= 127 && byte <= 160)
        return 0x121 + byte - 127;
    return byte == 173 ? 0x143 : byte;
}

int stc_byte_of_point(int32_t point) {
    if (point < 0x100)
        return stc_point_of_byte((uint8_t)point) == point ? point : -1;
    if (point < 0x143)
        return point < 0x121 ? point - 0x100 : point - 0x121 + 127;
    return point == 0x143 ? 173 : -1;
}
