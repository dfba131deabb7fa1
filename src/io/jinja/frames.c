#include "io/jinja/run.h"

jinja_frame *stc_jinja_new_frame(jinja_context *c, const jinja_node *scope, jinja_frame *outer) {
    jinja_frame *frame =
        stc_jinja_allocate(c, 1, sizeof *frame + (size_t)scope->slot_count * sizeof(jinja_value));
    *frame = (jinja_frame){.scope = scope, .outer = outer, .run = outer->run};
    stc_jinja_restart_frame(c, frame);
    return frame;
}

void stc_jinja_restart_frame(jinja_context *c, jinja_frame *frame) {
    frame->ended = false;
    for (int index = 0; index < frame->scope->slot_count; index++) {
        const jinja_slot *slot = &frame->scope->slots[index];
        stc_jinja_spend(c, 1 + slot->hops / 4);
        if (slot->start == JINJA_STARTS_AS_OUTER)
            frame->slots[index] = *stc_jinja_slot(frame, slot->hops, slot->index);
        else if (slot->start == JINJA_STARTS_AS_VARIABLE)
            frame->slots[index] = frame->run->variables[slot->index];
        else
            frame->slots[index] = (jinja_value){0};
    }
}

void stc_jinja_need_frame(jinja_context *c, const jinja_frame *frame) {
    for (; frame; frame = frame->outer) {
        stc_jinja_spend(c, 1);
        if (frame->ended)
            stc_jinja_unsupported(c,
                                  "using a macro or a loop after the block that made it has ended");
    }
}

static void unpack(jinja_context *c, jinja_frame *frame, const jinja_node *targets, jinja_value v) {
    jinja_value list = stc_jinja_list(c, v);
    int count = 0;
    for (const jinja_node *target = targets; target; target = target->next)
        count++;
    if (count != list.size)
        stc_jinja_fail(c, "cannot unpack %s of length %d into %d names", stc_jinja_type_name(v),
                       list.size, count);
    stc_jinja_enter(c);
    stc_jinja_spend(c, count);
    for (const jinja_value *item = list.items; targets; targets = targets->next)
        stc_jinja_assign(c, frame, targets, *item++);
    stc_jinja_leave(c);
}

void stc_jinja_assign(jinja_context *c, jinja_frame *frame, const jinja_node *target,
                      jinja_value v) {
    if (target->kind == JINJA_NODE_SEQUENCE) {
        unpack(c, frame, target->arguments, v);
    } else if (target->kind == JINJA_NODE_MEMBER) {
        jinja_value owner = stc_jinja_evaluate(c, frame, target->subject);
        if (owner.kind != JINJA_NAMESPACE)
            stc_jinja_cannot(c, "set an attribute of", owner);
        stc_jinja_set_attribute(c, owner.namespace, target->value, v);
    } else {
        frame->slots[target->index] = v;
    }
}
