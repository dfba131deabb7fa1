#include "io/jinja/values/value.h"

#include "io/text/utf8.h"

#include <stdio.h>

static bool is_printable(int32_t point) {
    if (point < 0x80)
        return point >= ' ' && point != 0x7f;
    utf8proc_category_t category = utf8proc_category(point);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static void write_escaped(jinja_context *c, int32_t point) {
    char escape[16];
    stc_jinja_spend(c, 8);
    if (point == '\n' || point == '\r' || point == '\t')
        snprintf(escape, sizeof escape, "\\%c", point == '\n' ? 'n' : point == '\r' ? 'r' : 't');
    else if (is_printable(point))
        snprintf(escape, sizeof escape, "\\%c", point);
    else
        snprintf(escape, sizeof escape,
                 point < 0x100     ? "\\x%02x"
                 : point < 0x10000 ? "\\u%04x"
                                   : "\\U%08x",
                 (unsigned)point);
    stc_jinja_write_text(c, escape);
}

static void write_quoted(jinja_context *c, jinja_value string) {
    size_t size = (size_t)string.size;
    char quote = memchr(string.bytes, '\'', size) && !memchr(string.bytes, '"', size) ? '"' : '\'';
    stc_jinja_spend(c, string.size / 2);
    stc_jinja_write_text(c, string.markup ? "Markup(" : "");
    stc_jinja_write(c, &quote, 1);
    int64_t copied = 0;
    for (int64_t at = 0; at < string.size;) {
        int64_t start = at;
        int32_t point = stc_utf8_next(string.bytes, &at);
        if (point != quote && point != '\\' && is_printable(point))
            continue;
        stc_jinja_write(c, string.bytes + copied, start - copied);
        write_escaped(c, point);
        copied = at;
    }
    stc_jinja_write(c, string.bytes + copied, string.size - copied);
    stc_jinja_write(c, &quote, 1);
    stc_jinja_write_text(c, string.markup ? ")" : "");
}

static void write_items(jinja_context *c, const char *opening, jinja_value v, const char *closing) {
    bool pairs = v.kind == JINJA_DICT;
    stc_jinja_enter(c);
    stc_jinja_write_text(c, opening);
    for (int index = 0; index < v.size * (1 + pairs); index++) {
        if (index)
            stc_jinja_write_text(c, pairs && index % 2 ? ": " : ", ");
        stc_jinja_write_repr(c, v.items[index]);
    }
    stc_jinja_write_text(c, closing);
    stc_jinja_leave(c);
}

void stc_jinja_write_repr(jinja_context *c, jinja_value v) {
    static const char *const views[] = {"dict_keys([", "dict_values([", "dict_items(["};
    switch (v.kind) {
    case JINJA_UNDEFINED:
        stc_jinja_write_text(c, "Undefined");
        break;
    case JINJA_NONE:
        stc_jinja_write_text(c, "None");
        break;
    case JINJA_BOOL:
        stc_jinja_write_text(c, v.integer ? "True" : "False");
        break;
    case JINJA_INT:
        stc_jinja_write_int(c, v.integer);
        break;
    case JINJA_FLOAT:
        stc_jinja_write_float(c, v.real);
        break;
    case JINJA_STRING:
        write_quoted(c, v);
        break;
    case JINJA_LIST:
        write_items(c, "[", v, "]");
        break;
    case JINJA_TUPLE:
        write_items(c, "(", v, v.size == 1 ? ",)" : ")");
        break;
    case JINJA_KEYS:
    case JINJA_VALUES:
    case JINJA_ITEMS:
        write_items(c, views[v.kind - JINJA_KEYS], v, "])");
        break;
    case JINJA_DICT:
        write_items(c, "{", v, "}");
        break;
    default: // for most of these, Python prints an address
        stc_jinja_unsupported(c, "printing %s", stc_jinja_type_name(v));
    }
}

void stc_jinja_write_str(jinja_context *c, jinja_value v) {
    if (v.kind == JINJA_STRING)
        stc_jinja_write(c, v.bytes, v.size);
    else if (v.kind != JINJA_UNDEFINED)
        stc_jinja_write_repr(c, v);
}

jinja_value stc_jinja_str(jinja_context *c, jinja_value v) {
    if (v.kind == JINJA_STRING)
        return v;
    int64_t start = c->text->size;
    stc_jinja_write_str(c, v);
    return stc_jinja_take(c, start);
}

jinja_value stc_jinja_escape(jinja_context *c, jinja_value v) {
    static const char *const entities[256] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\''] = "&#39;", ['"'] = "&#34;"};
    jinja_value string = stc_jinja_str(c, v);
    if (string.markup)
        return string;
    int64_t start = c->text->size, copied = 0;
    stc_jinja_spend(c, string.size / 8);
    for (int64_t at = 0; at < string.size; at++) {
        const char *entity = entities[(uint8_t)string.bytes[at]];
        if (!entity)
            continue;
        stc_jinja_write(c, string.bytes + copied, at - copied);
        stc_jinja_write_text(c, entity);
        copied = at + 1;
    }
    stc_jinja_write(c, string.bytes + copied, string.size - copied);
    return stc_jinja_marked(stc_jinja_take(c, start), true);
}
