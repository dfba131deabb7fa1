// What Python's str does, on UTF-8. Places are in bytes, and a string's parts keep its markup.
#ifndef STC_IO_JINJA_VALUES_STRINGS_H
#define STC_IO_JINJA_VALUES_STRINGS_H

#include "io/jinja/values/value.h"

static inline jinja_value stc_jinja_substring(jinja_value string, int64_t start, int64_t end) {
    jinja_value part =
        stc_jinja_marked(stc_jinja_string(string.bytes + start, end - start), string.markup);
    part.room_after = string.room_after && !start;
    part.room_before = string.room_before && end == string.size;
    return part;
}

// ---- strings.c ----

bool stc_jinja_is_space(int32_t point);
int64_t stc_jinja_count_points(jinja_context *c, jinja_value string);

// Of the character at a Python index: -1 before the start, and more than the size past the end.
int64_t stc_jinja_offset_of(jinja_context *c, jinja_value string, int64_t index);

// The first place from `start` on, and the last that ends by `end`; or -1.
int64_t stc_jinja_search(jinja_context *c, jinja_value string, jinja_value part, int64_t start);
int64_t stc_jinja_search_back(jinja_context *c, jinja_value string, jinja_value part, int64_t end);

enum { JINJA_LEFT = 1, JINJA_RIGHT = 2, JINJA_BOTH_SIDES = 3 };

// Characters or a separator that are not given mean white space. A negative `most` means all.
jinja_value stc_jinja_strip(jinja_context *c, jinja_value string, jinja_value characters,
                            int sides);
jinja_value stc_jinja_split(jinja_context *c, jinja_value string, jinja_value separator,
                            int64_t most, bool from_right);
jinja_value stc_jinja_split_lines(jinja_context *c, jinja_value string, bool keep_ends);
jinja_value stc_jinja_replace(jinja_context *c, jinja_value string, jinja_value old,
                              jinja_value new, int64_t most);

// ---- letters.c ----

typedef enum jinja_case { JINJA_LOWER, JINJA_UPPER, JINJA_CAPITALIZED, JINJA_TITLE } jinja_case;

jinja_value stc_jinja_change_case(jinja_context *c, jinja_value string, jinja_case wanted);

typedef enum jinja_class {
    JINJA_ALL_LOWER,
    JINJA_ALL_UPPER,
    JINJA_ALL_SPACE,
    JINJA_ALL_LETTERS,
    JINJA_ALL_DIGITS,
    JINJA_ALL_ALPHANUMERIC,
    JINJA_ALL_ASCII,
} jinja_class;

// islower(), isupper() and the like.
bool stc_jinja_is_all(jinja_context *c, jinja_value string, jinja_class class);

#endif
