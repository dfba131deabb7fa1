#include "io/jinja/syntax/parser.h"

static jinja_node *parse_statement(jinja_parser *p);

static bool at_end_of_block(const jinja_parser *p) {
    if (!stc_jinja_token_is(p->token, "{%"))
        return p->token->kind == JINJA_TOKEN_END;
    const jinja_token *name = p->token + 1;
    return stc_jinja_token_is(name, "else") || stc_jinja_token_is(name, "elif") ||
           (name->kind == JINJA_TOKEN_NAME && name->value.size >= 3 &&
            !memcmp(name->value.bytes, "end", 3));
}

static jinja_node *parse_statements(jinja_parser *p) {
    jinja_node *first = NULL;
    for (jinja_node **end = &first; !at_end_of_block(p);) {
        if (stc_jinja_accept(p, "{%")) {
            end = stc_jinja_link(end, parse_statement(p));
            stc_jinja_expect(p, "%}");
        } else if (stc_jinja_accept(p, "{{")) {
            end = stc_jinja_link(
                end, stc_jinja_node(p, JINJA_NODE_PRINT,
                                    stc_jinja_parse_tuple(p, stc_jinja_parse_expression)));
            stc_jinja_expect(p, "}}");
        } else {
            end = stc_jinja_link(
                end, stc_jinja_node(p, JINJA_NODE_PRINT,
                                    stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_advance(p))));
        }
    }
    return first;
}

// From the end of one tag to the name of the next that belongs to the same block.
static jinja_node *parse_body(jinja_parser *p, const jinja_node *block) {
    stc_jinja_accept(p, ":");
    stc_jinja_expect(p, "%}");
    stc_jinja_nest(p);
    jinja_node *body = parse_statements(p);
    p->nesting--;
    if (!stc_jinja_accept(p, "{%")) {
        p->c->line = block->line;
        stc_jinja_fail(p->c, "this block is never ended");
    }
    return body;
}

static jinja_node *scope_of(jinja_parser *p, jinja_node *targets) {
    jinja_node *scope = stc_jinja_node(p, JINJA_NODE_SCOPE, NULL);
    scope->target = targets;
    return scope;
}

// ---- Targets ----

static jinja_node *parse_name_as(jinja_parser *p, jinja_node_kind kind) {
    static const char *const constants[] = {"true", "false", "none", "True", "False", "None"};
    jinja_value name = stc_jinja_expect_name(p);
    for (int index = 0; index < STC_COUNT(constants); index++)
        if (stc_jinja_is_text(name, constants[index]))
            stc_jinja_fail(p->c, "cannot assign to `%s`", constants[index]);
    return stc_jinja_leaf(p, kind, name);
}

static jinja_node *parse_bracketed(jinja_parser *p, jinja_rule *parse_target) {
    stc_jinja_nest(p);
    jinja_node *targets = stc_jinja_parse_tuple(p, parse_target);
    stc_jinja_expect(p, ")");
    p->nesting--;
    return targets;
}

static jinja_node *parse_assigned_name(jinja_parser *p, jinja_node_kind kind) {
    jinja_node *name = parse_name_as(p, kind);
    if (p->in_for && stc_jinja_is_text(name->value, "loop"))
        stc_jinja_fail(p->c, "cannot assign to `loop` within a `for`");
    return name;
}

static jinja_node *parse_parameter(jinja_parser *p) {
    return stc_jinja_accept(p, "(") ? parse_bracketed(p, parse_parameter)
                                    : parse_assigned_name(p, JINJA_NODE_PARAMETER);
}

static jinja_node *parse_variable(jinja_parser *p) {
    return stc_jinja_accept(p, "(") ? parse_bracketed(p, parse_variable)
                                    : parse_assigned_name(p, JINJA_NODE_VARIABLE);
}

static jinja_node *parse_variable_or_member(jinja_parser *p) {
    if (p->token->kind != JINJA_TOKEN_NAME || !stc_jinja_token_is(p->token + 1, "."))
        return parse_variable(p);
    jinja_node *member = stc_jinja_node(p, JINJA_NODE_MEMBER, parse_name_as(p, JINJA_NODE_NAME));
    stc_jinja_advance(p);
    member->value = stc_jinja_expect_name(p);
    return member;
}

// ---- Statements, each from after its name ----

static void parse_if(jinja_parser *p, jinja_node *node) {
    jinja_node **end = &node->body;
    for (bool is_else = false, more = true; more;) {
        jinja_node *branch = stc_jinja_node(p, JINJA_NODE_BRANCH, NULL);
        branch->condition = is_else ? NULL : stc_jinja_parse_tuple(p, stc_jinja_parse_or);
        branch->body = parse_body(p, node);
        end = stc_jinja_link(end, branch);
        more = !is_else && (stc_jinja_accept(p, "elif") || (is_else = stc_jinja_accept(p, "else")));
    }
    stc_jinja_expect(p, "endif");
}

// The body's scope has two targets: the statement's, and `loop`.
static void parse_for(jinja_parser *p, jinja_node *node) {
    bool was_in_for = p->in_for, might_break = p->may_break;
    p->in_for = true;
    jinja_parser at_target = *p;
    node->body = scope_of(p, stc_jinja_parse_tuple(p, parse_parameter));
    node->body->target->next = stc_jinja_leaf(p, JINJA_NODE_PARAMETER, stc_jinja_text("loop"));
    stc_jinja_expect(p, "in");
    node->subject = stc_jinja_parse_tuple(p, stc_jinja_parse_or);
    if (stc_jinja_accept(p, "if")) {
        node->condition = scope_of(p, stc_jinja_parse_tuple(&at_target, parse_parameter));
        node->condition->subject = stc_jinja_parse_expression(p);
    }
    node->variant = stc_jinja_accept(p, "recursive");
    p->may_break = true;
    node->body->body = parse_body(p, node);
    p->may_break = might_break && !node->variant;
    if (stc_jinja_accept(p, "else")) {
        node->otherwise = scope_of(p, NULL);
        node->otherwise->body = parse_body(p, node);
    }
    stc_jinja_expect(p, "endfor");
    p->in_for = was_in_for;
    p->may_break = might_break;
}

static void parse_loop_control(jinja_parser *p, jinja_node *node) {
    if (!p->may_break)
        stc_jinja_fail(
            p->c,
            "`%s` is outside a loop, or within a macro or a `generation` block that is inside one",
            node->kind == JINJA_NODE_BREAK ? "break" : "continue");
}

static void parse_capture(jinja_parser *p, jinja_node *node, jinja_node *filter,
                          const char *ending) {
    node->kind = JINJA_NODE_CAPTURE;
    node->body = scope_of(p, NULL);
    while (stc_jinja_accept(p, "|"))
        filter = stc_jinja_parse_filter(p, filter);
    node->body->subject = filter;
    node->body->body = parse_body(p, node);
    stc_jinja_expect(p, ending);
}

static void parse_set(jinja_parser *p, jinja_node *node) {
    node->target = stc_jinja_parse_tuple(p, parse_variable_or_member);
    if (stc_jinja_accept(p, "="))
        node->subject = stc_jinja_parse_tuple(p, stc_jinja_parse_expression);
    else
        parse_capture(p, node, NULL, "endset");
}

static void parse_filter_block(jinja_parser *p, jinja_node *node) {
    parse_capture(p, node, stc_jinja_parse_filter(p, NULL), "endfilter");
}

static void parse_with(jinja_parser *p, jinja_node *node) {
    node->body = scope_of(p, NULL);
    for (jinja_node **targets = &node->body->target, **values = &node->arguments;
         !stc_jinja_token_is(p->token, "%}");) {
        if (values != &node->arguments)
            stc_jinja_expect(p, ",");
        targets = stc_jinja_link(targets, stc_jinja_parse_tuple(p, parse_parameter));
        stc_jinja_expect(p, "=");
        values = stc_jinja_link(values, stc_jinja_parse_expression(p));
    }
    node->body->body = parse_body(p, node);
    stc_jinja_expect(p, "endwith");
}

static void parse_print(jinja_parser *p, jinja_node *node) {
    node->subject = stc_jinja_parse_expression(p);
}

// ---- Macros ----

// The end of the list, or NULL if it has a parameter of the name.
static jinja_node **end_unless_named(jinja_parser *p, jinja_node **parameters, jinja_value name) {
    for (; *parameters; parameters = &(*parameters)->next)
        if (stc_jinja_equal(p->c, (*parameters)->value, name))
            return NULL;
    return parameters;
}

// After the opening bracket.
static jinja_node *parse_signature(jinja_parser *p) {
    jinja_node *first = NULL;
    for (bool has_default = false; !stc_jinja_accept(p, ")");) {
        if (first)
            stc_jinja_expect(p, ",");
        jinja_node *parameter = parse_name_as(p, JINJA_NODE_PARAMETER);
        jinja_node **end = end_unless_named(p, &first, parameter->value);
        if (!end)
            stc_jinja_fail(p->c, "two parameters are named `%.*s`", JINJA_SHOWN(parameter->value));
        if (stc_jinja_accept(p, "="))
            parameter->subject = stc_jinja_parse_expression(p);
        else if (has_default)
            stc_jinja_fail(p->c, "a parameter without a default follows one that has one");
        has_default = parameter->subject != NULL;
        stc_jinja_link(end, parameter);
    }
    return first;
}

static void parse_macro_body(jinja_parser *p, jinja_node *node, jinja_node *parameters,
                             const char *ending) {
    static const char *const special[] = {
        [JINJA_CALLER] = "caller", [JINJA_VARARGS] = "varargs", [JINJA_KWARGS] = "kwargs"};
    jinja_node *scope = node->body = scope_of(p, parameters);
    bool might_break = p->may_break;
    p->may_break = false;
    scope->body = parse_body(p, node);
    p->may_break = might_break;
    stc_jinja_expect(p, ending);
    for (int role = JINJA_CALLER; role <= JINJA_KWARGS; role++) {
        jinja_node **end = end_unless_named(p, &scope->target, stc_jinja_text(special[role]));
        if (end && stc_jinja_reads(p->c, scope->body, special[role])) {
            *end = stc_jinja_leaf(p, JINJA_NODE_PARAMETER, stc_jinja_text(special[role]));
            (*end)->variant = role;
        }
    }
}

static void parse_macro(jinja_parser *p, jinja_node *node) {
    node->target = parse_name_as(p, JINJA_NODE_VARIABLE);
    stc_jinja_expect(p, "(");
    parse_macro_body(p, node, parse_signature(p), "endmacro");
}

static void parse_call_block(jinja_parser *p, jinja_node *node) {
    jinja_node *parameters = stc_jinja_accept(p, "(") ? parse_signature(p) : NULL;
    node->subject = stc_jinja_parse_expression(p);
    if (node->subject->kind != JINJA_NODE_CALL)
        stc_jinja_fail(p->c, "`call` must be followed by a call");
    parse_macro_body(p, node, parameters, "endcall");
}

static void parse_generation(jinja_parser *p, jinja_node *node) {
    p->template->has_generation_blocks = true;
    parse_macro_body(p, node, NULL, "endgeneration");
}

static jinja_node *parse_statement(jinja_parser *p) {
    static const struct {
        const char *name;
        jinja_node_kind kind;
        void (*parse)(jinja_parser *p, jinja_node *node);
    } statements[] = {
        {"if", JINJA_NODE_IF, parse_if},
        {"for", JINJA_NODE_FOR, parse_for},
        {"break", JINJA_NODE_BREAK, parse_loop_control},
        {"continue", JINJA_NODE_CONTINUE, parse_loop_control},
        {"set", JINJA_NODE_SET, parse_set},
        {"filter", JINJA_NODE_CAPTURE, parse_filter_block},
        {"with", JINJA_NODE_WITH, parse_with},
        {"print", JINJA_NODE_PRINT, parse_print},
        {"macro", JINJA_NODE_MACRO, parse_macro},
        {"call", JINJA_NODE_CALL_BLOCK, parse_call_block},
        {"generation", JINJA_NODE_GENERATION, parse_generation},
    };
    jinja_value name = stc_jinja_expect_name(p);
    for (int index = 0; index < STC_COUNT(statements); index++) {
        if (stc_jinja_is_text(name, statements[index].name)) {
            jinja_node *node = stc_jinja_node(p, statements[index].kind, NULL);
            statements[index].parse(p, node);
            return node;
        }
    }
    stc_jinja_unsupported(p->c, "the tag `%.*s`", JINJA_SHOWN(name));
}

void stc_jinja_parse(jinja_context *c, const char *source, int64_t size, stc_template *template) {
    jinja_parser p = {.c = c, .template = template, .token = stc_jinja_tokenize(c, source, size)};
    c->line = 1;
    template->root = scope_of(&p, NULL);
    template->root->body = parse_statements(&p);
    if (stc_jinja_accept(&p, "{%"))
        stc_jinja_fail(c, "`%.*s` belongs to no block", JINJA_SHOWN(p.token->value));
}
