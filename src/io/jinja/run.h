// The interpreter, which walks the tree.
#ifndef STC_IO_JINJA_RUN_H
#define STC_IO_JINJA_RUN_H

#include "io/jinja/syntax/tree.h"

typedef struct jinja_run {
    const jinja_value *variables; // by the template's list of them; absent where there is none
    int captures; // blocks under way whose text becomes a string, and is not the output
    bool generating;
} jinja_run;

// The slots of a scope that is running.
typedef struct jinja_frame {
    const jinja_node *scope;
    struct jinja_frame *outer;
    jinja_run *run;
    jinja_value block_text; // for the scope's filter
    bool ended;             // its slots may point to memory that has been freed
    jinja_value slots[];
} jinja_frame;

typedef struct jinja_macro {
    const jinja_node *statement;
    jinja_frame *frame; // where that ran
} jinja_macro;

typedef enum jinja_flow { JINJA_GOES_ON, JINJA_BREAKS, JINJA_CONTINUES } jinja_flow;

// ---- frames.c ----

jinja_frame *stc_jinja_new_frame(jinja_context *c, const jinja_node *scope, jinja_frame *outer);
void stc_jinja_restart_frame(jinja_context *c, jinja_frame *frame);

// Fails for a macro or a loop that has outlived its frame, in a namespace.
void stc_jinja_need_frame(jinja_context *c, const jinja_frame *frame);
void stc_jinja_assign(jinja_context *c, jinja_frame *frame, const jinja_node *target,
                      jinja_value v);

static inline jinja_value *stc_jinja_slot(jinja_frame *frame, int hops, int index) {
    for (; hops; hops--)
        frame = frame->outer;
    return &frame->slots[index];
}

// ---- evaluate.c ----

jinja_value stc_jinja_evaluate(jinja_context *c, jinja_frame *frame, const jinja_node *node);

// ---- calls.c ----

jinja_arguments stc_jinja_evaluate_arguments(jinja_context *c, jinja_frame *frame,
                                             const jinja_node *nodes);
jinja_value stc_jinja_macro(jinja_context *c, jinja_frame *frame, const jinja_node *statement);

// `caller` is absent but for a `call` block. If it `prints`, a macro writes its text in place, and
// gives an empty string.
jinja_value stc_jinja_call(jinja_context *c, jinja_frame *frame, const jinja_node *call,
                           jinja_value caller, bool prints);
void stc_jinja_run_macro(jinja_context *c, const jinja_macro *macro, jinja_arguments arguments);

// ---- execute.c ----

jinja_flow stc_jinja_execute(jinja_context *c, jinja_frame *frame, const jinja_node *statements);
jinja_flow stc_jinja_run_loop(jinja_context *c, jinja_frame *frame, const jinja_node *statement,
                              jinja_value iterable, int64_t depth);

#endif
