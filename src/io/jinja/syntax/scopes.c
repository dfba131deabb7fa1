// Jinja decides what a name means before it runs, one whole scope at a time. A scope that sets a
// name has a slot of its own for it, so nothing that it sets is seen outside. An `if` is no scope.
#include "io/jinja/syntax/tree.h"

typedef struct scope {
    jinja_context *c;
    stc_template *template;
    jinja_node *node;
    const struct scope *outer;
} scope;

// Looks from a scope outwards. Gives the slot's index, or -1.
static int find_slot(const scope *s, jinja_value name, int *out_hops) {
    for (*out_hops = 0; s; s = s->outer, ++*out_hops)
        for (int index = 0; index < s->node->slot_count; index++)
            if (stc_jinja_equal(s->c, s->node->slots[index].name, name))
                return index;
    return -1;
}

static int variable_index(const scope *s, jinja_value name) {
    jinja_value *variables = &s->template->variables;
    if (stc_jinja_is_text(name, "self"))
        stc_jinja_unsupported(s->c, "`self`");
    for (int index = 0; index < variables->size; index++)
        if (stc_jinja_equal(s->c, variables->items[index], name))
            return index;
    stc_jinja_append(s->c, variables, name);
    return variables->size - 1;
}

static void declare_name(const scope *s, const jinja_node *name, bool in_branch) {
    jinja_slot slot = {.name = name->value, .start = JINJA_STARTS_UNSET};
    slot.index = find_slot(s, name->value, &slot.hops);
    bool is_outer = slot.index >= 0, is_read = name->kind == JINJA_NODE_NAME;
    if (is_outer && (is_read || !slot.hops))
        return;
    if (name->kind != JINJA_NODE_PARAMETER && is_outer) {
        slot.start = JINJA_STARTS_AS_OUTER;
    } else if (name->kind != JINJA_NODE_PARAMETER && (is_read || in_branch)) {
        slot.start = JINJA_STARTS_AS_VARIABLE;
        slot.index = variable_index(s, name->value);
    }
    slot.hops = slot.start == JINJA_STARTS_AS_OUTER ? slot.hops : 0;
    jinja_node *node = s->node;
    node->slots = stc_jinja_grow(s->c, node->slots, node->slot_count, sizeof slot);
    node->slots[node->slot_count++] = slot;
}

static bool is_name(const jinja_node *node) {
    return node->kind == JINJA_NODE_NAME || node->kind == JINJA_NODE_VARIABLE ||
           node->kind == JINJA_NODE_PARAMETER;
}

// It stops at the scopes within.
static void declare(const scope *s, const jinja_node *nodes, bool in_branch) {
    stc_jinja_enter(s->c);
    for (const jinja_node *node = nodes; node; node = node->next) {
        s->c->line = node->line;
        if (is_name(node))
            declare_name(s, node, in_branch);
        if (node->kind == JINJA_NODE_CAPTURE && !node->target)
            declare(s, node->body->subject, in_branch);
        for (int child = 0; child < STC_COUNT(node->children) && node->kind != JINJA_NODE_SCOPE;
             child++)
            if (node->children[child])
                declare(s, node->children[child], in_branch || node->kind == JINJA_NODE_IF);
    }
    stc_jinja_leave(s->c);
}

void stc_jinja_refuse_builtin(jinja_context *c, const jinja_node *filter_or_test) {
    stc_jinja_unsupported(c, "the %s `%.*s`",
                          filter_or_test->kind == JINJA_NODE_TEST ? "test" : "filter",
                          JINJA_SHOWN(filter_or_test->value));
}

static void resolve_scope(scope s);

// As in Jinja, an unknown filter or test under a condition is a mistake only once it is reached.
static void bind(const scope *s, jinja_node *nodes, bool conditional) {
    stc_jinja_enter(s->c);
    for (jinja_node *node = nodes; node; node = node->next) {
        s->c->line = node->line;
        if (node->kind == JINJA_NODE_SCOPE) {
            resolve_scope((scope){s->c, s->template, node, s});
            continue;
        }
        if (is_name(node))
            node->index = find_slot(s, node->value, &node->hops);
        if ((node->kind == JINJA_NODE_FILTER || node->kind == JINJA_NODE_TEST) && !node->builtin &&
            !conditional)
            stc_jinja_refuse_builtin(s->c, node);
        for (int child = 0; child < STC_COUNT(node->children); child++)
            if (node->children[child])
                bind(s, node->children[child],
                     conditional || node->kind == JINJA_NODE_IF || node->kind == JINJA_NODE_CHOICE);
    }
    stc_jinja_leave(s->c);
}

static void resolve_scope(scope s) {
    jinja_node *const parts[] = {s.node->target, s.node->body, s.node->subject};
    for (const jinja_node *parameter = s.node->target; parameter; parameter = parameter->next)
        if (is_name(parameter)) // before a default can read it
            declare_name(&s, parameter, false);
    for (int part = 0; part < STC_COUNT(parts); part++)
        declare(&s, parts[part], false);
    for (int part = 0; part < STC_COUNT(parts); part++)
        bind(&s, parts[part], false);
}

void stc_jinja_resolve(jinja_context *c, stc_template *template) {
    template->variables = stc_jinja_empty(JINJA_LIST);
    resolve_scope((scope){c, template, template->root, NULL});
}

// The first node that has the name, with targets before their values; or NULL.
static const jinja_node *first_use(jinja_context *c, const jinja_node *nodes, const char *name) {
    const jinja_node *found = NULL;
    stc_jinja_enter(c);
    for (const jinja_node *node = nodes; node && !found; node = node->next) {
        stc_jinja_spend(c, 1);
        if (is_name(node) && stc_jinja_is_text(node->value, name) && node->variant == JINJA_PLAIN)
            found = node;
        if (!found && node->target)
            found = first_use(c, node->target, name);
        for (int child = 0; child < STC_COUNT(node->children) && !found; child++)
            if (node->children[child] && node->children[child] != node->target)
                found = first_use(c, node->children[child], name);
    }
    stc_jinja_leave(c);
    return found;
}

bool stc_jinja_reads(jinja_context *c, const jinja_node *nodes, const char *name) {
    const jinja_node *found = first_use(c, nodes, name);
    return found && found->kind == JINJA_NODE_NAME;
}
