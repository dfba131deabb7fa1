// The filters, tests, methods and functions that a template may call, and the attributes and items
// that it may read. There are no others, so it can reach nothing else.
#ifndef STC_IO_JINJA_BUILTINS_BUILTIN_H
#define STC_IO_JINJA_BUILTINS_BUILTIN_H

#include "io/jinja/values/iterator.h"
#include "io/jinja/values/strings.h"

typedef struct jinja_arguments {
    jinja_value values, keywords; // a tuple and a dict
} jinja_arguments;

typedef struct jinja_call {
    jinja_value self;  // what is filtered or tested, or whose method it is
    jinja_value at[4]; // by the builtin's parameters
    jinja_arguments given;
    int variant;
} jinja_call;

// A table of them ends with one that has no name.
typedef struct jinja_builtin {
    const char *name;
    jinja_value (*run)(jinja_context *c, const jinja_call *call);
    const char *parameters; // names, or - for one that takes no keyword; NULL takes any arguments
    int required;
    int variant; // tells apart those that share a `run`
} jinja_builtin;

typedef struct jinja_function {
    const jinja_builtin *builtin; // NULL for one that Python has and we do not
    jinja_value self, name;
} jinja_function;

extern const jinja_builtin stc_jinja_text_filters[], stc_jinja_number_filters[],
    stc_jinja_sequence_filters[], stc_jinja_lazy_filters[], stc_jinja_tests[], stc_jinja_methods[],
    stc_jinja_functions[];

// ---- builtin.c ----

// Each gives NULL if there is none.
const jinja_builtin *stc_jinja_builtin_named(jinja_context *c, const jinja_builtin *table,
                                             jinja_value name);
const jinja_builtin *stc_jinja_filter_named(jinja_context *c, jinja_value name);

jinja_value stc_jinja_function(jinja_context *c, const jinja_builtin *builtin, jinja_value self,
                               jinja_value name);
jinja_value stc_jinja_call_builtin(jinja_context *c, const jinja_builtin *builtin, jinja_value self,
                                   jinja_arguments arguments);

// ---- access.c ----

// What Python's types have under a name. Each set has a bit for each kind.
typedef struct jinja_attribute {
    const jinja_builtin *method;
    uint32_t callable, mutating, unsupported;
} jinja_attribute;

jinja_attribute stc_jinja_attribute_named(jinja_context *c, jinja_value name);

// `v.name` tries the attribute and then the item, and `v[key]` the other way round. `known` is
// what stc_jinja_attribute_named gives, or for an item NULL.
jinja_value stc_jinja_get_attribute(jinja_context *c, jinja_value v, jinja_value name,
                                    const jinja_attribute *known);
jinja_value stc_jinja_get_item(jinja_context *c, jinja_value v, jinja_value key,
                               const jinja_attribute *known);

// Follows a filter's `attribute` argument, such as "function.name" or 0.
jinja_value stc_jinja_follow(jinja_context *c, jinja_value v, jinja_value path,
                             jinja_value otherwise);

// The same, in lower case if it is a string and case does not count.
jinja_value stc_jinja_sort_key(jinja_context *c, jinja_value v, jinja_value path,
                               jinja_value case_sensitive);

// ---- Those that others share ----

// str.center, or with a side str.ljust and str.rjust, which fill that side.
jinja_value stc_jinja_pad(jinja_context *c, jinja_value string, jinja_value width, jinja_value fill,
                          int sides);

// A generator that gives the items of a value, once.
jinja_value stc_jinja_once(jinja_context *c, jinja_value v);

#endif
