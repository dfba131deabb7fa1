#include "io/jinja/values/strings.h"

#include "io/text/utf8.h"

bool stc_jinja_is_space(int32_t point) {
    if (point < 0x80)
        return (point >= 0x1c && point <= ' ') || (point >= '\t' && point <= '\r');
    return point == 0x85 || point == 0xa0 || point == 0x1680 ||
           (point >= 0x2000 && point <= 0x200a) || point == 0x2028 || point == 0x2029 ||
           point == 0x202f || point == 0x205f || point == 0x3000;
}

int64_t stc_jinja_count_points(jinja_context *c, jinja_value string) {
    stc_jinja_spend_bytes(c, string.size);
    int count = 0;
    for (int at = 0; at < string.size; at++)
        count += (string.bytes[at] & 0xc0) != 0x80;
    return count;
}

int64_t stc_jinja_offset_of(jinja_context *c, jinja_value string, int64_t index) {
    enum { STRIDE = 64 };
    int64_t at = index < 0 ? string.size : 0;
    for (; index > STRIDE && at + STRIDE < string.size; at += STRIDE)
        index -= stc_jinja_count_points(c, stc_jinja_string(string.bytes + at, STRIDE));
    while (at < string.size && (string.bytes[at] & 0xc0) == 0x80)
        at++;
    int64_t start = at;
    for (; index > 0 && at < string.size; index--)
        stc_utf8_next(string.bytes, &at);
    for (; index < 0 && at > 0; index++)
        stc_utf8_previous(string.bytes, &at);
    stc_jinja_spend(c, (at > start ? at - start : start - at) / 2);
    return at + (index > 0) - (index < 0);
}

// Each candidate is paid for, so a search that is slow on repetitive text runs out of steps.
static bool occurs_at(jinja_context *c, jinja_value string, jinja_value part, int64_t at) {
    stc_jinja_spend_bytes(c, part.size);
    return !memcmp(string.bytes + at, part.bytes, (size_t)part.size);
}

int64_t stc_jinja_search(jinja_context *c, jinja_value string, jinja_value part, int64_t start) {
    if (!part.size)
        return start;
    for (int64_t last = string.size - part.size; start <= last; start++) {
        const char *found = memchr(string.bytes + start, part.bytes[0], (size_t)(last + 1 - start));
        int64_t at = found ? found - string.bytes : last;
        stc_jinja_spend_bytes(c, (at - start) / 4);
        if (found && occurs_at(c, string, part, at))
            return at;
        start = at;
    }
    return -1;
}

int64_t stc_jinja_search_back(jinja_context *c, jinja_value string, jinja_value part, int64_t end) {
    if (!part.size)
        return end;
    for (int64_t last = end - part.size; last >= 0; last--) {
        const char *found = memrchr(string.bytes, part.bytes[0], (size_t)(last + 1));
        int64_t at = found ? found - string.bytes : 0;
        stc_jinja_spend_bytes(c, (last - at) / 4);
        if (found && occurs_at(c, string, part, at))
            return at;
        last = at;
    }
    return -1;
}

// Takes a character off one side of a string that is not empty.
static int32_t take_point(jinja_value *string, bool from_right, jinja_value *out_character) {
    int64_t at = from_right ? string->size : 0;
    int32_t point =
        from_right ? stc_utf8_previous(string->bytes, &at) : stc_utf8_next(string->bytes, &at);
    jinja_value head = stc_jinja_substring(*string, 0, at),
                tail = stc_jinja_substring(*string, at, string->size);
    *out_character = from_right ? tail : head;
    *string = from_right ? head : tail;
    return point;
}

// Drops characters from one side for as long as they are, or are not, among `characters`.
static jinja_value skip(jinja_context *c, jinja_value string, jinja_value characters, bool among,
                        bool from_right) {
    for (jinja_value rest = string, character; rest.size; string = rest) {
        stc_jinja_spend(c, 1);
        int32_t point = take_point(&rest, from_right, &character);
        if ((stc_jinja_is_given(characters) ? stc_jinja_search(c, characters, character, 0) >= 0
                                            : stc_jinja_is_space(point)) != among)
            break;
    }
    return string;
}

jinja_value stc_jinja_strip(jinja_context *c, jinja_value string, jinja_value characters,
                            int sides) {
    if (stc_jinja_is_given(characters))
        stc_jinja_need_string(c, characters);
    if (sides & JINJA_LEFT)
        string = skip(c, string, characters, true, false);
    return sides & JINJA_RIGHT ? skip(c, string, characters, true, true) : string;
}

static jinja_value split_at_spaces(jinja_context *c, jinja_value rest, int64_t most,
                                   bool from_right) {
    jinja_value parts = stc_jinja_empty(JINJA_LIST);
    while ((rest = skip(c, rest, stc_jinja_none(), true, from_right)).size) {
        if (parts.size == most) {
            stc_jinja_append(c, &parts, rest);
            break;
        }
        jinja_value after = skip(c, rest, stc_jinja_none(), false, from_right);
        stc_jinja_append(c, &parts,
                         from_right ? stc_jinja_substring(rest, after.size, rest.size)
                                    : stc_jinja_substring(rest, 0, rest.size - after.size));
        rest = after;
    }
    return parts;
}

static jinja_value split_at(jinja_context *c, jinja_value rest, jinja_value separator, int64_t most,
                            bool from_right) {
    if (!separator.size)
        stc_jinja_fail(c, "cannot split at an empty separator");
    jinja_value parts = stc_jinja_empty(JINJA_LIST);
    while (parts.size != most) {
        int64_t at = from_right ? stc_jinja_search_back(c, rest, separator, rest.size)
                                : stc_jinja_search(c, rest, separator, 0);
        if (at < 0)
            break;
        jinja_value head = stc_jinja_substring(rest, 0, at),
                    tail = stc_jinja_substring(rest, at + separator.size, rest.size);
        stc_jinja_append(c, &parts, from_right ? tail : head);
        rest = from_right ? head : tail;
    }
    stc_jinja_append(c, &parts, rest);
    return parts;
}

jinja_value stc_jinja_split(jinja_context *c, jinja_value string, jinja_value separator,
                            int64_t most, bool from_right) {
    jinja_value parts =
        stc_jinja_is_given(separator)
            ? split_at(c, string, stc_jinja_need_string(c, separator), most, from_right)
            : split_at_spaces(c, string, most, from_right);
    return from_right
               ? stc_jinja_slice(c, parts, stc_jinja_none(), stc_jinja_none(), stc_jinja_int(-1))
               : parts;
}

static bool ends_line(int32_t point) {
    return (point >= '\n' && point <= '\r') || (point >= 0x1c && point <= 0x1e) || point == 0x85 ||
           point == 0x2028 || point == 0x2029;
}

jinja_value stc_jinja_split_lines(jinja_context *c, jinja_value string, bool keep_ends) {
    jinja_value lines = stc_jinja_empty(JINJA_LIST);
    stc_jinja_spend(c, string.size / 2);
    int64_t start = 0;
    for (int64_t at = 0; at < string.size;) {
        int64_t end = at;
        int32_t point = stc_utf8_next(string.bytes, &at);
        if (!ends_line(point))
            continue;
        at += point == '\r' && at < string.size && string.bytes[at] == '\n';
        stc_jinja_append(c, &lines, stc_jinja_substring(string, start, keep_ends ? at : end));
        start = at;
    }
    if (start < string.size)
        stc_jinja_append(c, &lines, stc_jinja_substring(string, start, string.size));
    return lines;
}

jinja_value stc_jinja_replace(jinja_context *c, jinja_value string, jinja_value old,
                              jinja_value new, int64_t most) {
    int64_t start = c->text->size, copied = 0, count = 0;
    for (int64_t from = 0, at;
         count != most && (at = stc_jinja_search(c, string, old, from)) >= 0;) {
        stc_jinja_write(c, string.bytes + copied, at - copied);
        stc_jinja_write(c, new.bytes, new.size);
        from = copied = at + old.size;
        count++;
        if (from == string.size)
            break;
        if (!old.size)
            stc_utf8_next(string.bytes, &from);
    }
    if (!count)
        return string;
    stc_jinja_write(c, string.bytes + copied, string.size - copied);
    return stc_jinja_marked(stc_jinja_take(c, start), string.markup);
}
