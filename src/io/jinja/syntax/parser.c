#include "io/jinja/syntax/parser.h"

#include <stdio.h>

bool stc_jinja_token_is(const jinja_token *token, const char *text) {
    return token->kind != JINJA_TOKEN_TEXT && token->kind != JINJA_TOKEN_LITERAL &&
           stc_jinja_is_text(token->value, text);
}

jinja_value stc_jinja_advance(jinja_parser *p) {
    const jinja_token *token = p->token;
    p->c->line = token->line;
    p->token += token->kind != JINJA_TOKEN_END;
    return token->value;
}

bool stc_jinja_accept(jinja_parser *p, const char *text) {
    bool found = stc_jinja_token_is(p->token, text);
    if (found)
        stc_jinja_advance(p);
    return found;
}

void stc_jinja_unexpected(jinja_parser *p, const char *expected) {
    const jinja_token *token = p->token;
    p->c->line = token->line;
    if (token->kind == JINJA_TOKEN_LITERAL)
        stc_jinja_fail(p->c, "expected %s, and found %s", expected,
                       stc_jinja_type_name(token->value));
    stc_jinja_fail(p->c, "expected %s, and found `%.*s`", expected, JINJA_SHOWN(token->value));
}

void stc_jinja_expect(jinja_parser *p, const char *text) {
    if (stc_jinja_accept(p, text))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "`%s`", text);
    stc_jinja_unexpected(p, quoted);
}

jinja_value stc_jinja_expect_name(jinja_parser *p) {
    if (p->token->kind != JINJA_TOKEN_NAME)
        stc_jinja_unexpected(p, "a name");
    return stc_jinja_advance(p);
}

bool stc_jinja_has_item(jinja_parser *p, bool is_first, const char *closing) {
    if (!is_first && !stc_jinja_accept(p, ",")) {
        stc_jinja_expect(p, closing);
        return false;
    }
    return !stc_jinja_accept(p, closing);
}

jinja_node *stc_jinja_node(jinja_parser *p, jinja_node_kind kind, jinja_node *subject) {
    jinja_node *node = memset(stc_jinja_allocate(p->c, 1, sizeof *node), 0, sizeof *node);
    node->kind = kind;
    node->line = p->c->line;
    node->subject = subject;
    return node;
}

jinja_node *stc_jinja_leaf(jinja_parser *p, jinja_node_kind kind, jinja_value value) {
    jinja_node *node = stc_jinja_node(p, kind, NULL);
    node->value = value;
    return node;
}

void stc_jinja_nest(jinja_parser *p) {
    if (++p->nesting > JINJA_MOST_NESTING)
        stc_jinja_fail(p->c, "blocks and brackets nest more than %d deep, which is the limit",
                       JINJA_MOST_NESTING);
}
