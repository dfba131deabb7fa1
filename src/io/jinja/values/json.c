#include "io/jinja/values/value.h"

#include "io/text/utf8.h"

#include <stdio.h>

static jinja_value shared_string(jinja_context *c, const char *bytes, size_t size) {
    if (size > JINJA_MOST_TEXT_BYTES)
        stc_jinja_fail(c, "a variable has a string of more than %d MiB, which is the limit",
                       JINJA_MOST_TEXT_BYTES >> 20);
    return stc_jinja_string(bytes, (int64_t)size);
}

static jinja_value from_container(jinja_context *c, const json_t *json) {
    bool object = json_is_object(json);
    int64_t count = (int64_t)(object ? json_object_size(json) : json_array_size(json));
    jinja_value *items = stc_jinja_allocate(c, count, (object ? 2 : 1) * sizeof *items),
                *item = items;
    stc_jinja_enter(c);
    for (void *at = json_object_iter((json_t *)json); at;
         at = json_object_iter_next((json_t *)json, at)) {
        *item++ = shared_string(c, json_object_iter_key(at), json_object_iter_key_len(at));
        *item++ = stc_jinja_from_json(c, json_object_iter_value(at));
    }
    for (size_t index = 0; index < json_array_size(json); index++)
        *item++ = stc_jinja_from_json(c, json_array_get(json, index));
    stc_jinja_leave(c);
    return stc_jinja_sequence(object ? JINJA_DICT : JINJA_LIST, items, count);
}

jinja_value stc_jinja_from_json(jinja_context *c, const json_t *json) {
    switch (json_typeof(json)) {
    case JSON_STRING:
        return shared_string(c, json_string_value(json), json_string_length(json));
    case JSON_INTEGER:
        return stc_jinja_int(json_integer_value(json));
    case JSON_REAL:
        return stc_jinja_float(c, json_real_value(json));
    case JSON_TRUE:
    case JSON_FALSE:
        return stc_jinja_bool(json_is_true(json));
    case JSON_NULL:
        return stc_jinja_none();
    default:
        return from_container(c, json);
    }
}

// ---- Python's json.dumps, whose spacing, floats and escapes Jansson's differ from ----

static void write_escaped(jinja_context *c, int32_t point) {
    static const char letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    if (point < 0x80 && letters[point]) {
        stc_jinja_write(c, (char[]){'\\', letters[point]}, 2);
    } else if (point >= 0x10000) {
        write_escaped(c, 0xd800 + ((point - 0x10000) >> 10));
        write_escaped(c, 0xdc00 + (point & 0x3ff));
    } else {
        char escape[16];
        stc_jinja_spend(c, 8);
        stc_jinja_write(c, escape, snprintf(escape, sizeof escape, "\\u%04x", (unsigned)point));
    }
}

static void write_string(jinja_context *c, jinja_value string, bool ascii) {
    stc_jinja_spend(c, string.size / 8);
    stc_jinja_write_text(c, "\"");
    int64_t copied = 0;
    for (int64_t at = 0; at < string.size;) {
        uint8_t byte = (uint8_t)string.bytes[at];
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7f || !ascii)) {
            at++;
            continue;
        }
        stc_jinja_write(c, string.bytes + copied, at - copied);
        write_escaped(c, stc_utf8_next(string.bytes, &at));
        copied = at;
    }
    stc_jinja_write(c, string.bytes + copied, string.size - copied);
    stc_jinja_write_text(c, "\"");
}

static void write_scalar(jinja_context *c, jinja_value v, const jinja_json_style *style) {
    if (v.kind == JINJA_STRING)
        write_string(c, v, style->ascii);
    else if (v.kind == JINJA_NONE || v.kind == JINJA_BOOL)
        stc_jinja_write_text(c, v.kind == JINJA_NONE ? "null" : v.integer ? "true" : "false");
    else if (stc_jinja_is_number(v))
        stc_jinja_write_repr(c, v);
    else
        stc_jinja_cannot(c, "make JSON of", v);
}

static void break_line(jinja_context *c, const jinja_json_style *style, int level) {
    if (style->indent.kind == JINJA_NONE)
        return;
    stc_jinja_write_text(c, "\n");
    stc_jinja_spend(c, level);
    for (int index = 0; index < level; index++)
        stc_jinja_write_str(c, style->indent);
}

static void write_json(jinja_context *c, jinja_value v, const jinja_json_style *style, int level) {
    bool object = v.kind == JINJA_DICT;
    if (!object && v.kind != JINJA_LIST && v.kind != JINJA_TUPLE) {
        write_scalar(c, v, style);
        return;
    }
    jinja_value items = object ? stc_jinja_view(c, v, JINJA_ITEMS) : v;
    if (object && style->sorted)
        items = stc_jinja_sort(c, items, items, false);
    stc_jinja_enter(c);
    stc_jinja_write_text(c, object ? "{" : "[");
    for (int index = 0; index < items.size; index++) {
        jinja_value item = items.items[index];
        if (index)
            stc_jinja_write_str(c, style->comma);
        break_line(c, style, level + 1);
        if (object) {
            const char *quote = item.items[0].kind == JINJA_STRING ? "" : "\"";
            stc_jinja_write_text(c, quote);
            write_scalar(c, item.items[0], style);
            stc_jinja_write_text(c, quote);
            stc_jinja_write_str(c, style->colon);
        }
        write_json(c, object ? item.items[1] : item, style, level + 1);
    }
    if (items.size)
        break_line(c, style, level);
    stc_jinja_write_text(c, object ? "}" : "]");
    stc_jinja_leave(c);
}

jinja_value stc_jinja_to_json(jinja_context *c, jinja_value v, const jinja_json_style *style) {
    int64_t start = c->text->size;
    write_json(c, v, style, 0);
    return stc_jinja_take(c, start);
}
