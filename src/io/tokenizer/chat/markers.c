#include "io/tokenizer/chat/markers.h"

#include "io/text/utf8.h"
#include "io/tokenizer/unicode/unicode.h"

#include <string.h>

enum { MOST_MARKER_BYTES = 80 };

// ---- Views ----

stc_view stc_view_of(const char *text) {
    return (stc_view){text, text ? (int64_t)strlen(text) : 0};
}

stc_view stc_view_from(stc_view text, int64_t offset) {
    return text.bytes ? (stc_view){text.bytes + offset, text.size - offset} : text;
}

bool stc_view_starts_with(stc_view text, stc_view start) {
    return start.size && start.size <= text.size && *text.bytes == *start.bytes &&
           memcmp(text.bytes, start.bytes, (size_t)start.size) == 0;
}

bool stc_view_ends_with(stc_view text, stc_view end) {
    return end.size <= text.size &&
           stc_view_starts_with(stc_view_from(text, text.size - end.size), end);
}

stc_view stc_view_find(stc_view text, stc_view part) {
    if (!text.size || !part.size)
        return (stc_view){0};
    const char *found = memmem(text.bytes, (size_t)text.size, part.bytes, (size_t)part.size);
    return (stc_view){found, found ? part.size : 0};
}

stc_view stc_view_before(stc_view text, stc_view part) {
    stc_view found = stc_view_find(text, part);
    return found.bytes ? (stc_view){text.bytes, found.bytes - text.bytes} : found;
}

stc_view stc_view_past(stc_view text, stc_view part) {
    return part.bytes ? stc_view_from(text, part.bytes + part.size - text.bytes) : part;
}

stc_view stc_view_after(stc_view text, stc_view part) {
    return stc_view_past(text, stc_view_find(text, part));
}

static bool is_space(int32_t point) {
    return stc_point_is(point, &stc_white_space) || (point >= 0x1c && point <= 0x1f);
}

stc_view stc_view_trim_start(stc_view text) {
    for (int64_t next = 0; text.size && is_space(stc_utf8_next(text.bytes, &next)); next = 0)
        text = stc_view_from(text, next);
    return text;
}

stc_view stc_view_trim_end(stc_view text) {
    for (int64_t last = text.size; text.size && is_space(stc_utf8_previous(text.bytes, &last));)
        text.size = last;
    return text;
}

// ---- Markers and words ----

static bool is_of_a_word(char byte) {
    return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') ||
           (byte >= 'A' && byte <= 'Z') || byte == '_';
}

// Of the marker that starts the text, or 0.
static int64_t marker_size(stc_view text) {
    if (text.size < 3 || (*text.bytes != '<' && *text.bytes != '['))
        return 0;
    char closing = *text.bytes == '<' ? '>' : ']';
    bool has_word = false;
    for (int64_t at = 1; at < text.size && at < MOST_MARKER_BYTES; at++) {
        char byte = text.bytes[at];
        if (byte == closing)
            return has_word ? at + 1 : 0;
        if ((uint8_t)byte <= ' ' || strchr("<[\"'{}", byte))
            return 0;
        has_word |= is_of_a_word(byte) || (uint8_t)byte >= 0x80;
    }
    return 0;
}

// Of the marker, the word or else the character that starts a text which is not empty.
static int64_t unit_size(stc_view text) {
    int64_t size = marker_size(text);
    if (size)
        return size;
    while (size < text.size && is_of_a_word(text.bytes[size]))
        size++;
    if (!size)
        stc_utf8_next(text.bytes, &size);
    return size;
}

stc_view stc_common_start(stc_view a, stc_view b) {
    int64_t size = 0;
    while (size < a.size && size < b.size) {
        stc_view unit = stc_view_from(a, size), other = stc_view_from(b, size);
        unit.size = unit_size(unit);
        if (unit_size(other) != unit.size || !stc_view_starts_with(other, unit))
            break;
        size += unit.size;
    }
    return (stc_view){a.bytes, size};
}

stc_view stc_first_marker(stc_view text) {
    for (; text.size; text = stc_view_from(text, 1))
        if (marker_size(text))
            return (stc_view){text.bytes, marker_size(text)};
    return (stc_view){0};
}

stc_view stc_last_marker(stc_view text) {
    stc_view last = {0};
    for (stc_view each; (each = stc_first_marker(text)).size; text = stc_view_past(text, each))
        last = each;
    return last;
}

bool stc_view_has_word(stc_view text, const char *name) {
    stc_view rest = text;
    for (stc_view found; (found = stc_view_find(rest, stc_view_of(name))).size;) {
        rest = stc_view_past(rest, found);
        if ((found.bytes == text.bytes || !is_of_a_word(found.bytes[-1])) &&
            (!rest.size || !is_of_a_word(*rest.bytes)))
            return true;
    }
    return false;
}
