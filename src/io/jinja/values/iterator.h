// Going over a value. Jinja's filters are lazy, and so is the condition of a `for`: it shows when
// the loop's body changes a namespace that the condition reads.
#ifndef STC_IO_JINJA_VALUES_ITERATOR_H
#define STC_IO_JINJA_VALUES_ITERATOR_H

#include "io/jinja/values/value.h"

typedef struct jinja_iterator jinja_iterator;
typedef bool jinja_generate(jinja_context *c, void *state, jinja_value *out_item);

struct jinja_iterator {
    jinja_value source;
    int64_t at;
    jinja_generate *generate; // in place of those
    void *state;
    int64_t born;
};

jinja_iterator *stc_jinja_iterate(jinja_context *c, jinja_value v);
bool stc_jinja_next(jinja_context *c, jinja_iterator *iterator, jinja_value *out_item);
jinja_value stc_jinja_generator(jinja_context *c, jinja_generate *generate, void *state);
jinja_value stc_jinja_list(jinja_context *c, jinja_value v);

// The `loop` of a `for`.
typedef struct jinja_loop {
    jinja_iterator *iterator;
    jinja_value previous, current, next; // absent where there is none, or it has not been asked for
    jinja_value last_changed;
    int64_t index, length; // each is -1 at first
    int64_t depth, born;
    const struct jinja_macro *recursion; // for a recursive one: its statement and its frame
} jinja_loop;

jinja_loop *stc_jinja_begin_loop(jinja_context *c, jinja_value iterable);
bool stc_jinja_advance_loop(jinja_context *c, jinja_loop *loop);
int64_t stc_jinja_loop_length(jinja_context *c, jinja_loop *loop);
jinja_value stc_jinja_loop_attribute(jinja_context *c, jinja_loop *loop, jinja_value name);

#endif
