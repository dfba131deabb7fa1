#include "io/tokenizer/unicode/unicode.h"

#include "io/text/utf8.h"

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

int64_t stc_start_of_space(const char *text, int64_t at, int64_t least) {
    for (int64_t before = at; at > least; at = before)
        if (!stc_point_is(stc_utf8_previous(text, &before), &stc_white_space))
            break;
    return at;
}

int64_t stc_end_of_space(const char *text, int64_t at, int64_t most) {
    for (int64_t after = at; at < most; at = after)
        if (!stc_point_is(stc_utf8_next(text, &after), &stc_white_space))
            break;
    return at;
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
