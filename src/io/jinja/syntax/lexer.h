// A template's source as tokens, with the white space around its tags dropped as Jinja drops it
// under trim_blocks and lstrip_blocks.
#ifndef STC_IO_JINJA_SYNTAX_LEXER_H
#define STC_IO_JINJA_SYNTAX_LEXER_H

#include "io/jinja/values/value.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_TEXT, // outside the tags
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SIGN,    // an operator or a bracket
    JINJA_TOKEN_LITERAL, // a string or a number
    JINJA_TOKEN_OPENING, // {{ or {%
    JINJA_TOKEN_CLOSING, // }} or %}
    JINJA_TOKEN_END,
} jinja_token_kind;

typedef struct jinja_token {
    jinja_value value;
    jinja_token_kind kind;
    int line;
} jinja_token;

// The last is a JINJA_TOKEN_END. They hold no pointer into `source`.
const jinja_token *stc_jinja_tokenize(jinja_context *c, const char *source, int64_t size);

// Each reads the literal that starts at `*at`, and steps over it. A zero follows the source.
jinja_value stc_jinja_lex_string(jinja_context *c, jinja_value source, int64_t *at);
jinja_value stc_jinja_lex_number(jinja_context *c, jinja_value source, int64_t *at);

#endif
