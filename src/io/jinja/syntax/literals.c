#include "io/jinja/syntax/lexer.h"

#include "io/jinja/values/strings.h"

// -1 if the byte is no digit of the base.
static int digit_of(char byte, int base) {
    int letter = byte | 0x20;
    int digit = byte >= '0' && byte <= '9'       ? byte - '0'
                : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10
                                                 : base;
    return digit < base ? digit : -1;
}

static const char *write_coded(jinja_context *c, const char *at, int base, int least, int most) {
    int64_t point = 0, count = 0;
    for (; count < most && digit_of(*at, base) >= 0; count++)
        point = base * point + digit_of(*at++, base);
    if (count < least || point > 0x10ffff)
        stc_jinja_fail(c, "a string has an escape that is cut short, or is no character");
    if (point >= 0xd800 && point <= 0xdfff)
        stc_jinja_unsupported(c, "half of a UTF-16 pair in a string");
    stc_jinja_write_point(c, (int32_t)point);
    return at;
}

// Takes what follows a backslash, and gives the escape's end.
static const char *write_escape(jinja_context *c, const char *at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter || *at == '\n') {
        stc_jinja_write(c, meanings + (letter ? letter - letters : 0), letter != NULL);
        return at + 1;
    }
    int digits = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    if (digits)
        return write_coded(c, at + 1, 16, digits, digits);
    if (digit_of(*at, 8) >= 0)
        return write_coded(c, at, 8, 1, 3);
    if (*at == 'N' || (*at & 0x80))
        stc_jinja_unsupported(c, "a backslash before %s",
                              *at == 'N' ? "N" : "a character beyond ASCII");
    stc_jinja_write_text(c, "\\");
    return at;
}

jinja_value stc_jinja_lex_string(jinja_context *c, jinja_value source, int64_t *at) {
    const char *next = source.bytes + *at, *end = source.bytes + source.size;
    int64_t start = c->text->size;
    for (char quote = *next++; *next != quote;) {
        if (next == end)
            stc_jinja_fail(c, "a string is never closed");
        if (*next == '\\')
            next = write_escape(c, next + 1);
        else
            stc_jinja_write(c, next++, 1);
    }
    *at = next + 1 - source.bytes;
    return stc_jinja_take(c, start);
}

// One underscore may lie before each digit.
static const char *after_digits(const char *at, int base) {
    while (digit_of(at[*at == '_'], base) >= 0)
        at += 1 + (*at == '_');
    return at;
}

static const char *after_fraction_and_exponent(const char *at) {
    if (*at == '.' && digit_of(at[1], 10) >= 0)
        at = after_digits(at + 1, 10);
    if ((*at | 0x20) != 'e')
        return at;
    const char *digits = at + 1 + (at[1] == '+' || at[1] == '-');
    return digit_of(*digits, 10) >= 0 ? after_digits(digits, 10) : at;
}

jinja_value stc_jinja_lex_number(jinja_context *c, jinja_value source, int64_t *at) {
    const char *first = source.bytes + *at, *whole = after_digits(first, 10);
    // After a dot it is an index, as in `pairs.0.1`.
    const char *end = first[-1] == '.' ? whole : after_fraction_and_exponent(whole);
    bool is_float = end != whole;
    int base = 10, prefix = first[1] | 0x20;
    if (*first == '0' && !is_float) {
        int named = prefix == 'b' ? 2 : prefix == 'o' ? 8 : prefix == 'x' ? 16 : 0;
        if (named && after_digits(first + 2, named) > first + 2)
            base = named;
        end = base == 10 ? after_digits(first, 1) : after_digits(first + 2, base);
    }
    *at = end - source.bytes;
    double real = 0;
    int64_t integer = 0;
    if (is_float)
        stc_jinja_read_float(c, stc_jinja_string(first, end - first), &real);
    else
        stc_jinja_read_int(c, stc_jinja_string(first, end - first), base, &integer);
    return is_float ? stc_jinja_float(c, real) : stc_jinja_int(integer);
}
