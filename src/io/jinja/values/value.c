#include "io/jinja/values/value.h"

#include <math.h>

jinja_value stc_jinja_float(jinja_context *c, double real) {
    if (!isfinite(real))
        stc_jinja_unsupported(c, "a number that is not finite");
    return (jinja_value){.kind = JINJA_FLOAT, .real = real};
}

const char *stc_jinja_type_name(jinja_value v) {
    static const char *const names[] = {
        [JINJA_ABSENT] = "a missing argument",
        [JINJA_UNDEFINED] = "an undefined value",
        [JINJA_NONE] = "None",
        [JINJA_BOOL] = "a boolean",
        [JINJA_INT] = "an integer",
        [JINJA_FLOAT] = "a float",
        [JINJA_STRING] = "a string",
        [JINJA_LIST] = "a list",
        [JINJA_TUPLE] = "a tuple",
        [JINJA_RANGE] = "a range",
        [JINJA_KEYS] = "a dict's keys",
        [JINJA_VALUES] = "a dict's values",
        [JINJA_ITEMS] = "a dict's items",
        [JINJA_DICT] = "a dict",
        [JINJA_NAMESPACE] = "a namespace",
        [JINJA_GENERATOR] = "a generator",
        [JINJA_LOOP] = "a loop",
        [JINJA_MACRO] = "a macro",
        [JINJA_FUNCTION] = "a function",
    };
    return names[v.kind];
}

bool stc_jinja_truth(jinja_context *c, jinja_value v) {
    if (stc_jinja_is_whole(v))
        return v.integer != 0;
    if (v.kind == JINJA_FLOAT)
        return v.real != 0;
    if (v.kind == JINJA_LOOP) // which reads what is left of a generator
        return stc_jinja_length(c, v) != 0;
    return v.kind > JINJA_DICT || (v.kind >= JINJA_STRING && v.size);
}

void stc_jinja_cannot(jinja_context *c, const char *verb, jinja_value v) {
    if (v.kind == JINJA_UNDEFINED && v.size)
        stc_jinja_fail(c, "'%.*s' is undefined", JINJA_SHOWN(v));
    stc_jinja_fail(c, "cannot %s %s", verb, stc_jinja_type_name(v));
}

int64_t stc_jinja_need_int(jinja_context *c, jinja_value v) {
    if (!stc_jinja_is_whole(v))
        stc_jinja_cannot(c, "take an integer from", v);
    return v.integer;
}

double stc_jinja_need_real(jinja_context *c, jinja_value v) {
    if (!stc_jinja_is_number(v))
        stc_jinja_cannot(c, "take a number from", v);
    return v.kind == JINJA_FLOAT ? v.real : (double)v.integer;
}

jinja_value stc_jinja_need_string(jinja_context *c, jinja_value v) {
    if (v.kind != JINJA_STRING)
        stc_jinja_cannot(c, "take a string from", v);
    return v;
}

jinja_value stc_jinja_take(jinja_context *c, int64_t start) {
    int64_t size = c->text->size - start;
    if (!size)
        return stc_jinja_text("");
    c->text->size = start;
    return stc_jinja_string(
        memcpy(stc_jinja_allocate(c, size, 1), c->text->bytes + start, (size_t)size), size);
}

void stc_jinja_append(jinja_context *c, jinja_value *list, jinja_value item) {
    jinja_value *items = stc_jinja_grow(c, (void *)list->items, list->size, sizeof item);
    items[list->size++] = item;
    list->items = items;
}

// ---- Dicts ----

bool stc_jinja_is_hashable(jinja_context *c, jinja_value v) {
    if (v.kind != JINJA_TUPLE)
        return v.kind != JINJA_LIST && v.kind != JINJA_DICT && v.kind != JINJA_KEYS &&
               v.kind != JINJA_ITEMS;
    bool hashable = true;
    stc_jinja_enter(c);
    stc_jinja_spend(c, v.size);
    for (int index = 0; index < v.size && hashable; index++)
        hashable = stc_jinja_is_hashable(c, v.items[index]);
    stc_jinja_leave(c);
    return hashable;
}

void stc_jinja_need_hashable(jinja_context *c, jinja_value v) {
    if (!stc_jinja_is_hashable(c, v))
        stc_jinja_cannot(c, "make a key of", v);
}

const jinja_value *stc_jinja_find(jinja_context *c, jinja_value dict, jinja_value key) {
    stc_jinja_spend(c, dict.size / 8);
    for (int index = 0; index < dict.size; index++) {
        const jinja_value *pair = stc_jinja_pair(dict, index);
        if (key.kind == JINJA_STRING && pair->size != key.size)
            continue;
        if (stc_jinja_equal(c, *pair, key))
            return pair + 1;
    }
    return NULL;
}

void stc_jinja_put(jinja_context *c, jinja_value *dict, jinja_value key, jinja_value v) {
    stc_jinja_need_hashable(c, key);
    jinja_value *found = (jinja_value *)stc_jinja_find(c, *dict, key);
    if (found) {
        *found = v;
        return;
    }
    jinja_value(*pairs)[2] = stc_jinja_grow(c, (void *)dict->items, dict->size, sizeof *pairs);
    pairs[dict->size][0] = key;
    pairs[dict->size++][1] = v;
    dict->items = (const jinja_value *)pairs;
}

jinja_value stc_jinja_view(jinja_context *c, jinja_value dict, jinja_kind kind) {
    jinja_value *items = stc_jinja_allocate(c, dict.size, sizeof *items);
    for (int index = 0; index < dict.size; index++) {
        const jinja_value *pair = stc_jinja_pair(dict, index);
        items[index] = kind == JINJA_ITEMS ? stc_jinja_sequence(JINJA_TUPLE, pair, 2)
                                           : pair[kind == JINJA_VALUES];
    }
    return stc_jinja_sequence(kind, items, dict.size);
}

void stc_jinja_set_attribute(jinja_context *c, jinja_namespace *namespace, jinja_value name,
                             jinja_value v) {
    if (name.kind == JINJA_STRING && name.size && name.bytes[0] == '_')
        stc_jinja_fail(c, "a namespace cannot hold '%.*s', which starts with an underscore",
                       JINJA_SHOWN(name));
    int count = namespace->attributes.size;
    stc_jinja_put(c, &namespace->attributes, name, v);
    if (namespace->attributes.size != count || !(stc_jinja_is_number(v) || v.kind == JINJA_NONE))
        stc_jinja_touch(c, namespace->born);
}
