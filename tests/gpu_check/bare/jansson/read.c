#include <jansson.h>
#include <utf8proc.h>

#include <ctype.h>
#include <string.h>

typedef struct reader {
    const char *rest; // ends with a zero byte
    size_t flags;
} reader;

static bool accept(reader *r, const char *word) {
    r->rest += strspn(r->rest, " \t\r\n");
    bool found = strncmp(r->rest, word, strlen(word)) == 0;
    r->rest += found ? strlen(word) : 0;
    return found;
}

// Gives -1 unless "\uXXXX" follows.
static int32_t read_unit(reader *r) {
    char digits[5] = {0};
    if (strncmp(r->rest, "\\u", 2) != 0 || strspn(r->rest + 2, "0123456789abcdefABCDEF") < 4)
        return -1;
    memcpy(digits, r->rest + 2, 4);
    r->rest += 6;
    return (int32_t)strtol(digits, NULL, 16);
}

static int32_t read_escape(reader *r) {
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = r->rest[1] ? strchr(letters, r->rest[1]) : NULL;
    if (letter) {
        r->rest += 2;
        return "\"\\/\b\f\n\r\t"[letter - letters];
    }
    int32_t high = read_unit(r);
    if (high < 0xd800 || high > 0xdbff)
        return high;
    int32_t low = read_unit(r) - 0xdc00;
    return low >= 0 && low < 0x400 ? 0x10000 + ((high - 0xd800) << 10) + low : -1;
}

// After the opening quote. Undoing escapes never makes a string longer.
static json_t *read_string(reader *r) {
    size_t most = 0;
    while (r->rest[most] && r->rest[most] != '"')
        most += r->rest[most] == '\\' && r->rest[most + 1] ? 2 : 1;
    json_t *string = json_stringn(r->rest, most);
    utf8proc_uint8_t *end = (utf8proc_uint8_t *)string->text;
    while (*r->rest != '"') {
        bool escaped = *r->rest == '\\';
        int32_t point = escaped ? read_escape(r) : (unsigned char)*r->rest;
        if (escaped ? !utf8proc_codepoint_valid(point) : point < ' ') {
            json_decref(string);
            return NULL;
        }
        if (escaped)
            end += utf8proc_encode_char(point, end);
        else
            *end++ = (utf8proc_uint8_t)*r->rest++;
    }
    r->rest++;
    *end = 0;
    string->size = (size_t)((char *)end - string->text);
    return string;
}

static json_t *read_number(reader *r) {
    const char *start = r->rest;
    char *end = NULL;
    if (!isdigit((unsigned char)start[*start == '-']))
        return NULL;
    json_int_t integer = strtoll(start, &end, 10);
    bool real = (*end && strchr(".eE", *end)) || r->flags & JSON_DECODE_INT_AS_REAL;
    json_t *number = real ? json_real(strtod(start, &end)) : json_integer(integer);
    r->rest = end;
    return number;
}

static json_t *read_value(reader *r);

static bool read_member(reader *r, json_t *parent) {
    if (json_is_array(parent))
        return json_array_append_new(parent, read_value(r)) == 0;
    json_t *key = accept(r, "\"") ? read_string(r) : NULL;
    bool read = key && accept(r, ":") && json_object_set_new(parent, key->text, read_value(r)) == 0;
    json_decref(key);
    return read;
}

static json_t *read_members(reader *r, json_t *parent, const char *end) {
    if (accept(r, end))
        return parent;
    while (read_member(r, parent)) {
        if (accept(r, end))
            return parent;
        if (!accept(r, ","))
            break;
    }
    json_decref(parent);
    return NULL;
}

static json_t *read_value(reader *r) {
    return accept(r, "{")       ? read_members(r, json_object(), "}")
           : accept(r, "[")     ? read_members(r, json_array(), "]")
           : accept(r, "\"")    ? read_string(r)
           : accept(r, "true")  ? json_boolean(true)
           : accept(r, "false") ? json_boolean(false)
           : accept(r, "null")  ? json_null()
                                : read_number(r);
}

json_t *json_loadb(const char *text, size_t size, size_t flags, json_error_t *error) {
    json_t *copy = json_stringn(size ? text : "", size);
    reader r = {copy->text, flags};
    json_t *value = read_value(&r);
    accept(&r, "");
    int position = (int)(r.rest - copy->text);
    if (!value || (size_t)position != size ||
        !(flags & JSON_DECODE_ANY || json_is_object(value) || json_is_array(value))) {
        json_decref(value);
        value = NULL;
        if (error)
            *error = (json_error_t){1, position + 1, position, "invalid syntax"};
    }
    json_decref(copy);
    return value;
}

json_t *json_loads(const char *text, size_t flags, json_error_t *error) {
    return json_loadb(text, strlen(text), flags, error);
}

json_t *json_load_file(const char *path, size_t flags, json_error_t *error) {
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t capacity = 0;
    ssize_t size = file ? getdelim(&text, &capacity, '\0', file) : 0;
    json_t *value = json_loadb(text, size > 0 ? (size_t)size : 0, flags, error);
    free(text);
    if (file)
        fclose(file);
    return value;
}
