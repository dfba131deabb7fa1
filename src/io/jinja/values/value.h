// Python's values, as a template sees them. Only namespaces, generators and loops ever change, so
// strings and lists share their contents with whatever they were cut from.
#ifndef STC_IO_JINJA_VALUES_VALUE_H
#define STC_IO_JINJA_VALUES_VALUE_H

#include "io/jinja/values/context.h"

typedef enum jinja_kind {
    JINJA_ABSENT, // an argument that was not given
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST, // from here to JINJA_ITEMS, each has `items`
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_KEYS,
    JINJA_VALUES,
    JINJA_ITEMS,
    JINJA_DICT, // `items` has each key and then its value
    JINJA_NAMESPACE,
    JINJA_GENERATOR,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION,
} jinja_kind;

typedef struct jinja_value {
    uint8_t kind;
    bool markup; // a string that `safe` or `escape` gave, which escapes what is added to it
    bool room_after, room_before; // which stc_jinja_concatenate leaves
    int32_t size;                 // in bytes, items or keys
    union {
        int64_t integer;   // also a bool's
        double real;       // always finite
        const char *bytes; // valid UTF-8; for an undefined value, the name that was not found
        const struct jinja_value *items;
        struct jinja_namespace *namespace;
        struct jinja_iterator *generator;
        struct jinja_loop *loop;
        const struct jinja_macro *macro;
        const struct jinja_function *function;
    };
} jinja_value;

typedef struct jinja_namespace {
    jinja_value attributes; // a dict
    int64_t born;
} jinja_namespace;

// For "%.*s", of a string or of an undefined value's name.
#define JINJA_SHOWN(string) ((string).size < 200 ? (string).size : 200), (string).bytes

static inline jinja_value stc_jinja_none(void) {
    return (jinja_value){.kind = JINJA_NONE};
}

static inline jinja_value stc_jinja_bool(bool truth) {
    return (jinja_value){.kind = JINJA_BOOL, .integer = truth};
}

static inline jinja_value stc_jinja_int(int64_t integer) {
    return (jinja_value){.kind = JINJA_INT, .integer = integer};
}

static inline jinja_value stc_jinja_string(const char *bytes, int64_t size) {
    return (jinja_value){.kind = JINJA_STRING, .size = (int32_t)size, .bytes = bytes};
}

static inline jinja_value stc_jinja_text(const char *text) {
    return stc_jinja_string(text, (int64_t)strlen(text));
}

static inline jinja_value stc_jinja_marked(jinja_value string, bool markup) {
    string.markup = markup;
    return string;
}

static inline jinja_value stc_jinja_undefined(jinja_value name) {
    if (name.kind != JINJA_STRING)
        name = stc_jinja_text("");
    return (jinja_value){.kind = JINJA_UNDEFINED, .size = name.size, .bytes = name.bytes};
}

static inline jinja_value stc_jinja_sequence(jinja_kind kind, const jinja_value *items,
                                             int64_t count) {
    return (jinja_value){.kind = (uint8_t)kind, .size = (int32_t)count, .items = items};
}

static inline jinja_value stc_jinja_empty(jinja_kind kind) {
    return stc_jinja_sequence(kind, NULL, 0);
}

static inline const jinja_value *stc_jinja_pair(jinja_value dict, int64_t index) {
    return &dict.items[2 * index];
}

static inline bool stc_jinja_is_whole(jinja_value v) {
    return v.kind == JINJA_BOOL || v.kind == JINJA_INT;
}

static inline bool stc_jinja_is_number(jinja_value v) {
    return stc_jinja_is_whole(v) || v.kind == JINJA_FLOAT;
}

static inline bool stc_jinja_has_items(jinja_value v) {
    return v.kind >= JINJA_LIST && v.kind <= JINJA_ITEMS;
}

static inline bool stc_jinja_is_indexed(jinja_value v) {
    return v.kind >= JINJA_STRING && v.kind <= JINJA_RANGE;
}

// Neither left out nor None.
static inline bool stc_jinja_is_given(jinja_value v) {
    return v.kind != JINJA_ABSENT && v.kind != JINJA_NONE;
}

static inline bool stc_jinja_is_text(jinja_value v, const char *text) {
    return v.kind == JINJA_STRING && (size_t)v.size == strlen(text) &&
           !memcmp(v.bytes, text, (size_t)v.size);
}

static inline jinja_value stc_jinja_or(jinja_value argument, jinja_value otherwise) {
    return argument.kind == JINJA_ABSENT ? otherwise : argument;
}

// ---- value.c ----

jinja_value stc_jinja_float(jinja_context *c, double real);
const char *stc_jinja_type_name(jinja_value v);
bool stc_jinja_truth(jinja_context *c, jinja_value v);

// Fails with "cannot <verb> a list", or by naming what is undefined.
_Noreturn void stc_jinja_cannot(jinja_context *c, const char *verb, jinja_value v);
int64_t stc_jinja_need_int(jinja_context *c, jinja_value v);
double stc_jinja_need_real(jinja_context *c, jinja_value v);
jinja_value stc_jinja_need_string(jinja_context *c, jinja_value v);

// Moves what was written from `start` on into a string.
jinja_value stc_jinja_take(jinja_context *c, int64_t start);

// These build a list or a dict that began as stc_jinja_empty, and that nothing else holds yet.
void stc_jinja_append(jinja_context *c, jinja_value *list, jinja_value item);
void stc_jinja_put(jinja_context *c, jinja_value *dict, jinja_value key, jinja_value v);

// NULL if it has no such key.
const jinja_value *stc_jinja_find(jinja_context *c, jinja_value dict, jinja_value key);
bool stc_jinja_is_hashable(jinja_context *c, jinja_value v);
void stc_jinja_need_hashable(jinja_context *c, jinja_value v);
jinja_value stc_jinja_view(jinja_context *c, jinja_value dict, jinja_kind kind);
void stc_jinja_set_attribute(jinja_context *c, jinja_namespace *namespace, jinja_value name,
                             jinja_value v);

// ---- compare.c ----

typedef enum jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_JOIN,
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
} jinja_operator;

bool stc_jinja_equal(jinja_context *c, jinja_value a, jinja_value b);

// For the operators from JINJA_EQUAL on.
bool stc_jinja_compare(jinja_context *c, jinja_operator op, jinja_value a, jinja_value b);

// ---- arithmetic.c ----

// For the operators before JINJA_EQUAL.
jinja_value stc_jinja_calculate(jinja_context *c, jinja_operator op, jinja_value a, jinja_value b);
jinja_value stc_jinja_negate(jinja_context *c, jinja_value v);
jinja_value stc_jinja_truncate(jinja_context *c, double real);

// ---- print.c ----

// Python's str() and repr().
void stc_jinja_write_str(jinja_context *c, jinja_value v);
void stc_jinja_write_repr(jinja_context *c, jinja_value v);

// A string stays as it is, markup or not.
jinja_value stc_jinja_str(jinja_context *c, jinja_value v);
jinja_value stc_jinja_escape(jinja_context *c, jinja_value v);

// ---- numbers.c ----

void stc_jinja_write_int(jinja_context *c, int64_t integer);
void stc_jinja_write_float(jinja_context *c, double real);

// As "%.*f" would in the C locale.
jinja_value stc_jinja_fixed(jinja_context *c, double real, int64_t decimals);

// Python's int() and float() of a string. They give false for one that is no number.
bool stc_jinja_read_int(jinja_context *c, jinja_value string, int base, int64_t *out_integer);
bool stc_jinja_read_float(jinja_context *c, jinja_value string, double *out_real);

// ---- format.c ----

// Python's `format % values`, and format.format(*values, **keywords).
jinja_value stc_jinja_percent_format(jinja_context *c, jinja_value format, jinja_value values);
jinja_value stc_jinja_brace_format(jinja_context *c, jinja_value format, jinja_value values,
                                   jinja_value keywords);

// ---- json.c ----

// It shares the JSON's strings.
jinja_value stc_jinja_from_json(jinja_context *c, const json_t *json);

typedef struct jinja_json_style {
    jinja_value indent; // a string, or None for one line
    jinja_value comma, colon;
    bool ascii, sorted;
} jinja_json_style;

jinja_value stc_jinja_to_json(jinja_context *c, jinja_value v, const jinja_json_style *style);

// ---- sequence.c ----

int64_t stc_jinja_length(jinja_context *c, jinja_value v);

// Undefined if the index is past either end.
jinja_value stc_jinja_at(jinja_context *c, jinja_value indexed, int64_t index);
jinja_value stc_jinja_slice(jinja_context *c, jinja_value v, jinja_value start, jinja_value stop,
                            jinja_value step);

// Of two strings, lists or tuples. Adding to one end of the last result again and again takes
// linear time and memory.
jinja_value stc_jinja_concatenate(jinja_context *c, jinja_value a, jinja_value b);
jinja_value stc_jinja_repeat(jinja_context *c, jinja_value v, int64_t times);

// A list of the items in the order of their keys, and in their own where those are equal.
jinja_value stc_jinja_sort(jinja_context *c, jinja_value items, jinja_value keys, bool reverse);

#endif
