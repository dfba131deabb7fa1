#include "io/jinja/run.h"

static void add_keyword(jinja_context *c, jinja_value *keywords, jinja_value name, jinja_value v) {
    int count = keywords->size;
    stc_jinja_put(c, keywords, stc_jinja_need_string(c, name), v);
    if (keywords->size == count)
        stc_jinja_fail(c, "the argument `%.*s` is given twice", JINJA_SHOWN(name));
}

static void spread(jinja_context *c, jinja_arguments *arguments, jinja_value v, bool as_keywords) {
    if (as_keywords && v.kind != JINJA_DICT)
        stc_jinja_cannot(c, "take keywords from", v);
    if (as_keywords) {
        for (int index = 0; index < v.size; index++)
            add_keyword(c, &arguments->keywords, stc_jinja_pair(v, index)[0],
                        stc_jinja_pair(v, index)[1]);
        return;
    }
    jinja_iterator *iterator = stc_jinja_iterate(c, v);
    for (jinja_value item; stc_jinja_next(c, iterator, &item);)
        stc_jinja_append(c, &arguments->values, item);
}

jinja_arguments stc_jinja_evaluate_arguments(jinja_context *c, jinja_frame *frame,
                                             const jinja_node *nodes) {
    jinja_arguments arguments = {stc_jinja_empty(JINJA_TUPLE), stc_jinja_empty(JINJA_DICT)};
    for (const jinja_node *node = nodes; node; node = node->next) {
        stc_jinja_spend(c, 1);
        if (node->kind == JINJA_NODE_KEYWORD)
            add_keyword(c, &arguments.keywords, node->value,
                        stc_jinja_evaluate(c, frame, node->subject));
        else if (node->kind == JINJA_NODE_SPREAD)
            spread(c, &arguments, stc_jinja_evaluate(c, frame, node->subject),
                   node->variant == JINJA_DICT);
        else
            stc_jinja_append(c, &arguments.values, stc_jinja_evaluate(c, frame, node));
    }
    return arguments;
}

// ---- Macros ----

jinja_value stc_jinja_macro(jinja_context *c, jinja_frame *frame, const jinja_node *statement) {
    return (jinja_value){.kind = JINJA_MACRO, .macro = JINJA_NEW(c, jinja_macro, statement, frame)};
}

// Takes a keyword out of the dict. Absent if it has none of the name.
static jinja_value take_keyword(jinja_context *c, jinja_value *keywords, jinja_value name) {
    const jinja_value *found = stc_jinja_find(c, *keywords, name);
    if (!found)
        return (jinja_value){0};
    jinja_value *rest = stc_jinja_allocate(c, keywords->size - 1, 2 * sizeof *rest), *end = rest;
    for (int index = 0; index < keywords->size; index++) {
        const jinja_value *pair = stc_jinja_pair(*keywords, index);
        if (pair + 1 != found) {
            *end++ = pair[0];
            *end++ = pair[1];
        }
    }
    *keywords = stc_jinja_sequence(JINJA_DICT, rest, keywords->size - 1);
    return *found;
}

static jinja_value take_argument(jinja_context *c, jinja_arguments *left,
                                 const jinja_node *parameter) {
    jinja_value taken;
    if (parameter->variant == JINJA_VARARGS) {
        taken = left->values;
        left->values = stc_jinja_empty(JINJA_TUPLE);
    } else if (parameter->variant == JINJA_KWARGS) {
        taken = left->keywords;
        left->keywords = stc_jinja_empty(JINJA_DICT);
    } else if (parameter->variant == JINJA_PLAIN && left->values.size) {
        taken = *left->values.items++;
        left->values.size--;
    } else {
        taken = take_keyword(c, &left->keywords, parameter->value);
    }
    return parameter->variant == JINJA_CALLER && taken.kind == JINJA_NONE ? (jinja_value){0}
                                                                          : taken;
}

void stc_jinja_run_macro(jinja_context *c, const jinja_macro *macro, jinja_arguments arguments) {
    const jinja_node *scope = macro->statement->body;
    stc_jinja_need_frame(c, macro->frame);
    jinja_frame *frame = stc_jinja_new_frame(c, scope, macro->frame);
    for (const jinja_node *parameter = scope->target; parameter; parameter = parameter->next)
        frame->slots[parameter->index] = take_argument(c, &arguments, parameter);
    if (arguments.values.size)
        stc_jinja_fail(c, "the macro of line %d is given too many arguments",
                       macro->statement->line);
    if (arguments.keywords.size)
        stc_jinja_fail(c, "the macro of line %d does not take the keyword `%.*s`",
                       macro->statement->line, JINJA_SHOWN(arguments.keywords.items[0]));
    for (const jinja_node *parameter = scope->target; parameter; parameter = parameter->next)
        if (parameter->subject && frame->slots[parameter->index].kind == JINJA_ABSENT)
            frame->slots[parameter->index] = stc_jinja_evaluate(c, frame, parameter->subject);
    stc_jinja_execute(c, frame, scope->body);
    frame->ended = true;
}

static void recur(jinja_context *c, const jinja_loop *loop, jinja_arguments arguments) {
    if (!loop->recursion)
        stc_jinja_fail(c, "only a loop that is marked `recursive` can be called");
    if (arguments.values.size != 1 || arguments.keywords.size)
        stc_jinja_fail(c, "`loop` takes one argument");
    stc_jinja_need_frame(c, loop->recursion->frame);
    stc_jinja_run_loop(c, loop->recursion->frame, loop->recursion->statement,
                       arguments.values.items[0], loop->depth + 1);
}

// ---- Calls ----

static jinja_value evaluate_callee(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    jinja_value callee = stc_jinja_evaluate(c, frame, node);
    if (callee.kind == JINJA_UNDEFINED && node->kind == JINJA_NODE_ATTRIBUTE &&
        node->attribute.mutating)
        stc_jinja_fail(c,
                       "cannot call `%.*s`: transformers lets no template change a list or a dict",
                       JINJA_SHOWN(node->value));
    if (callee.kind != JINJA_FUNCTION && callee.kind != JINJA_MACRO && callee.kind != JINJA_LOOP)
        stc_jinja_cannot(c, "call", callee);
    if (callee.kind == JINJA_FUNCTION &&
        !(callee.function->builtin && callee.function->builtin->run))
        stc_jinja_unsupported(c, "`%.*s()`", JINJA_SHOWN(callee.function->name));
    return callee;
}

jinja_value stc_jinja_call(jinja_context *c, jinja_frame *frame, const jinja_node *call,
                           jinja_value caller, bool prints) {
    jinja_value callee = evaluate_callee(c, frame, call->subject);
    jinja_arguments arguments = stc_jinja_evaluate_arguments(c, frame, call->arguments);
    if (caller.kind != JINJA_ABSENT)
        add_keyword(c, &arguments.keywords, stc_jinja_text("caller"), caller);
    if (callee.kind == JINJA_FUNCTION)
        return stc_jinja_call_builtin(c, callee.function->builtin, callee.function->self,
                                      arguments);
    int64_t start = c->text->size;
    frame->run->captures += !prints;
    if (callee.kind == JINJA_MACRO)
        stc_jinja_run_macro(c, callee.macro, arguments);
    else
        recur(c, callee.loop, arguments);
    frame->run->captures -= !prints;
    return prints ? stc_jinja_text("") : stc_jinja_take(c, start);
}
