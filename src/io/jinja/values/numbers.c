// Numbers to text and back, as Python does it. The program's locale may have another decimal point,
// so strtod is given none, and whatever printf writes for one is skipped.
#include "io/jinja/values/strings.h"

#include "io/text/utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS_TO_PRINT = 8, STEPS_TO_CONVERT = 200 };

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

void stc_jinja_write_int(jinja_context *c, int64_t integer) {
    char digits[24];
    stc_jinja_spend(c, STEPS_TO_PRINT);
    stc_jinja_write(c, digits, snprintf(digits, sizeof digits, "%" PRId64, integer));
}

// The number is `digits` times ten to the `exponent`.
typedef struct decimal {
    int64_t digits;
    int exponent;
} decimal;

static decimal rounded(double real, int count) {
    char text[48];
    snprintf(text, sizeof text, "%.*e", count - 1, real);
    decimal number = {0};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (is_digit(*at))
            number.digits = 10 * number.digits + (*at - '0');
    number.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return number;
}

static bool reads_as(decimal number, double real) {
    char text[48];
    snprintf(text, sizeof text, "%" PRId64 "e%d", number.digits, number.exponent);
    return strtod(text, NULL) == real;
}

static decimal shortest(jinja_context *c, double real) {
    for (int count = real < DBL_MIN ? 1 : DBL_DIG;; count++) {
        stc_jinja_spend(c, STEPS_TO_CONVERT);
        decimal number = rounded(real, count);
        if (reads_as(number, real))
            return number;
        number.digits++; // more numbers round down to a power of two than up to it
        if (reads_as(number, real))
            return number;
    }
}

void stc_jinja_write_float(jinja_context *c, double real) {
    decimal number = shortest(c, fabs(real));
    for (; number.digits && number.digits % 10 == 0; number.digits /= 10)
        number.exponent++;
    char digits[24], exponent[16];
    int count = snprintf(digits, sizeof digits, "%" PRId64, number.digits);
    int point = count + number.exponent;
    stc_jinja_write_text(c, signbit(real) ? "-" : "");
    if (point > 16 || point < -3) {
        stc_jinja_write(c, digits, 1);
        stc_jinja_write_text(c, count > 1 ? "." : "");
        stc_jinja_write_text(c, digits + 1);
        stc_jinja_write(c, exponent, snprintf(exponent, sizeof exponent, "e%+03d", point - 1));
    } else if (point <= 0) {
        stc_jinja_write_text(c, "0.");
        stc_jinja_write_copies(c, '0', -point);
        stc_jinja_write_text(c, digits);
    } else {
        stc_jinja_write(c, digits, point < count ? point : count);
        stc_jinja_write_copies(c, '0', point - count);
        stc_jinja_write_text(c, ".");
        stc_jinja_write_text(c, point < count ? digits + point : "0");
    }
}

jinja_value stc_jinja_fixed(jinja_context *c, double real, int64_t decimals) {
    enum { MOST_DECIMALS = 100 };
    if (decimals < 0 || decimals > MOST_DECIMALS)
        stc_jinja_unsupported(c, "a precision of %" PRId64, decimals);
    char text[DBL_MAX_10_EXP + MOST_DECIMALS + 16];
    int size = snprintf(text, sizeof text, "%.*f", (int)decimals, real);
    stc_jinja_spend(c, STEPS_TO_CONVERT + 4 * size);
    int64_t start = c->text->size;
    stc_jinja_write(c, text, (int64_t)strspn(text, "-0123456789"));
    stc_jinja_write_text(c, decimals ? "." : "");
    stc_jinja_write(c, text + size - decimals, decimals);
    return stc_jinja_take(c, start);
}

// ---- Reading ----

typedef struct reader {
    const char *at, *end;
} reader;

static reader begin_reading(jinja_context *c, jinja_value string) {
    stc_jinja_spend(c, string.size);
    for (int64_t at = 0; at < string.size;) {
        int32_t point = stc_utf8_next(string.bytes, &at);
        if (point >= 0x80 && utf8proc_category(point) == UTF8PROC_CATEGORY_ND)
            stc_jinja_unsupported(c, "reading the digit U+%04X as a number", (unsigned)point);
        if (point >= 0x1c && point <= 0x1f) // strip() takes these for space, and int() does not
            return (reader){string.bytes, string.bytes};
    }
    string = stc_jinja_strip(c, string, stc_jinja_none(), JINJA_BOTH_SIDES);
    return (reader){string.bytes, string.bytes + string.size};
}

static bool skip(reader *r, const char *choices) {
    bool found = r->at < r->end && *r->at && strchr(choices, *r->at);
    r->at += found;
    return found;
}

static bool read_minus(reader *r) {
    return !skip(r, "+") && skip(r, "-");
}

// The next digit, or -1. One underscore may lie before any but the first.
static int read_digit(reader *r, int base, bool first) {
    const char *at = r->at + (!first && r->at < r->end && *r->at == '_');
    if (at == r->end)
        return -1;
    int letter = *at | 0x20;
    int digit = is_digit(*at)                    ? *at - '0'
                : letter >= 'a' && letter <= 'z' ? letter - 'a' + 10
                                                 : base;
    if (digit >= base)
        return -1;
    r->at = at + 1;
    return digit;
}

bool stc_jinja_read_int(jinja_context *c, jinja_value string, int base, int64_t *out_integer) {
    reader r = begin_reading(c, string);
    bool negative = read_minus(&r), overflowed = false;
    reader after = r;
    bool prefixed = skip(&after, "0") && skip(&after, base == 16  ? "xX"
                                                      : base == 8 ? "oO"
                                                      : base == 2 ? "bB"
                                                                  : "");
    r = prefixed ? after : r;
    int64_t integer = 0, count = 0;
    for (int digit; (digit = read_digit(&r, base, !count && !prefixed)) >= 0; count++)
        overflowed = overflowed || __builtin_mul_overflow(integer, base, &integer) ||
                     __builtin_add_overflow(integer, negative ? -digit : digit, &integer);
    if (!count || r.at != r.end)
        return false;
    if (overflowed)
        stc_jinja_unsupported(c, "an integer of more than 64 bits");
    *out_integer = integer;
    return true;
}

static int64_t copy_digits(jinja_context *c, reader *r) {
    int64_t count = 0;
    for (int digit; (digit = read_digit(r, 10, !count)) >= 0; count++)
        stc_jinja_write_point(c, '0' + digit);
    return count;
}

// In either case. strncasecmp would follow the locale, and in Turkish ones I is not the capital of
// i.
static bool is_word(reader r, const char *word) {
    for (; *word && r.at < r.end && (*r.at | 0x20) == *word; word++)
        r.at++;
    return !*word && r.at == r.end;
}

bool stc_jinja_read_float(jinja_context *c, jinja_value string, double *out_real) {
    reader r = begin_reading(c, string);
    int64_t start = c->text->size, exponent = 0;
    stc_jinja_write_text(c, read_minus(&r) ? "-" : "");
    if (is_word(r, "nan") || is_word(r, "inf") || is_word(r, "infinity"))
        stc_jinja_unsupported(c, "a number that is not finite");
    int64_t whole = copy_digits(c, &r), decimals = skip(&r, ".") ? copy_digits(c, &r) : 0;
    bool valid = whole || decimals;
    if (skip(&r, "eE")) {
        int64_t sign = read_minus(&r) ? -1 : 1, count = 0;
        for (int digit; (digit = read_digit(&r, 10, !count)) >= 0; count++)
            exponent = exponent < INT32_MAX ? 10 * exponent + digit : exponent;
        exponent *= sign;
        valid = valid && count;
    }
    stc_jinja_write_text(c, "e");
    stc_jinja_write_int(c, exponent - decimals);
    stc_jinja_write(c, "", 1);
    stc_jinja_spend(c, STEPS_TO_CONVERT);
    *out_real = strtod(c->text->bytes + start, NULL);
    c->text->size = start;
    return valid && r.at == r.end;
}
