// What the parsers of expressions and of statements share.
#ifndef STC_IO_JINJA_SYNTAX_PARSER_H
#define STC_IO_JINJA_SYNTAX_PARSER_H

#include "io/jinja/syntax/lexer.h"
#include "io/jinja/syntax/tree.h"

typedef struct jinja_parser {
    jinja_context *c;
    stc_template *template;
    const jinja_token *token;
    int nesting;
    bool in_for, may_break;
} jinja_parser;

// ---- parser.c ----

// Each takes a name, a sign, or the opening or closing of a tag.
bool stc_jinja_token_is(const jinja_token *token, const char *text);
bool stc_jinja_accept(jinja_parser *p, const char *text);
void stc_jinja_expect(jinja_parser *p, const char *text);

// Steps over a token, and gives its value.
jinja_value stc_jinja_advance(jinja_parser *p);
jinja_value stc_jinja_expect_name(jinja_parser *p);
_Noreturn void stc_jinja_unexpected(jinja_parser *p, const char *expected);

// Steps over the comma before any item but the first, or over the closing bracket.
bool stc_jinja_has_item(jinja_parser *p, bool is_first, const char *closing);

// It has the line of the token that was last stepped over.
jinja_node *stc_jinja_node(jinja_parser *p, jinja_node_kind kind, jinja_node *subject)
    __attribute__((returns_nonnull));
jinja_node *stc_jinja_leaf(jinja_parser *p, jinja_node_kind kind, jinja_value value);

// Adds a node at the `end` of a list, and gives the new end.
static inline jinja_node **stc_jinja_link(jinja_node **end, jinja_node *node) {
    *end = node;
    return &node->next;
}

// Undo it with p->nesting--.
void stc_jinja_nest(jinja_parser *p);

// ---- expressions.c ----

typedef jinja_node *jinja_rule(jinja_parser *p);

// The second stops before an `if`.
jinja_node *stc_jinja_parse_expression(jinja_parser *p);
jinja_node *stc_jinja_parse_or(jinja_parser *p);

// One item, or with commas a tuple of them.
jinja_node *stc_jinja_parse_tuple(jinja_parser *p, jinja_rule *parse_item);

// A filter's name and arguments.
jinja_node *stc_jinja_parse_filter(jinja_parser *p, jinja_node *subject);

#endif
