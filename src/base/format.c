#include <stagecoach/format.h>

#include <utf8proc.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

stc_short_text stc_format_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    stc_short_text formatted = {""};
    char *out = formatted.text;
    for (int at = 0; at < length; at++) {
        if (at && (length - at) % 3 == 0)
            *out++ = ',';
        *out++ = digits[at];
    }
    return formatted;
}

stc_short_text stc_format_amount(int64_t count, const char *noun) {
    stc_short_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.32s %s%s", stc_format_count(count).text,
             noun, count == 1 ? "" : "s");
    return formatted;
}

stc_short_text stc_format_bytes(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes / 1024;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < STC_COUNT(units); unit++)
        amount /= 1024;
    stc_short_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.1f %s", amount, units[unit]);
    return formatted;
}

stc_short_text stc_format_duration(double seconds) {
    long long whole = llround(fmin(seconds, 1e15));
    stc_short_text formatted;
    if (whole < 60)
        snprintf(formatted.text, sizeof formatted.text, "%.*fs", seconds < 9.95, seconds);
    else if (whole < 3600)
        snprintf(formatted.text, sizeof formatted.text, "%lldm%02llds", whole / 60, whole % 60);
    else
        snprintf(formatted.text, sizeof formatted.text, "%lldh%02lldm", whole / 3600,
                 whole / 60 % 60);
    return formatted;
}

stc_short_text stc_format_exact(double number) {
    stc_short_text formatted;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(formatted.text, sizeof formatted.text, "%.*g", digits, number);
        if (strtod(formatted.text, NULL) == number)
            break;
    }
    return formatted;
}

// ---- UTF-8 ----

// Whether more bytes could make a character of these two or three.
static bool starts_a_character(const char *bytes, size_t size) {
    utf8proc_uint8_t completed[] = {0x80, 0x80, 0x80, 0x80};
    utf8proc_int32_t point = 0;
    memcpy(completed, bytes, size);
    return utf8proc_iterate(completed, sizeof completed, &point) > (utf8proc_ssize_t)size;
}

stc_utf8_character stc_utf8_first(const char *bytes, size_t size) {
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)bytes, (utf8proc_ssize_t)size, &point);
    if (length > 0) {
        bool is_control =
            utf8proc_category(point) == UTF8PROC_CATEGORY_CC && point != '\n' && point != '\t';
        return (stc_utf8_character){bytes, (size_t)length, (size_t)length, is_control};
    }
    size_t consumed = size < 3 ? size : 3;
    while (consumed > 1 && !starts_a_character(bytes, consumed))
        consumed--;
    return (stc_utf8_character){STC_UTF8_REPLACEMENT, strlen(STC_UTF8_REPLACEMENT), consumed,
                                false};
}

size_t stc_utf8_repair(const char *bytes, size_t size, char *out_text) {
    size_t length = 0;
    for (size_t at = 0; at < size;) {
        stc_utf8_character character = stc_utf8_first(bytes + at, size - at);
        memcpy(out_text + length, character.text, character.size);
        length += character.size;
        at += character.consumed;
    }
    return length;
}
