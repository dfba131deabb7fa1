// From the tightest binding to the loosest. It is not Python's order: ~ binds tighter than +, a
// sign tighter than **, and a filter tighter than either.
#include "io/jinja/syntax/parser.h"

static jinja_node *nested(jinja_parser *p, jinja_rule *parse) {
    stc_jinja_nest(p);
    jinja_node *node = parse(p);
    p->nesting--;
    return node;
}

static jinja_node *variant_of(jinja_node *node, int variant) {
    node->variant = variant;
    return node;
}

jinja_node *stc_jinja_parse_tuple(jinja_parser *p, jinja_rule *parse_item) {
    jinja_node *first = parse_item(p);
    if (!stc_jinja_token_is(p->token, ","))
        return first;
    jinja_node *tuple = variant_of(stc_jinja_node(p, JINJA_NODE_SEQUENCE, NULL), JINJA_TUPLE);
    jinja_node **end = stc_jinja_link(&tuple->arguments, first);
    while (stc_jinja_accept(p, ",") && p->token->kind != JINJA_TOKEN_CLOSING &&
           !stc_jinja_token_is(p->token, ")"))
        end = stc_jinja_link(end, parse_item(p));
    return tuple;
}

static jinja_node *parse_name(jinja_parser *p) {
    jinja_value name = stc_jinja_advance(p);
    if (stc_jinja_is_text(name, "true") || stc_jinja_is_text(name, "True"))
        return stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_bool(true));
    if (stc_jinja_is_text(name, "false") || stc_jinja_is_text(name, "False"))
        return stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_bool(false));
    if (stc_jinja_is_text(name, "none") || stc_jinja_is_text(name, "None"))
        return stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_none());
    return stc_jinja_leaf(p, JINJA_NODE_NAME, name);
}

static bool at_literal(const jinja_parser *p, jinja_kind kind) {
    return p->token->kind == JINJA_TOKEN_LITERAL && p->token->value.kind == kind;
}

static jinja_node *parse_literal(jinja_parser *p) {
    jinja_node *node = stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_advance(p));
    while (node->value.kind == JINJA_STRING && at_literal(p, JINJA_STRING))
        node->value = stc_jinja_concatenate(p->c, node->value, stc_jinja_advance(p));
    node->value.room_after = node->value.room_before = false; // threads share it
    return node;
}

static jinja_node *parse_collection(jinja_parser *p, jinja_node_kind kind, const char *closing) {
    jinja_node *node = variant_of(stc_jinja_node(p, kind, NULL), JINJA_LIST);
    for (jinja_node **end = &node->arguments;
         stc_jinja_has_item(p, end == &node->arguments, closing);) {
        end = stc_jinja_link(end, stc_jinja_parse_expression(p));
        if (kind == JINJA_NODE_DICT) {
            stc_jinja_expect(p, ":");
            end = stc_jinja_link(end, stc_jinja_parse_expression(p));
        }
    }
    return node;
}

static jinja_node *parse_primary(jinja_parser *p) {
    if (p->token->kind == JINJA_TOKEN_NAME)
        return parse_name(p);
    if (p->token->kind == JINJA_TOKEN_LITERAL)
        return parse_literal(p);
    if (stc_jinja_accept(p, "["))
        return parse_collection(p, JINJA_NODE_SEQUENCE, "]");
    if (stc_jinja_accept(p, "{"))
        return parse_collection(p, JINJA_NODE_DICT, "}");
    if (!stc_jinja_accept(p, "("))
        stc_jinja_unexpected(p, "an expression");
    if (stc_jinja_accept(p, ")"))
        return stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_empty(JINJA_TUPLE));
    jinja_node *node = stc_jinja_parse_tuple(p, stc_jinja_parse_expression);
    stc_jinja_expect(p, ")");
    return node;
}

// ---- What follows a value ----

static jinja_node *parse_argument(jinja_parser *p) {
    bool keywords = stc_jinja_accept(p, "**");
    if (keywords || stc_jinja_accept(p, "*"))
        return variant_of(stc_jinja_node(p, JINJA_NODE_SPREAD, stc_jinja_parse_expression(p)),
                          keywords ? JINJA_DICT : JINJA_LIST);
    if (p->token->kind != JINJA_TOKEN_NAME || !stc_jinja_token_is(p->token + 1, "="))
        return stc_jinja_parse_expression(p);
    jinja_node *keyword = stc_jinja_leaf(p, JINJA_NODE_KEYWORD, stc_jinja_advance(p));
    stc_jinja_advance(p);
    keyword->subject = stc_jinja_parse_expression(p);
    return keyword;
}

// After the opening bracket.
static jinja_node *parse_arguments(jinja_parser *p, jinja_node *call) {
    bool named = false, spread = false, ended = false;
    for (jinja_node **end = &call->arguments;
         stc_jinja_has_item(p, end == &call->arguments, ")");) {
        jinja_node *argument = parse_argument(p);
        bool is_keyword = argument->kind == JINJA_NODE_KEYWORD,
             is_spread = argument->kind == JINJA_NODE_SPREAD;
        bool is_last = is_spread && argument->variant == JINJA_DICT;
        if (ended || (!is_keyword && !is_last && (spread || (named && !is_spread))))
            stc_jinja_fail(p->c, "the arguments of a call are out of order");
        named |= is_keyword;
        spread |= is_spread;
        ended = is_last;
        end = stc_jinja_link(end, argument);
    }
    return call;
}

static jinja_node *parse_bound(jinja_parser *p) {
    bool left_out = stc_jinja_token_is(p->token, ":") || stc_jinja_token_is(p->token, "]");
    return left_out ? stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_none())
                    : stc_jinja_parse_expression(p);
}

static jinja_node *parse_subscript(jinja_parser *p, jinja_node *subject) {
    jinja_node *node = stc_jinja_node(p, JINJA_NODE_ITEM, subject);
    jinja_node *key = node->arguments =
        stc_jinja_token_is(p->token, ":") ? parse_bound(p) : stc_jinja_parse_expression(p);
    if (stc_jinja_accept(p, ":")) {
        node->kind = JINJA_NODE_SLICE;
        key->next = parse_bound(p);
        key->next->next = stc_jinja_accept(p, ":")
                              ? parse_bound(p)
                              : stc_jinja_leaf(p, JINJA_NODE_CONSTANT, stc_jinja_none());
    } else if (key->kind == JINJA_NODE_CONSTANT && key->value.kind == JINJA_STRING) {
        node->attribute = stc_jinja_attribute_named(p->c, key->value);
    }
    stc_jinja_expect(p, "]");
    return node;
}

static jinja_node *parse_attribute(jinja_parser *p, jinja_node *subject) {
    jinja_node *node = stc_jinja_node(p, JINJA_NODE_ATTRIBUTE, subject);
    if (at_literal(p, JINJA_INT)) {
        node->kind = JINJA_NODE_ITEM;
        node->arguments = parse_literal(p);
    } else {
        node->value = stc_jinja_expect_name(p);
        node->attribute = stc_jinja_attribute_named(p->c, node->value);
    }
    return node;
}

static jinja_node *parse_postfixes(jinja_parser *p, jinja_node *node) {
    for (;;) {
        if (stc_jinja_accept(p, "."))
            node = parse_attribute(p, node);
        else if (stc_jinja_accept(p, "["))
            node = parse_subscript(p, node);
        else if (stc_jinja_accept(p, "("))
            node = parse_arguments(p, stc_jinja_node(p, JINJA_NODE_CALL, node));
        else
            return node;
    }
}

static jinja_node *parse_builtin_name(jinja_parser *p, jinja_node_kind kind, jinja_node *subject) {
    jinja_node *node = stc_jinja_leaf(p, kind, stc_jinja_expect_name(p));
    node->subject = subject;
    node->builtin = kind == JINJA_NODE_TEST
                        ? stc_jinja_builtin_named(p->c, stc_jinja_tests, node->value)
                        : stc_jinja_filter_named(p->c, node->value);
    return node;
}

jinja_node *stc_jinja_parse_filter(jinja_parser *p, jinja_node *subject) {
    jinja_node *node = parse_builtin_name(p, JINJA_NODE_FILTER, subject);
    return stc_jinja_accept(p, "(") ? parse_arguments(p, node) : node;
}

// A test takes one argument without brackets, as in `n is divisibleby 3`.
static bool at_bare_argument(const jinja_token *token) {
    if (token->kind == JINJA_TOKEN_NAME)
        return !stc_jinja_token_is(token, "else") && !stc_jinja_token_is(token, "or") &&
               !stc_jinja_token_is(token, "and");
    return token->kind == JINJA_TOKEN_LITERAL || stc_jinja_token_is(token, "[") ||
           stc_jinja_token_is(token, "{");
}

static jinja_node *parse_test(jinja_parser *p, jinja_node *subject) {
    bool negated = stc_jinja_accept(p, "not");
    jinja_node *node = parse_builtin_name(p, JINJA_NODE_TEST, subject);
    if (stc_jinja_accept(p, "("))
        parse_arguments(p, node);
    else if (stc_jinja_token_is(p->token, "is"))
        stc_jinja_fail(p->c, "one test cannot follow another without brackets");
    else if (at_bare_argument(p->token))
        node->arguments = parse_postfixes(p, parse_primary(p));
    return negated ? stc_jinja_node(p, JINJA_NODE_NOT, node) : node;
}

static jinja_node *parse_signed(jinja_parser *p) {
    bool minus = stc_jinja_accept(p, "-");
    if (!minus && !stc_jinja_accept(p, "+"))
        return parse_postfixes(p, parse_primary(p));
    return variant_of(stc_jinja_node(p, JINJA_NODE_SIGN, nested(p, parse_signed)),
                      minus ? JINJA_SUBTRACT : JINJA_ADD);
}

static jinja_node *parse_filtered(jinja_parser *p) {
    for (jinja_node *node = parse_signed(p);;) {
        if (stc_jinja_accept(p, "|"))
            node = stc_jinja_parse_filter(p, node);
        else if (stc_jinja_accept(p, "is"))
            node = parse_test(p, node);
        else if (stc_jinja_accept(p, "("))
            node = parse_arguments(p, stc_jinja_node(p, JINJA_NODE_CALL, node));
        else
            return node;
    }
}

// ---- Operators ----

enum { COMPARISON, SUM, JOINING, PRODUCT, POWER };

static const struct {
    const char *text;
    int precedence;
} operators[] = {
    [JINJA_ADD] = {"+", SUM},
    [JINJA_SUBTRACT] = {"-", SUM},
    [JINJA_JOIN] = {"~", JOINING},
    [JINJA_MULTIPLY] = {"*", PRODUCT},
    [JINJA_DIVIDE] = {"/", PRODUCT},
    [JINJA_FLOOR_DIVIDE] = {"//", PRODUCT},
    [JINJA_MODULO] = {"%", PRODUCT},
    [JINJA_POWER] = {"**", POWER},
    [JINJA_EQUAL] = {"==", COMPARISON},
    [JINJA_UNEQUAL] = {"!=", COMPARISON},
    [JINJA_LESS] = {"<", COMPARISON},
    [JINJA_AT_MOST] = {"<=", COMPARISON},
    [JINJA_GREATER] = {">", COMPARISON},
    [JINJA_AT_LEAST] = {">=", COMPARISON},
    [JINJA_IN] = {"in", COMPARISON},
};

// Steps over an operator that binds at least so tightly, and gives it; or gives -1.
static int accept_operator(jinja_parser *p, int precedence) {
    if (precedence == COMPARISON && stc_jinja_token_is(p->token, "not") &&
        stc_jinja_token_is(p->token + 1, "in")) {
        p->token += 2;
        return JINJA_NOT_IN;
    }
    for (int op = 0; op < STC_COUNT(operators); op++)
        if (operators[op].precedence >= precedence && stc_jinja_accept(p, operators[op].text))
            return op;
    return -1;
}

static jinja_node *parse_arithmetic(jinja_parser *p, int precedence) {
    jinja_node *node = parse_filtered(p);
    for (int op; (op = accept_operator(p, precedence)) >= 0;) {
        node = variant_of(stc_jinja_node(p, JINJA_NODE_ARITHMETIC, node), op);
        node->arguments = parse_arithmetic(p, operators[op].precedence + 1);
    }
    return node;
}

static jinja_node *parse_not(jinja_parser *p) {
    if (stc_jinja_accept(p, "not"))
        return stc_jinja_node(p, JINJA_NODE_NOT, nested(p, parse_not));
    jinja_node *first = parse_arithmetic(p, SUM), *operands = NULL, **end = &operands;
    for (int op; (op = accept_operator(p, COMPARISON)) >= 0;)
        end = stc_jinja_link(
            end, variant_of(stc_jinja_node(p, JINJA_NODE_OPERAND, parse_arithmetic(p, SUM)), op));
    if (!operands)
        return first;
    jinja_node *node = stc_jinja_node(p, JINJA_NODE_COMPARISON, first);
    node->arguments = operands;
    return node;
}

static jinja_node *parse_logic(jinja_parser *p, const char *word, jinja_node_kind kind,
                               jinja_rule *parse_operand) {
    jinja_node *node = parse_operand(p);
    while (stc_jinja_accept(p, word)) {
        node = stc_jinja_node(p, kind, node);
        node->arguments = parse_operand(p);
    }
    return node;
}

static jinja_node *parse_and(jinja_parser *p) {
    return parse_logic(p, "and", JINJA_NODE_AND, parse_not);
}

jinja_node *stc_jinja_parse_or(jinja_parser *p) {
    return parse_logic(p, "or", JINJA_NODE_OR, parse_and);
}

jinja_node *stc_jinja_parse_expression(jinja_parser *p) {
    stc_jinja_nest(p);
    jinja_node *node = stc_jinja_parse_or(p);
    while (stc_jinja_accept(p, "if")) {
        node = stc_jinja_node(p, JINJA_NODE_CHOICE, node);
        node->condition = stc_jinja_parse_or(p);
        node->otherwise = stc_jinja_accept(p, "else") ? stc_jinja_parse_expression(p) : NULL;
    }
    p->nesting--;
    return node;
}
