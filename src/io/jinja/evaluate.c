#include "io/jinja/run.h"

static jinja_value make_dict(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    jinja_value dict = stc_jinja_empty(JINJA_DICT);
    for (const jinja_node *key = node->arguments; key; key = key->next->next) {
        jinja_value name = stc_jinja_evaluate(c, frame, key);
        stc_jinja_put(c, &dict, name, stc_jinja_evaluate(c, frame, key->next));
    }
    return dict;
}

static jinja_value make_sequence(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    jinja_value sequence = stc_jinja_evaluate_arguments(c, frame, node->arguments).values;
    sequence.kind = (uint8_t)node->variant;
    return sequence;
}

static jinja_value slice(jinja_context *c, jinja_frame *frame, const jinja_node *node,
                         jinja_value subject) {
    jinja_value start = stc_jinja_evaluate(c, frame, node->arguments);
    jinja_value stop = stc_jinja_evaluate(c, frame, node->arguments->next);
    return stc_jinja_slice(c, subject, start, stop,
                           stc_jinja_evaluate(c, frame, node->arguments->next->next));
}

static jinja_value signed_value(jinja_context *c, const jinja_node *node, jinja_value v) {
    if (node->variant == JINJA_SUBTRACT)
        return stc_jinja_negate(c, v);
    return stc_jinja_is_whole(v) ? stc_jinja_int(v.integer)
                                 : stc_jinja_float(c, stc_jinja_need_real(c, v));
}

static bool compare(jinja_context *c, jinja_frame *frame, const jinja_node *node,
                    jinja_value left) {
    for (const jinja_node *operand = node->arguments; operand; operand = operand->next) {
        stc_jinja_spend(c, 1);
        jinja_value right = stc_jinja_evaluate(c, frame, operand->subject);
        if (!stc_jinja_compare(c, (jinja_operator)operand->variant, left, right))
            return false;
        left = right;
    }
    return true;
}

static jinja_value apply(jinja_context *c, jinja_frame *frame, const jinja_node *node,
                         jinja_value subject) {
    switch (node->kind) {
    case JINJA_NODE_ATTRIBUTE:
        return stc_jinja_get_attribute(c, subject, node->value, &node->attribute);
    case JINJA_NODE_ITEM:
        return stc_jinja_get_item(c, subject, stc_jinja_evaluate(c, frame, node->arguments),
                                  node->arguments->kind == JINJA_NODE_CONSTANT ? &node->attribute
                                                                               : NULL);
    case JINJA_NODE_SLICE:
        return slice(c, frame, node, subject);
    case JINJA_NODE_NOT:
        return stc_jinja_bool(!stc_jinja_truth(c, subject));
    case JINJA_NODE_SIGN:
        return signed_value(c, node, subject);
    case JINJA_NODE_AND:
    case JINJA_NODE_OR:
        return stc_jinja_truth(c, subject) == (node->kind == JINJA_NODE_OR)
                   ? subject
                   : stc_jinja_evaluate(c, frame, node->arguments);
    case JINJA_NODE_ARITHMETIC:
        return stc_jinja_calculate(c, (jinja_operator)node->variant, subject,
                                   stc_jinja_evaluate(c, frame, node->arguments));
    case JINJA_NODE_COMPARISON:
        return stc_jinja_bool(compare(c, frame, node, subject));
    default:
        if (!node->builtin)
            stc_jinja_refuse_builtin(c, node);
        return stc_jinja_call_builtin(c, node->builtin, subject,
                                      stc_jinja_evaluate_arguments(c, frame, node->arguments));
    }
}

static jinja_value evaluate_compound(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    switch (node->kind) {
    case JINJA_NODE_SEQUENCE:
        return make_sequence(c, frame, node);
    case JINJA_NODE_DICT:
        return make_dict(c, frame, node);
    case JINJA_NODE_CHOICE:
        node = stc_jinja_truth(c, stc_jinja_evaluate(c, frame, node->condition)) ? node->subject
                                                                                 : node->otherwise;
        return node ? stc_jinja_evaluate(c, frame, node) : stc_jinja_undefined(stc_jinja_none());
    case JINJA_NODE_CALL:
        return stc_jinja_call(c, frame, node, (jinja_value){0}, false);
    default:
        return apply(c, frame, node,
                     node->subject ? stc_jinja_evaluate(c, frame, node->subject)
                                   : frame->block_text);
    }
}

jinja_value stc_jinja_evaluate(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    if (node->kind == JINJA_NODE_CONSTANT)
        return node->value;
    if (node->kind == JINJA_NODE_NAME) {
        const jinja_value *slot = stc_jinja_slot(frame, node->hops, node->index);
        stc_jinja_spend(c, node->hops / 4);
        return slot->kind == JINJA_ABSENT ? stc_jinja_undefined(node->value) : *slot;
    }
    int line = c->line;
    c->line = node->line;
    stc_jinja_enter(c);
    jinja_value result = evaluate_compound(c, frame, node);
    stc_jinja_leave(c);
    c->line = line;
    return result;
}
