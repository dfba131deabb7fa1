#include "io/jinja/values/iterator.h"
#include "io/jinja/values/strings.h"

#include "base/integer.h"

// It holds every int64_t and every double exactly.
static long double exactly(jinja_value number) {
    return number.kind == JINJA_FLOAT ? (long double)number.real : (long double)number.integer;
}

// The index of the first items that differ, or the shorter size.
static int common_start(jinja_context *c, jinja_value a, jinja_value b) {
    int index = 0;
    stc_jinja_enter(c);
    while (index < a.size && index < b.size && stc_jinja_equal(c, a.items[index], b.items[index]))
        index++;
    stc_jinja_leave(c);
    return index;
}

static bool equal_dicts(jinja_context *c, jinja_value a, jinja_value b) {
    bool equal = a.size == b.size;
    stc_jinja_enter(c);
    for (int index = 0; index < a.size && equal && a.items != b.items; index++) {
        const jinja_value *pair = stc_jinja_pair(a, index), *other = stc_jinja_find(c, b, pair[0]);
        equal = other && stc_jinja_equal(c, pair[1], *other);
    }
    stc_jinja_leave(c);
    return equal;
}

static bool is_view(jinja_value v) {
    return v.kind >= JINJA_KEYS && v.kind <= JINJA_ITEMS;
}

bool stc_jinja_equal(jinja_context *c, jinja_value a, jinja_value b) {
    if (a.kind == JINJA_STRING && b.kind == JINJA_STRING && a.size == b.size) {
        stc_jinja_spend_bytes(c, a.size);
        return !memcmp(a.bytes, b.bytes, (size_t)a.size);
    }
    stc_jinja_spend(c, 1);
    if (stc_jinja_is_number(a) && stc_jinja_is_number(b))
        return exactly(a) == exactly(b);
    if ((is_view(a) && is_view(b)) || (a.kind == JINJA_FUNCTION && b.kind == JINJA_FUNCTION))
        stc_jinja_unsupported(c, "comparing %s with %s", stc_jinja_type_name(a),
                              stc_jinja_type_name(b));
    if (a.kind != b.kind || a.kind == JINJA_STRING)
        return false;
    if (stc_jinja_has_items(a))
        return a.size == b.size && common_start(c, a, b) == a.size;
    if (a.kind == JINJA_DICT)
        return equal_dicts(c, a, b);
    return a.kind <= JINJA_NONE || a.bytes == b.bytes;
}

// Negative, zero or positive.
static int order(jinja_context *c, jinja_value a, jinja_value b) {
    stc_jinja_spend(c, 1);
    if (stc_jinja_is_number(a) && stc_jinja_is_number(b))
        return (exactly(a) > exactly(b)) - (exactly(a) < exactly(b));
    if (a.kind != b.kind || a.kind < JINJA_STRING || a.kind > JINJA_TUPLE) {
        if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
            stc_jinja_cannot(c, "compare", a.kind == JINJA_UNDEFINED ? a : b);
        stc_jinja_fail(c, "cannot compare %s with %s", stc_jinja_type_name(a),
                       stc_jinja_type_name(b));
    }
    int64_t shorter = stc_min(a.size, b.size);
    int sign = 0;
    if (a.kind == JINJA_STRING) {
        stc_jinja_spend_bytes(c, shorter);
        sign = memcmp(a.bytes, b.bytes, (size_t)shorter);
    } else {
        int index = common_start(c, a, b);
        stc_jinja_enter(c);
        sign = index < shorter ? order(c, a.items[index], b.items[index]) : 0;
        stc_jinja_leave(c);
    }
    return sign ? sign : a.size - b.size;
}

static bool contains(jinja_context *c, jinja_value whole, jinja_value part) {
    if (whole.kind == JINJA_STRING)
        return stc_jinja_search(c, whole, stc_jinja_need_string(c, part), 0) >= 0;
    if (whole.kind == JINJA_DICT || whole.kind == JINJA_KEYS)
        stc_jinja_need_hashable(c, part);
    if (whole.kind == JINJA_DICT)
        return stc_jinja_find(c, whole, part) != NULL;
    jinja_iterator in_place = {.source = whole};
    jinja_iterator *iterator = stc_jinja_has_items(whole) ? &in_place : stc_jinja_iterate(c, whole);
    for (jinja_value item; stc_jinja_next(c, iterator, &item);)
        if (stc_jinja_equal(c, item, part))
            return true;
    return false;
}

bool stc_jinja_compare(jinja_context *c, jinja_operator op, jinja_value a, jinja_value b) {
    switch (op) {
    case JINJA_EQUAL:
        return stc_jinja_equal(c, a, b);
    case JINJA_UNEQUAL:
        return !stc_jinja_equal(c, a, b);
    case JINJA_LESS:
        return order(c, a, b) < 0;
    case JINJA_AT_MOST:
        return order(c, a, b) <= 0;
    case JINJA_GREATER:
        return order(c, a, b) > 0;
    case JINJA_AT_LEAST:
        return order(c, a, b) >= 0;
    default:
        return contains(c, b, a) == (op == JINJA_IN);
    }
}
