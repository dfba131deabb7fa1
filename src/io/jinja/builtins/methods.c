// The methods of strings, lists, dicts and loops. access.c says which type has which.
#include "io/jinja/builtins/builtin.h"

#include "base/integer.h"

static jinja_value strip(jinja_context *c, const jinja_call *call) {
    return stc_jinja_strip(c, call->self, call->at[0], call->variant);
}

static jinja_value split(jinja_context *c, const jinja_call *call) {
    return stc_jinja_split(c, call->self, call->at[0],
                           stc_jinja_need_int(c, stc_jinja_or(call->at[1], stc_jinja_int(-1))),
                           call->variant == JINJA_RIGHT);
}

static jinja_value split_lines(jinja_context *c, const jinja_call *call) {
    return stc_jinja_split_lines(
        c, call->self, stc_jinja_need_int(c, stc_jinja_or(call->at[0], stc_jinja_int(0))) != 0);
}

static jinja_value partition(jinja_context *c, const jinja_call *call) {
    bool from_right = call->variant == JINJA_RIGHT, markup = call->self.markup;
    jinja_value separator =
        stc_jinja_marked(stc_jinja_need_string(c, call->at[0]), markup || call->at[0].markup);
    jinja_value parts = stc_jinja_split(c, call->self, separator, 1, from_right);
    jinja_value *three = stc_jinja_allocate(c, 3, sizeof *three);
    three[0] = three[1] = three[2] = stc_jinja_marked(stc_jinja_text(""), markup);
    if (parts.size == 1) {
        three[from_right ? 2 : 0] = call->self;
    } else {
        three[0] = parts.items[0];
        three[1] = separator;
        three[2] = parts.items[1];
    }
    return stc_jinja_sequence(JINJA_TUPLE, three, 3);
}

static jinja_value replace(jinja_context *c, const jinja_call *call) {
    jinja_value new = call->self.markup ? stc_jinja_escape(c, call->at[1])
                                        : stc_jinja_need_string(c, call->at[1]);
    return stc_jinja_replace(c, call->self, stc_jinja_need_string(c, call->at[0]), new,
                             stc_jinja_need_int(c, stc_jinja_or(call->at[2], stc_jinja_int(-1))));
}

static jinja_value change_case(jinja_context *c, const jinja_call *call) {
    return stc_jinja_change_case(c, call->self, (jinja_case)call->variant);
}

static jinja_value is_all(jinja_context *c, const jinja_call *call) {
    return stc_jinja_bool(stc_jinja_is_all(c, call->self, (jinja_class)call->variant));
}

// The part of a string between a method's `start` and `end`. False if they cross.
static bool window_of(jinja_context *c, const jinja_call *call, jinja_value *out_window) {
    jinja_value string = call->self;
    int64_t start = 0, end = string.size;
    if (stc_jinja_is_given(call->at[1]))
        start = stc_max(stc_jinja_offset_of(c, string, stc_jinja_need_int(c, call->at[1])), 0);
    if (stc_jinja_is_given(call->at[2]))
        end = stc_min(
            stc_max(stc_jinja_offset_of(c, string, stc_jinja_need_int(c, call->at[2])), 0), end);
    *out_window = stc_jinja_substring(string, stc_min(start, end), end);
    return start <= end;
}

static bool has_affix(jinja_context *c, jinja_value string, jinja_value affix, int side) {
    int64_t start = side == JINJA_LEFT ? 0 : string.size - affix.size;
    return affix.size <= string.size &&
           stc_jinja_equal(c, stc_jinja_substring(string, start, start + affix.size), affix);
}

static jinja_value starts_or_ends_with(jinja_context *c, const jinja_call *call) {
    jinja_value window, choices = call->at[0].kind == JINJA_TUPLE
                                      ? call->at[0]
                                      : stc_jinja_sequence(JINJA_TUPLE, call->at, 1);
    bool open = window_of(c, call, &window);
    stc_jinja_spend(c, choices.size);
    for (int index = 0; index < choices.size; index++)
        if (has_affix(c, window, stc_jinja_need_string(c, choices.items[index]), call->variant) &&
            open)
            return stc_jinja_bool(true);
    return stc_jinja_bool(false);
}

static jinja_value remove_affix(jinja_context *c, const jinja_call *call) {
    jinja_value string = call->self, affix = stc_jinja_need_string(c, call->at[0]);
    if (!has_affix(c, string, affix, call->variant))
        return string;
    int64_t start = call->variant == JINJA_LEFT ? affix.size : 0;
    return stc_jinja_substring(string, start, start + string.size - affix.size);
}

static jinja_value find(jinja_context *c, const jinja_call *call) {
    jinja_value window, part = stc_jinja_need_string(c, call->at[0]);
    if (!window_of(c, call, &window))
        return stc_jinja_int(-1);
    int64_t at = call->variant == JINJA_LEFT ? stc_jinja_search(c, window, part, 0)
                                             : stc_jinja_search_back(c, window, part, window.size);
    if (at < 0)
        return stc_jinja_int(-1);
    return stc_jinja_int(stc_jinja_count_points(
        c, stc_jinja_substring(call->self, 0, window.bytes - call->self.bytes + at)));
}

static jinja_value items_of(jinja_context *c, const jinja_call *call, const char *method) {
    if (call->given.values.size > 1)
        stc_jinja_unsupported(c, "%s() of part of %s", method, stc_jinja_type_name(call->self));
    return call->self;
}

static jinja_value index_of(jinja_context *c, const jinja_call *call) {
    if (call->self.kind == JINJA_STRING) {
        jinja_value found = find(c, call);
        if (found.integer >= 0)
            return found;
    } else {
        jinja_value list = items_of(c, call, "index");
        for (int index = 0; index < list.size; index++)
            if (stc_jinja_equal(c, list.items[index], call->at[0]))
                return stc_jinja_int(index);
    }
    stc_jinja_fail(c, "index() does not find its value in %s", stc_jinja_type_name(call->self));
}

static jinja_value count_of(jinja_context *c, const jinja_call *call) {
    int64_t count = 0;
    if (call->self.kind != JINJA_STRING) {
        jinja_value list = items_of(c, call, "count");
        for (int index = 0; index < list.size; index++)
            count += stc_jinja_equal(c, list.items[index], call->at[0]);
        return stc_jinja_int(count);
    }
    jinja_value window, part = stc_jinja_need_string(c, call->at[0]);
    if (!window_of(c, call, &window))
        return stc_jinja_int(0);
    if (!part.size)
        return stc_jinja_int(stc_jinja_count_points(c, window) + 1);
    for (int64_t at = 0; (at = stc_jinja_search(c, window, part, at)) >= 0; at += part.size)
        count++;
    return stc_jinja_int(count);
}

static jinja_value join(jinja_context *c, const jinja_call *call) {
    jinja_value parts = stc_jinja_list(c, call->at[0]);
    int64_t start = c->text->size;
    stc_jinja_spend(c, parts.size);
    for (int index = 0; index < parts.size; index++) {
        if (index)
            stc_jinja_write_str(c, call->self);
        stc_jinja_write_str(c, call->self.markup ? stc_jinja_escape(c, parts.items[index])
                                                 : stc_jinja_need_string(c, parts.items[index]));
    }
    return stc_jinja_marked(stc_jinja_take(c, start), call->self.markup);
}

jinja_value stc_jinja_pad(jinja_context *c, jinja_value string, jinja_value width, jinja_value fill,
                          int sides) {
    if (string.markup && fill.kind != JINJA_ABSENT)
        fill = stc_jinja_escape(c, fill);
    fill = stc_jinja_need_string(c, stc_jinja_or(fill, stc_jinja_text(" ")));
    if (stc_jinja_count_points(c, fill) != 1)
        stc_jinja_fail(c, "the fill must be one character");
    int64_t wanted = stc_max(stc_jinja_need_int(c, width), 0),
            margin = stc_max(wanted - stc_jinja_count_points(c, string), 0);
    int64_t left = sides == JINJA_BOTH_SIDES ? margin / 2 + (margin & wanted & 1)
                   : sides == JINJA_LEFT     ? margin
                                             : 0;
    jinja_value padded = stc_jinja_concatenate(c, stc_jinja_repeat(c, fill, left), string);
    return stc_jinja_marked(
        stc_jinja_concatenate(c, padded, stc_jinja_repeat(c, fill, margin - left)), string.markup);
}

static jinja_value pad(jinja_context *c, const jinja_call *call) {
    return stc_jinja_pad(c, call->self, call->at[0], call->at[1], call->variant);
}

static jinja_value format(jinja_context *c, const jinja_call *call) {
    return stc_jinja_brace_format(c, call->self, call->given.values, call->given.keywords);
}

// ---- Dicts and loops ----

static jinja_value get(jinja_context *c, const jinja_call *call) {
    stc_jinja_need_hashable(c, call->at[0]);
    const jinja_value *found = stc_jinja_find(c, call->self, call->at[0]);
    return found ? *found : stc_jinja_or(call->at[1], stc_jinja_none());
}

static jinja_value view(jinja_context *c, const jinja_call *call) {
    return stc_jinja_view(c, call->self, (jinja_kind)call->variant);
}

static jinja_value copy(jinja_context *c, const jinja_call *call) {
    (void)c;
    return call->self;
}

static jinja_value cycle(jinja_context *c, const jinja_call *call) {
    jinja_value choices = call->given.values;
    if (!choices.size || call->given.keywords.size)
        stc_jinja_fail(c, "loop.cycle() takes one value or more, without keywords");
    return choices.items[call->self.loop->index % choices.size];
}

static jinja_value changed(jinja_context *c, const jinja_call *call) {
    jinja_loop *loop = call->self.loop;
    if (call->given.keywords.size)
        stc_jinja_fail(c, "loop.changed() takes no keywords");
    if (stc_jinja_equal(c, loop->last_changed, call->given.values))
        return stc_jinja_bool(false);
    stc_jinja_touch(c, loop->born);
    loop->last_changed = call->given.values;
    return stc_jinja_bool(true);
}

const jinja_builtin stc_jinja_methods[] = {
    {"capitalize", change_case, "", 0, JINJA_CAPITALIZED},
    {"center", pad, "- -", 1, JINJA_BOTH_SIDES},
    {"changed", changed, NULL, 0, 0},
    {"copy", copy, "", 0, 0},
    {"count", count_of, "- - -", 1, 0},
    {"cycle", cycle, NULL, 0, 0},
    {"endswith", starts_or_ends_with, "- - -", 1, JINJA_RIGHT},
    {"find", find, "- - -", 1, JINJA_LEFT},
    {"format", format, NULL, 0, 0},
    {"get", get, "- -", 1, 0},
    {"index", index_of, "- - -", 1, JINJA_LEFT},
    {"isalnum", is_all, "", 0, JINJA_ALL_ALPHANUMERIC},
    {"isalpha", is_all, "", 0, JINJA_ALL_LETTERS},
    {"isascii", is_all, "", 0, JINJA_ALL_ASCII},
    {"isdigit", is_all, "", 0, JINJA_ALL_DIGITS},
    {"islower", is_all, "", 0, JINJA_ALL_LOWER},
    {"isspace", is_all, "", 0, JINJA_ALL_SPACE},
    {"isupper", is_all, "", 0, JINJA_ALL_UPPER},
    {"items", view, "", 0, JINJA_ITEMS},
    {"join", join, "-", 1, 0},
    {"keys", view, "", 0, JINJA_KEYS},
    {"ljust", pad, "- -", 1, JINJA_RIGHT},
    {"lower", change_case, "", 0, JINJA_LOWER},
    {"lstrip", strip, "-", 0, JINJA_LEFT},
    {"partition", partition, "-", 1, JINJA_LEFT},
    {"removeprefix", remove_affix, "-", 1, JINJA_LEFT},
    {"removesuffix", remove_affix, "-", 1, JINJA_RIGHT},
    {"replace", replace, "- - -", 2, 0},
    {"rfind", find, "- - -", 1, JINJA_RIGHT},
    {"rindex", index_of, "- - -", 1, JINJA_RIGHT},
    {"rjust", pad, "- -", 1, JINJA_LEFT},
    {"rpartition", partition, "-", 1, JINJA_RIGHT},
    {"rsplit", split, "sep maxsplit", 0, JINJA_RIGHT},
    {"rstrip", strip, "-", 0, JINJA_RIGHT},
    {"split", split, "sep maxsplit", 0, JINJA_LEFT},
    {"splitlines", split_lines, "keepends", 0, 0},
    {"startswith", starts_or_ends_with, "- - -", 1, JINJA_LEFT},
    {"strip", strip, "-", 0, JINJA_BOTH_SIDES},
    {"title", change_case, "", 0, JINJA_TITLE},
    {"upper", change_case, "", 0, JINJA_UPPER},
    {"values", view, "", 0, JINJA_VALUES},
    {0},
};
