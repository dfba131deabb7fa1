#include "io/jinja/builtins/builtin.h"

// The names must be all of Python's, whether or not we can call them: `schema['items']` is a
// method, and so true, where a schema has no such key.
static const struct {
    jinja_kind kind;
    const char *callable, *mutating, *unsupported;
} python_types[] = {
    {JINJA_BOOL, "as_integer_ratio bit_count bit_length conjugate from_bytes to_bytes", "",
     "denominator imag numerator real"},
    {JINJA_INT, "as_integer_ratio bit_count bit_length conjugate from_bytes to_bytes", "",
     "denominator imag numerator real"},
    {JINJA_FLOAT, "as_integer_ratio conjugate fromhex hex is_integer", "", "imag real"},
    {JINJA_STRING,
     "capitalize casefold center count encode endswith expandtabs find format format_map index "
     "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
     "isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix "
     "removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines "
     "startswith strip swapcase title translate upper zfill",
     "", "escape striptags unescape"}, // which only markup has
    {JINJA_LIST, "copy count index", "append clear extend insert pop remove reverse sort", ""},
    {JINJA_TUPLE, "count index", "", ""},
    {JINJA_RANGE, "count index", "", "start step stop"},
    {JINJA_KEYS, "isdisjoint", "", "mapping"},
    {JINJA_VALUES, "", "", "mapping"},
    {JINJA_ITEMS, "isdisjoint", "", "mapping"},
    {JINJA_DICT, "copy fromkeys get items keys values", "clear pop popitem setdefault update", ""},
    {JINJA_GENERATOR, "", "", "close gi_running gi_suspended gi_yieldfrom send throw"},
    {JINJA_LOOP, "changed cycle", "", ""},
    {JINJA_MACRO, "", "", "arguments caller catch_kwargs catch_varargs explicit_caller name"},
    {JINJA_FUNCTION, "", "", "current fromkeys next reset sep used"},
};

static bool has_word(const char *words, jinja_value word) {
    for (const char *at = words; *at;) {
        size_t size = strcspn(at, " ");
        if (size == (size_t)word.size && !memcmp(at, word.bytes, size))
            return true;
        at += size + (at[size] == ' ');
    }
    return false;
}

// What the types of the set `kinds` have.
static jinja_attribute look_up(jinja_context *c, jinja_value name, uint32_t kinds) {
    jinja_attribute found = {0};
    for (int index = 0; index < STC_COUNT(python_types); index++) {
        uint32_t bit = kinds & 1U << python_types[index].kind;
        if (!bit)
            continue;
        stc_jinja_spend_bytes(c, 4 * (int64_t)strlen(python_types[index].callable) + 128);
        found.callable |= has_word(python_types[index].callable, name) ? bit : 0;
        found.mutating |= has_word(python_types[index].mutating, name) ? bit : 0;
        found.unsupported |= has_word(python_types[index].unsupported, name) ? bit : 0;
    }
    found.method = found.callable ? stc_jinja_builtin_named(c, stc_jinja_methods, name) : NULL;
    return found;
}

jinja_attribute stc_jinja_attribute_named(jinja_context *c, jinja_value name) {
    return look_up(c, name, UINT32_MAX);
}

// Absent if Python has none. The sandbox hides those that change their object.
static jinja_value python_attribute(jinja_context *c, jinja_value v, jinja_value name,
                                    const jinja_attribute *known) {
    uint32_t bit = 1U << v.kind;
    if (known->callable & bit)
        return stc_jinja_function(c, known->method, v, name);
    if (known->mutating & bit)
        return stc_jinja_undefined(name);
    if ((known->unsupported & bit) && (v.kind != JINJA_STRING || v.markup))
        stc_jinja_unsupported(c, "the attribute `%.*s` of %s", JINJA_SHOWN(name),
                              stc_jinja_type_name(v));
    if (v.kind == JINJA_LOOP)
        return stc_jinja_loop_attribute(c, v.loop, name);
    const jinja_value *found =
        v.kind == JINJA_NAMESPACE ? stc_jinja_find(c, v.namespace->attributes, name) : NULL;
    return found ? *found : (jinja_value){0};
}

jinja_value stc_jinja_get_attribute(jinja_context *c, jinja_value v, jinja_value name,
                                    const jinja_attribute *known) {
    if (v.kind == JINJA_UNDEFINED)
        stc_jinja_cannot(c, "take an attribute of", v);
    jinja_value attribute = python_attribute(c, v, name, known);
    if (attribute.kind != JINJA_ABSENT)
        return attribute;
    const jinja_value *found = v.kind == JINJA_DICT ? stc_jinja_find(c, v, name) : NULL;
    if (found && name.size > 1 && !memcmp(name.bytes, "__", 2))
        stc_jinja_unsupported(c, "the attribute `%.*s`", JINJA_SHOWN(name));
    return found ? *found : stc_jinja_undefined(name);
}

jinja_value stc_jinja_get_item(jinja_context *c, jinja_value v, jinja_value key,
                               const jinja_attribute *known) {
    if (v.kind == JINJA_UNDEFINED)
        stc_jinja_cannot(c, "take an item of", v);
    if (stc_jinja_is_indexed(v) && stc_jinja_is_whole(key))
        return stc_jinja_at(c, v, key.integer);
    const jinja_value *found = v.kind == JINJA_DICT ? stc_jinja_find(c, v, key) : NULL;
    if (found)
        return *found;
    if (key.kind != JINJA_STRING)
        return stc_jinja_undefined(key);
    jinja_attribute attribute = known ? *known : look_up(c, key, 1U << v.kind);
    return stc_jinja_or(python_attribute(c, v, key, &attribute), stc_jinja_undefined(key));
}

jinja_value stc_jinja_follow(jinja_context *c, jinja_value v, jinja_value path,
                             jinja_value otherwise) {
    if (!stc_jinja_is_given(path))
        return v;
    bool dotted =
        path.kind == JINJA_STRING && stc_jinja_search(c, path, stc_jinja_text("."), 0) >= 0;
    jinja_value parts = dotted ? stc_jinja_split(c, path, stc_jinja_text("."), -1, false)
                               : stc_jinja_sequence(JINJA_LIST, &path, 1);
    for (int index = 0; index < parts.size; index++) {
        jinja_value key = parts.items[index];
        int64_t number = 0;
        if (key.kind == JINJA_STRING && stc_jinja_is_all(c, key, JINJA_ALL_DIGITS) &&
            stc_jinja_read_int(c, key, 10, &number))
            key = stc_jinja_int(number);
        v = stc_jinja_get_item(c, v, key, NULL);
        if (v.kind == JINJA_UNDEFINED && stc_jinja_is_given(otherwise))
            v = otherwise;
    }
    return v;
}

jinja_value stc_jinja_sort_key(jinja_context *c, jinja_value v, jinja_value path,
                               jinja_value case_sensitive) {
    v = stc_jinja_follow(c, v, path, stc_jinja_none());
    return v.kind == JINJA_STRING && !stc_jinja_truth(c, case_sensitive)
               ? stc_jinja_change_case(c, v, JINJA_LOWER)
               : v;
}
