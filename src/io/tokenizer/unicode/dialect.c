// From Oniguruma's dialect of regular expressions to PCRE2's. It copies what both read alike,
// rewrites the classes in which they differ, and refuses the rest.
#include "io/tokenizer/unicode/pattern.h"
#include "io/tokenizer/unicode/unicode.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct translation {
    const char *source, *at;
    stc_buffer *out;
    bool in_class;
    int depth;
    int caseless_depth; // of the group that ignores case, or 0 outside one
} translation;

static stc_status refuse(const translation *t, int length) {
    return stc_fail(STC_INVALID, "`%.*s` at offset %td of the pattern is not implemented%s", length,
                    t->at, t->at - t->source, t->caseless_depth ? " where case is ignored" : "");
}

static stc_status put(translation *t, const char *text) {
    return stc_buffer_append(t->out, text, (int64_t)strlen(text));
}

static stc_status copy(translation *t, int64_t length) {
    t->at += length;
    return stc_buffer_append(t->out, t->at - length, length);
}

static bool is_at(const translation *t, const char *text) {
    return strncmp(t->at, text, strlen(text)) == 0;
}

// Adds the characters of a general category that PCRE2 may be too old to know.
static stc_status put_category(translation *t, const char *category) {
    char text[32];
    for (const stc_recent_range *range = stc_recent_ranges; range->first; range++) {
        if (strncmp(range->category, category, strlen(category)) != 0)
            continue;
        snprintf(text, sizeof text, "\\x{%x}-\\x{%x}", range->first, range->last);
        STC_TRY(put(t, text));
    }
    snprintf(text, sizeof text, "\\p{%s}", category);
    return put(t, text);
}

// Replaces an escape of `length` bytes with a general category, or with white space for NULL.
// PCRE2's own \s would take U+180E too.
static stc_status put_class(translation *t, int length, const char *category, bool negated) {
    if (t->caseless_depth || (negated && t->in_class))
        return refuse(t, length);
    t->at += length;
    STC_TRY(put(t, t->in_class ? "" : negated ? "[^" : "["));
    STC_TRY(category ? put_category(t, category) : put(t, "\\t-\\r\\x{85}\\p{Z}"));
    return put(t, t->in_class ? "" : "]");
}

static stc_status translate_property(translation *t) {
    char category[3] = "";
    int length = 0;
    sscanf(t->at + 2, "{%1[LMNPSZ]}%n", category, &length);
    if (!length)
        sscanf(t->at + 2, "{%1[LMNPSZ]%1[a-z]}%n", category, category + 1, &length);
    if (!length)
        return refuse(t, (int)strcspn(t->at, "}") + 1);
    return put_class(t, 2 + length, category, t->at[1] == 'P');
}

static stc_status translate_escape(translation *t) {
    char letter = t->at[1];
    if (letter == 'p' || letter == 'P')
        return translate_property(t);
    if (letter == 's' || letter == 'S')
        return put_class(t, 2, NULL, letter == 'S');
    if (letter == 'd' || letter == 'D')
        return put_class(t, 2, "Nd", letter == 'D');
    if (letter && strchr("fnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", letter))
        return copy(t, 2);
    return refuse(t, 2);
}

static stc_status translate_group(translation *t) {
    static const char *const openings[] = {"(?:", "(?=", "(?!", "(?>", "(?i:"};
    t->depth++;
    if (t->at[1] != '?' && t->at[1] != '*')
        return copy(t, 1);
    if (is_at(t, "(?i:") && !t->caseless_depth)
        t->caseless_depth = t->depth;
    for (int index = 0; index < STC_COUNT(openings); index++)
        if (is_at(t, openings[index]))
            return copy(t, (int64_t)strlen(openings[index]));
    return refuse(t, 4);
}

// Oniguruma reads {,n} as a count, and {n,m}+ and {n}? as two repetitions.
static stc_status translate_count(translation *t) {
    int length = 1 + (int)strspn(t->at + 1, "0123456789,");
    if (t->at[1] == ',' || t->at[length] != '}')
        return refuse(t, length + 1);
    bool exact = !memchr(t->at, ',', (size_t)length);
    char after = t->at[++length];
    return after == '+' || (after == '?' && exact) ? refuse(t, length + 1) : copy(t, length);
}

// Ignoring case, Oniguruma also matches these pairs with ß and with ligatures.
static bool folds_unlike(const translation *t) {
    static const char *const pairs[] = {"ss", "st", "ff", "fi", "fl"};
    for (int index = 0; index < STC_COUNT(pairs) && !t->in_class; index++)
        if (strncasecmp(t->at, pairs[index], 2) == 0)
            return true;
    return (uint8_t)*t->at >= 0x80;
}

static stc_status translate_next(translation *t) {
    if (*t->at == '\\')
        return translate_escape(t);
    if (t->caseless_depth && folds_unlike(t))
        return refuse(t, 2);
    if (t->in_class) {
        if (*t->at == '[' || is_at(t, "&&"))
            return refuse(t, 2);
        t->in_class = *t->at != ']';
        return copy(t, 1);
    }
    switch (*t->at) {
    case '^':
    case '$':
        return refuse(t, 1);
    case '[':
        t->in_class = true;
        return is_at(t, "[]") || is_at(t, "[^]") ? refuse(t, 3) : copy(t, 1);
    case '{':
        return translate_count(t);
    case '(':
        return translate_group(t);
    case ')':
        if (t->depth-- == t->caseless_depth)
            t->caseless_depth = 0;
        return copy(t, 1);
    default:
        return copy(t, 1);
    }
}

stc_status stc_pattern_translate(const char *source, stc_buffer *out) {
    translation t = {.source = source, .at = source, .out = out};
    while (*t.at)
        STC_TRY(translate_next(&t));
    return STC_OK;
}
