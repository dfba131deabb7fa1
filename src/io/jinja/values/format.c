#include "io/jinja/values/strings.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct field {
    char type, fill, align, sign; // `align` is '=' for a fill between the sign and the digits
    int64_t width, precision;     // the second is -1 if there is none
} field;

typedef struct scanner {
    jinja_value format;
    int64_t at;
} scanner;

// Steps over the next byte and gives it, if it is one of these.
static char accept(scanner *s, const char *choices) {
    if (s->at == s->format.size || !s->format.bytes[s->at] ||
        !strchr(choices, s->format.bytes[s->at]))
        return 0;
    return s->format.bytes[s->at++];
}

static int64_t read_count(jinja_context *c, scanner *s, int64_t otherwise) {
    int64_t count = 0, start = s->at;
    for (char digit; (digit = accept(s, "0123456789"));)
        if ((count = 10 * count + (digit - '0')) > JINJA_MOST_TEXT_BYTES)
            stc_jinja_fail(c, "a number in the format '%.*s' is too large", JINJA_SHOWN(s->format));
    return s->at > start ? count : otherwise;
}

static jinja_value read_until(scanner *s, const char *stops) {
    int64_t start = s->at;
    while (s->at < s->format.size &&
           !(s->format.bytes[s->at] && strchr(stops, s->format.bytes[s->at])))
        s->at++;
    return stc_jinja_substring(s->format, start, s->at);
}

static scanner begin_scanning(jinja_context *c, jinja_value format) {
    if (format.markup)
        stc_jinja_unsupported(c, "formatting with a string that is marked safe");
    stc_jinja_spend(c, 2 * (int64_t)format.size);
    return (scanner){format, 0};
}

static _Noreturn void refuse(jinja_context *c, const scanner *s) {
    stc_jinja_unsupported(c, "the format '%.*s'", JINJA_SHOWN(s->format));
}

static jinja_value repr_of(jinja_context *c, jinja_value v) {
    int64_t start = c->text->size;
    stc_jinja_write_repr(c, v);
    return stc_jinja_take(c, start);
}

static jinja_value convert(jinja_context *c, const field *f, jinja_value v) {
    if (f->type == 'f')
        return stc_jinja_fixed(c, stc_jinja_need_real(c, v), f->precision < 0 ? 6 : f->precision);
    if (f->type == 's' || f->type == 'r') {
        jinja_value string = f->type == 's' ? stc_jinja_str(c, v) : repr_of(c, v);
        return f->precision < 0 ? string
                                : stc_jinja_slice(c, string, stc_jinja_none(),
                                                  stc_jinja_int(f->precision), stc_jinja_none());
    }
    int64_t integer = stc_jinja_need_int(c, v);
    if (f->type == 'd' || f->type == 'i')
        return stc_jinja_str(c, stc_jinja_int(integer));
    char digits[24];
    int64_t start = c->text->size;
    stc_jinja_write_text(c, integer < 0 ? "-" : "");
    stc_jinja_write(c, digits,
                    snprintf(digits, sizeof digits, f->type == 'x' ? "%" PRIx64 : "%" PRIX64,
                             integer < 0 ? -(uint64_t)integer : (uint64_t)integer));
    return stc_jinja_take(c, start);
}

static void write_field(jinja_context *c, const field *f, jinja_value v) {
    stc_jinja_spend(c, 8);
    jinja_value text = convert(c, f, v);
    char sign = 0;
    if (f->type != 's' && f->type != 'r') {
        bool negative = text.bytes[0] == '-';
        sign = (char)(negative ? '-' : f->sign);
        text = stc_jinja_substring(text, negative, text.size);
    }
    int64_t padding = f->width ? f->width - stc_jinja_count_points(c, text) - (sign != 0) : 0;
    int64_t before = f->align == '>' ? padding : f->align == '^' ? padding / 2 : 0;
    stc_jinja_write_copies(c, f->fill, before);
    stc_jinja_write(c, &sign, sign != 0);
    stc_jinja_write_copies(c, f->fill, f->align == '=' ? padding : 0);
    stc_jinja_write(c, text.bytes, text.size);
    stc_jinja_write_copies(c, f->fill, f->align == '=' ? 0 : padding - before);
}

static jinja_value take_argument(jinja_context *c, jinja_value values, int64_t index) {
    if (index >= values.size)
        stc_jinja_fail(c, "a format has more fields than values");
    return values.items[index];
}

static jinja_value take_keyword(jinja_context *c, jinja_value keywords, jinja_value name) {
    const jinja_value *found =
        keywords.kind == JINJA_DICT ? stc_jinja_find(c, keywords, name) : NULL;
    if (!found)
        stc_jinja_fail(c, "a format has no value for '%.*s'", JINJA_SHOWN(name));
    return *found;
}

// ---- '%s' % value ----

static field read_percent_field(jinja_context *c, scanner *s) {
    field f = {.fill = ' ', .align = '>'};
    bool zeros = false;
    for (char flag; (flag = accept(s, "-+0"));) {
        zeros |= flag == '0';
        if (flag == '-')
            f.align = '<';
        if (flag == '+')
            f.sign = '+';
    }
    f.width = read_count(c, s, 0);
    f.precision = accept(s, ".") ? read_count(c, s, 0) : -1;
    f.type = accept(s, f.precision < 0 ? "srfdixX" : "srf");
    if (!f.type)
        refuse(c, s);
    if (zeros && f.align == '>' && f.type != 's' && f.type != 'r') {
        f.fill = '0';
        f.align = '=';
    }
    return f;
}

jinja_value stc_jinja_percent_format(jinja_context *c, jinja_value format, jinja_value values) {
    scanner s = begin_scanning(c, format);
    jinja_value all =
        values.kind == JINJA_TUPLE ? values : stc_jinja_sequence(JINJA_TUPLE, &values, 1);
    int64_t start = c->text->size, used = 0;
    while (stc_jinja_write_str(c, read_until(&s, "%")), accept(&s, "%")) {
        if (accept(&s, "%")) {
            stc_jinja_write_text(c, "%");
            continue;
        }
        jinja_value v =
            accept(&s, "(") ? take_keyword(c, values, read_until(&s, "()")) : (jinja_value){0};
        if (v.kind != JINJA_ABSENT && !accept(&s, ")"))
            refuse(c, &s);
        field f = read_percent_field(c, &s);
        v = v.kind == JINJA_ABSENT ? take_argument(c, all, used) : v;
        used++;
        if (v.kind == JINJA_FLOAT && (f.type == 'd' || f.type == 'i'))
            v = stc_jinja_truncate(c, v.real);
        write_field(c, &f, v);
    }
    bool has_keys = values.kind == JINJA_DICT || values.kind == JINJA_LIST ||
                    values.kind == JINJA_RANGE || values.kind == JINJA_UNDEFINED;
    if (used < all.size && !has_keys)
        stc_jinja_fail(c, "a format has more values than fields");
    return stc_jinja_take(c, start);
}

// ---- '{}'.format(value) ----

static field read_brace_field(jinja_context *c, scanner *s, jinja_value v) {
    field f = {.type = 's', .fill = ' ', .precision = -1};
    if (!accept(s, ":") || (s->at < s->format.size && s->format.bytes[s->at] == '}'))
        return f;
    scanner second = {s->format, s->at + (s->at < s->format.size)};
    if ((f.align = accept(&second, "<>^")) && s->format.bytes[s->at] != '{') {
        f.fill = s->format.bytes[s->at];
        *s = second;
    } else {
        f.align = accept(s, "<>^");
    }
    bool number = stc_jinja_is_number(v);
    f.sign = accept(s, number ? "+" : "");
    if (accept(s, "0")) {
        if (f.align || !number)
            refuse(c, s);
        f.fill = '0';
        f.align = '=';
    }
    f.align = (char)(f.align ? f.align : number ? '>' : '<');
    f.width = read_count(c, s, 0);
    f.precision = accept(s, ".") ? read_count(c, s, INT64_MAX) : -1;
    f.type = accept(s, number ? "dxXf" : "s");
    f.type = (char)(f.type ? f.type : number ? 'd' : 's');
    bool fits = number ? f.type == 'f' || (stc_jinja_is_whole(v) && f.precision < 0)
                       : v.kind == JINJA_STRING && !v.markup;
    if (!fits || f.precision == INT64_MAX)
        refuse(c, s);
    return f;
}

jinja_value stc_jinja_brace_format(jinja_context *c, jinja_value format, jinja_value values,
                                   jinja_value keywords) {
    scanner s = begin_scanning(c, format);
    int64_t start = c->text->size, used = 0;
    bool numbered = false;
    for (char brace; stc_jinja_write_str(c, read_until(&s, "{}")), (brace = accept(&s, "{}"));) {
        if (accept(&s, brace == '{' ? "{" : "}")) {
            stc_jinja_write(c, &brace, 1);
            continue;
        }
        int64_t index = read_count(c, &s, -1);
        jinja_value name = read_until(&s, "!:{}.[");
        numbered |= index >= 0;
        if (brace == '}' || (index >= 0 && name.size))
            refuse(c, &s);
        jinja_value v = name.size ? take_keyword(c, keywords, name)
                                  : take_argument(c, values, index < 0 ? used++ : index);
        if (accept(&s, "!")) {
            char conversion = accept(&s, "rs");
            if (!conversion)
                refuse(c, &s);
            v = conversion == 'r' ? repr_of(c, v) : stc_jinja_marked(stc_jinja_str(c, v), false);
        }
        field f = read_brace_field(c, &s, v);
        if (!accept(&s, "}") || (numbered && used))
            refuse(c, &s);
        write_field(c, &f, v);
    }
    return stc_jinja_take(c, start);
}
