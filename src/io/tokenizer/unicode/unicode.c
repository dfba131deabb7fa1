#include "io/tokenizer/unicode/unicode.h"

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
