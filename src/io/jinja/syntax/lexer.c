#include "io/jinja/syntax/lexer.h"

#include "io/jinja/values/strings.h"
#include "io/text/utf8.h"

typedef struct lexer {
    jinja_context *c;
    jinja_value source; // with a zero after it
    int64_t at;
    jinja_token *tokens;
    int64_t count;
} lexer;

// Every line ends in LF, but for the last.
static jinja_value normalize(jinja_context *c, const char *source, int64_t size) {
    if (size > JINJA_MOST_SOURCE_BYTES)
        stc_jinja_fail(c, "the template is longer than %d MiB, which is the limit",
                       JINJA_MOST_SOURCE_BYTES >> 20);
    int64_t valid = stc_utf8_valid_size(source, size), kept = 0;
    char *bytes = stc_jinja_allocate(c, size + 1, 1);
    for (int64_t at = 0; at < valid; at++) {
        bytes[kept++] = (char)(source[at] == '\r' ? '\n' : source[at]);
        c->line += bytes[kept - 1] == '\n';
        at += source[at] == '\r' && at + 1 < valid && source[at + 1] == '\n';
    }
    if (valid < size)
        stc_jinja_fail(c, "the template is not UTF-8");
    c->line = 1;
    kept -= kept && bytes[kept - 1] == '\n';
    bytes[kept] = 0;
    return stc_jinja_string(bytes, kept);
}

static void move_to(lexer *l, int64_t at) {
    for (; l->at < at; l->at++)
        l->c->line += l->source.bytes[l->at] == '\n';
}

static void add(lexer *l, jinja_token_kind kind, jinja_value value) {
    l->tokens = stc_jinja_grow(l->c, l->tokens, l->count, sizeof *l->tokens);
    l->tokens[l->count++] = (jinja_token){value, kind, l->c->line};
}

static bool has(const lexer *l, int64_t at, const char *text) {
    return !strncmp(l->source.bytes + at, text, strlen(text));
}

static int64_t after_space(const lexer *l, int64_t at) {
    for (int64_t next = at;
         at < l->source.size && stc_jinja_is_space(stc_utf8_next(l->source.bytes, &next));)
        at = next;
    return at;
}

// The end of a tag's `closing` at `at`, with the white space that goes with it; or -1.
static int64_t after_closing(const lexer *l, int64_t at, const char *closing) {
    bool is_block = closing[0] != '}';
    if (has(l, at, "-") && has(l, at + 1, closing))
        return after_space(l, at + 3);
    if (is_block && has(l, at, "+") && has(l, at + 1, closing))
        return at + 3;
    return has(l, at, closing) ? at + 2 + (is_block && has(l, at + 2, "\n")) : -1;
}

static int64_t after_opening(const lexer *l, int64_t tag) {
    return tag + 2 + (has(l, tag + 2, "-") || has(l, tag + 2, "+"));
}

// Where the closing should be, if the block tag at `tag` starts with this word; or -1.
static int64_t after_word(const lexer *l, int64_t tag, const char *word) {
    int64_t at = after_space(l, after_opening(l, tag));
    return has(l, tag, "{%") && has(l, at, word) ? after_space(l, at + (int64_t)strlen(word)) : -1;
}

// Adds the text up to a tag.
static void add_text(lexer *l, int64_t tag) {
    jinja_value text = stc_jinja_substring(l->source, l->at, tag);
    if (has(l, tag + 2, "-")) {
        text = stc_jinja_strip(l->c, text, stc_jinja_none(), JINJA_RIGHT);
    } else if (!has(l, tag + 2, "+") && !has(l, tag, "{{")) {
        int64_t line_start =
            l->at + stc_jinja_search_back(l->c, text, stc_jinja_text("\n"), text.size) + 1;
        if ((!line_start || has(l, line_start - 1, "\n")) && after_space(l, line_start) == tag)
            text = stc_jinja_substring(l->source, l->at, line_start);
    }
    if (text.size)
        add(l, JINJA_TOKEN_TEXT, text);
    move_to(l, tag);
}

static void skip_comment(lexer *l) {
    for (int64_t at = after_opening(l, l->at), end; at < l->source.size; at++) {
        if ((end = after_closing(l, at, "#}")) >= 0) {
            move_to(l, end);
            return;
        }
    }
    stc_jinja_fail(l->c, "a comment is never closed");
}

static bool lex_raw(lexer *l) {
    int64_t at = after_word(l, l->at, "raw");
    if (at < 0 || !(has(l, at, "%}") || has(l, at, "-%}")))
        return false;
    move_to(l, has(l, at, "-") ? after_space(l, at + 3) : at + 2);
    for (int64_t tag = l->at, end;
         (tag = stc_jinja_search(l->c, l->source, stc_jinja_text("{%"), tag)) >= 0; tag++) {
        if ((at = after_word(l, tag, "endraw")) >= 0 && (end = after_closing(l, at, "%}")) >= 0) {
            add_text(l, tag);
            move_to(l, end);
            return true;
        }
    }
    stc_jinja_fail(l->c, "a `raw` block is never closed");
}

static int64_t size_of_sign(const lexer *l) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (int index = 0; index < STC_COUNT(pairs); index++)
        if (has(l, l->at, pairs[index]))
            return 2;
    int64_t end = l->at;
    int32_t point = stc_utf8_next(l->source.bytes, &end);
    if (point > ' ' && point < 0x7f && !strchr("+-/*%~[](){}<>=.:|,", point))
        stc_jinja_fail(l->c, "unexpected '%c'", point);
    if (point <= ' ' || point >= 0x7f)
        stc_jinja_unsupported(l->c, "the character U+%04X within a tag and outside a string",
                              (unsigned)point);
    return 1;
}

// Gives the change in the number of open brackets.
static int lex_token(lexer *l) {
    static const char name_letters[] =
        "abcdefghijklmnopqrstuvwxyz_ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const char *first = l->source.bytes + l->at;
    int64_t end = l->at;
    if (*first == '"' || *first == '\'') {
        add(l, JINJA_TOKEN_LITERAL, stc_jinja_lex_string(l->c, l->source, &end));
    } else if (*first >= '0' && *first <= '9') {
        add(l, JINJA_TOKEN_LITERAL, stc_jinja_lex_number(l->c, l->source, &end));
    } else {
        int64_t letters = (int64_t)strspn(first, name_letters);
        end += letters ? letters : size_of_sign(l);
        add(l, letters ? JINJA_TOKEN_NAME : JINJA_TOKEN_SIGN,
            stc_jinja_substring(l->source, l->at, end));
    }
    move_to(l, end);
    return strchr("([{", *first) ? 1 : strchr(")]}", *first) ? -1 : 0;
}

static void lex_tag(lexer *l) {
    const char *closing = has(l, l->at, "{{") ? "}}" : "%}";
    int line = l->c->line, brackets = 0;
    add(l, JINJA_TOKEN_OPENING, stc_jinja_substring(l->source, l->at, l->at + 2));
    move_to(l, after_opening(l, l->at));
    while (move_to(l, after_space(l, l->at)), l->at < l->source.size) {
        int64_t end = after_closing(l, l->at, closing);
        // Within brackets, }} may close two dicts. A %} can only be a mistake for the parser to
        // name.
        if (end >= 0 && (brackets <= 0 || closing[0] == '%')) {
            add(l, JINJA_TOKEN_CLOSING, stc_jinja_text(closing));
            move_to(l, end);
            return;
        }
        brackets += lex_token(l);
    }
    l->c->line = line;
    stc_jinja_fail(l->c, "a tag is never closed with %s", closing);
}

const jinja_token *stc_jinja_tokenize(jinja_context *c, const char *source, int64_t size) {
    lexer l = {.c = c, .source = normalize(c, source, size)};
    for (int64_t tag = 0; (tag = stc_jinja_search(c, l.source, stc_jinja_text("{"), tag)) >= 0;) {
        if (!has(&l, tag, "{{") && !has(&l, tag, "{%") && !has(&l, tag, "{#")) {
            tag++;
            continue;
        }
        add_text(&l, tag);
        if (has(&l, tag, "{#"))
            skip_comment(&l);
        else if (!lex_raw(&l))
            lex_tag(&l);
        tag = l.at;
    }
    if (l.at < l.source.size)
        add(&l, JINJA_TOKEN_TEXT, stc_jinja_substring(l.source, l.at, l.source.size));
    move_to(&l, l.source.size);
    add(&l, JINJA_TOKEN_END, stc_jinja_text(""));
    return l.tokens;
}
