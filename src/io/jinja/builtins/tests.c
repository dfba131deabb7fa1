// What may follow `is`.
#include "io/jinja/builtins/builtin.h"

#define KIND(kind) (1 << (kind))
#define KINDS(first, last) (KIND((last) + 1) - KIND(first))

enum {
    SEQUENCES = KIND(JINJA_UNDEFINED) | KINDS(JINJA_STRING, JINJA_RANGE) | KIND(JINJA_DICT),
    ITERABLES = KIND(JINJA_UNDEFINED) | KINDS(JINJA_STRING, JINJA_DICT) |
                KINDS(JINJA_GENERATOR, JINJA_LOOP),
    CALLABLES = KIND(JINJA_UNDEFINED) | KINDS(JINJA_LOOP, JINJA_FUNCTION),
};

static jinja_value is_of_kind(jinja_context *c, const jinja_call *call) {
    if (call->variant == SEQUENCES && call->self.kind == JINJA_LOOP) // Jinja tries its length
        stc_jinja_length(c, call->self);
    return stc_jinja_bool(call->variant & KIND(call->self.kind));
}

static jinja_value is_bool(jinja_context *c, const jinja_call *call) {
    (void)c;
    return stc_jinja_bool(call->self.kind == JINJA_BOOL && call->self.integer == call->variant);
}

static jinja_value is_escaped(jinja_context *c, const jinja_call *call) {
    (void)c;
    return stc_jinja_bool(call->self.markup);
}

static jinja_value is_in_case(jinja_context *c, const jinja_call *call) {
    return stc_jinja_bool(
        stc_jinja_is_all(c, stc_jinja_str(c, call->self), (jinja_class)call->variant));
}

static jinja_value leaves_remainder(jinja_context *c, const jinja_call *call) {
    jinja_value remainder = stc_jinja_calculate(c, JINJA_MODULO, call->self,
                                                stc_jinja_or(call->at[0], stc_jinja_int(2)));
    return stc_jinja_bool(stc_jinja_equal(c, remainder, stc_jinja_int(call->variant)));
}

static jinja_value compares(jinja_context *c, const jinja_call *call) {
    return stc_jinja_bool(
        stc_jinja_compare(c, (jinja_operator)call->variant, call->self, call->at[0]));
}

// Whether two equal strings or lists are one object is an accident of Python's.
static jinja_value is_same(jinja_context *c, const jinja_call *call) {
    jinja_value a = call->self, b = call->at[0];
    if (a.kind != b.kind || !stc_jinja_equal(c, a, b))
        return stc_jinja_bool(false);
    bool unique = a.kind == JINJA_NONE || a.kind == JINJA_BOOL || a.kind >= JINJA_NAMESPACE ||
                  (a.kind == JINJA_INT && a.integer >= -5 && a.integer <= 256);
    if (!unique)
        stc_jinja_unsupported(c, "`sameas` between %s and its equal", stc_jinja_type_name(a));
    return stc_jinja_bool(true);
}

const jinja_builtin stc_jinja_tests[] = {
    {"!=", compares, "-", 1, JINJA_UNEQUAL},
    {"<", compares, "-", 1, JINJA_LESS},
    {"<=", compares, "-", 1, JINJA_AT_MOST},
    {"==", compares, "-", 1, JINJA_EQUAL},
    {">", compares, "-", 1, JINJA_GREATER},
    {">=", compares, "-", 1, JINJA_AT_LEAST},
    {"boolean", is_of_kind, "", 0, KIND(JINJA_BOOL)},
    {"callable", is_of_kind, "", 0, CALLABLES},
    {"defined", is_of_kind, "", 0, ~KIND(JINJA_UNDEFINED)},
    {"divisibleby", leaves_remainder, "num", 1, 0},
    {"eq", compares, "-", 1, JINJA_EQUAL},
    {"equalto", compares, "-", 1, JINJA_EQUAL},
    {"escaped", is_escaped, "", 0, 0},
    {"even", leaves_remainder, "", 0, 0},
    {"false", is_bool, "", 0, false},
    {"float", is_of_kind, "", 0, KIND(JINJA_FLOAT)},
    {"ge", compares, "-", 1, JINJA_AT_LEAST},
    {"greaterthan", compares, "-", 1, JINJA_GREATER},
    {"gt", compares, "-", 1, JINJA_GREATER},
    {"in", compares, "seq", 1, JINJA_IN},
    {"integer", is_of_kind, "", 0, KIND(JINJA_INT)},
    {"iterable", is_of_kind, "", 0, ITERABLES},
    {"le", compares, "-", 1, JINJA_AT_MOST},
    {"lessthan", compares, "-", 1, JINJA_LESS},
    {"lower", is_in_case, "", 0, JINJA_ALL_LOWER},
    {"lt", compares, "-", 1, JINJA_LESS},
    {"mapping", is_of_kind, "", 0, KIND(JINJA_DICT)},
    {"ne", compares, "-", 1, JINJA_UNEQUAL},
    {"none", is_of_kind, "", 0, KIND(JINJA_NONE)},
    {"number", is_of_kind, "", 0, KINDS(JINJA_BOOL, JINJA_FLOAT)},
    {"odd", leaves_remainder, "", 0, 1},
    {"sameas", is_same, "other", 1, 0},
    {"sequence", is_of_kind, "", 0, SEQUENCES},
    {"string", is_of_kind, "", 0, KIND(JINJA_STRING)},
    {"true", is_bool, "", 0, true},
    {"undefined", is_of_kind, "", 0, KIND(JINJA_UNDEFINED)},
    {"upper", is_in_case, "", 0, JINJA_ALL_UPPER},
    {0},
};
