#include "io/jinja/builtins/builtin.h"

static jinja_value or_default(jinja_context *c, const jinja_call *call) {
    bool missing = call->self.kind == JINJA_UNDEFINED ||
                   (stc_jinja_truth(c, call->at[1]) && !stc_jinja_truth(c, call->self));
    return missing ? stc_jinja_or(call->at[0], stc_jinja_text("")) : call->self;
}

static jinja_value length(jinja_context *c, const jinja_call *call) {
    return stc_jinja_int(stc_jinja_length(c, call->self));
}

static jinja_value list(jinja_context *c, const jinja_call *call) {
    return stc_jinja_list(c, call->self);
}

static jinja_value first(jinja_context *c, const jinja_call *call) {
    jinja_value item;
    return stc_jinja_next(c, stc_jinja_iterate(c, call->self), &item)
               ? item
               : stc_jinja_undefined(stc_jinja_none());
}

static jinja_value last(jinja_context *c, const jinja_call *call) {
    if (call->self.kind == JINJA_GENERATOR)
        stc_jinja_cannot(c, "take the last item of", call->self);
    return stc_jinja_at(
        c, call->self.kind == JINJA_STRING ? call->self : stc_jinja_list(c, call->self), -1);
}

static jinja_value reverse(jinja_context *c, const jinja_call *call) {
    jinja_value v = call->self;
    jinja_value reversed = stc_jinja_slice(c, v.kind == JINJA_STRING ? v : stc_jinja_list(c, v),
                                           stc_jinja_none(), stc_jinja_none(), stc_jinja_int(-1));
    return v.kind == JINJA_STRING || v.kind == JINJA_GENERATOR ? reversed
                                                               : stc_jinja_once(c, reversed);
}

static jinja_value join(jinja_context *c, const jinja_call *call) {
    jinja_value separator = stc_jinja_str(c, stc_jinja_or(call->at[0], stc_jinja_text(""))), item;
    jinja_iterator *iterator = stc_jinja_iterate(c, call->self);
    int64_t start = c->text->size;
    for (bool later = false; stc_jinja_next(c, iterator, &item); later = true) {
        if (later)
            stc_jinja_write_str(c, separator);
        stc_jinja_write_str(c, stc_jinja_follow(c, item, call->at[1], stc_jinja_none()));
    }
    return stc_jinja_take(c, start);
}

static jinja_value extreme(jinja_context *c, const jinja_call *call) {
    jinja_value best = stc_jinja_undefined(stc_jinja_none()), best_key = {0};
    jinja_iterator *iterator = stc_jinja_iterate(c, call->self);
    for (jinja_value item; stc_jinja_next(c, iterator, &item);) {
        jinja_value key = stc_jinja_sort_key(c, item, call->at[1], call->at[0]);
        if (best_key.kind == JINJA_ABSENT ||
            stc_jinja_compare(c, (jinja_operator)call->variant, key, best_key)) {
            best = item;
            best_key = key;
        }
    }
    return best;
}

static bool is_reversed(jinja_context *c, jinja_value argument) {
    return stc_jinja_need_int(c, stc_jinja_or(argument, stc_jinja_bool(false))) != 0;
}

// Each key is a list, with an item for each of the attributes that commas part.
static jinja_value sort(jinja_context *c, const jinja_call *call) {
    jinja_value items = stc_jinja_list(c, call->self), keys = stc_jinja_empty(JINJA_LIST);
    jinja_value paths = call->at[2].kind == JINJA_STRING
                            ? stc_jinja_split(c, call->at[2], stc_jinja_text(","), -1, false)
                            : stc_jinja_sequence(JINJA_LIST, &call->at[2], 1);
    for (int index = 0; index < items.size; index++) {
        jinja_value *parts = stc_jinja_allocate(c, paths.size, sizeof *parts);
        for (int part = 0; part < paths.size; part++)
            parts[part] = stc_jinja_sort_key(c, items.items[index], paths.items[part], call->at[1]);
        stc_jinja_append(c, &keys, stc_jinja_sequence(JINJA_LIST, parts, paths.size));
    }
    return stc_jinja_sort(c, items, keys, is_reversed(c, call->at[0]));
}

static jinja_value sort_dict(jinja_context *c, const jinja_call *call) {
    jinja_value by = stc_jinja_or(call->at[1], stc_jinja_text("key"));
    if (!stc_jinja_is_text(by, "key") && !stc_jinja_is_text(by, "value"))
        stc_jinja_fail(c, "`dictsort` sorts by \"key\" or by \"value\"");
    if (call->self.kind != JINJA_DICT)
        stc_jinja_cannot(c, "apply `dictsort` to", call->self);
    jinja_value pairs = stc_jinja_view(c, call->self, JINJA_ITEMS),
                keys = stc_jinja_empty(JINJA_LIST);
    for (int index = 0; index < pairs.size; index++)
        stc_jinja_append(c, &keys,
                         stc_jinja_sort_key(c, pairs.items[index],
                                            stc_jinja_int(stc_jinja_is_text(by, "value")),
                                            call->at[0]));
    return stc_jinja_sort(c, pairs, keys, is_reversed(c, call->at[2]));
}

const jinja_builtin stc_jinja_sequence_filters[] = {
    {"count", length, "", 0, 0},
    {"d", or_default, "default_value boolean", 0, 0},
    {"default", or_default, "default_value boolean", 0, 0},
    {"dictsort", sort_dict, "case_sensitive by reverse", 0, 0},
    {"first", first, "", 0, 0},
    {"join", join, "d attribute", 0, 0},
    {"last", last, "", 0, 0},
    {"length", length, "", 0, 0},
    {"list", list, "", 0, 0},
    {"max", extreme, "case_sensitive attribute", 0, JINJA_GREATER},
    {"min", extreme, "case_sensitive attribute", 0, JINJA_LESS},
    {"reverse", reverse, "", 0, 0},
    {"sort", sort, "reverse case_sensitive attribute", 0, 0},
    {0},
};
