// Values from and to formats. A letter that is not known here ends the program.
#include <jansson.h>

#include <string.h>

typedef struct cursor {
    const char *rest;
    va_list arguments;
    bool failed;
} cursor;

static char take(cursor *f) {
    f->rest += strspn(f->rest, " ,:");
    return *f->rest++;
}

static bool accept(cursor *f, char letter) {
    bool found = take(f) == letter;
    f->rest -= !found;
    return found;
}

static _Noreturn void give_up(const cursor *f) {
    fprintf(stderr, "the substitute for jansson does not know the format \"%s\"\n", f->rest - 1);
    abort();
}

static json_t *pack(cursor *f);

static json_t *pack_members(cursor *f, json_t *parent, char end) {
    while (!accept(f, end)) {
        const char *key = NULL;
        if (end == '}' && accept(f, 's'))
            key = va_arg(f->arguments, const char *);
        json_t *value = pack(f);
        if (accept(f, '*') && !value)
            continue;
        if (end == '}' ? json_object_set_new(parent, key, value)
                       : json_array_append_new(parent, value))
            f->failed = true;
    }
    return parent;
}

static json_t *pack(cursor *f) {
    switch (take(f)) {
    case '{':
        return pack_members(f, json_object(), '}');
    case '[':
        return pack_members(f, json_array(), ']');
    case 's':
        return json_string(va_arg(f->arguments, const char *));
    case 'b':
        return json_boolean(va_arg(f->arguments, int));
    case 'i': // NOLINT(bugprone-branch-clone): the types differ
        return json_integer(va_arg(f->arguments, int));
    case 'I':
        return json_integer(va_arg(f->arguments, json_int_t));
    case 'f':
        return json_real(va_arg(f->arguments, double));
    case 'n':
        return json_null();
    case 'o':
        return va_arg(f->arguments, json_t *);
    case 'O':
        return json_incref(va_arg(f->arguments, json_t *));
    default:
        give_up(f);
    }
}

json_t *json_pack(const char *format, ...) {
    cursor f = {.rest = format};
    va_start(f.arguments, format);
    json_t *value = pack(&f);
    va_end(f.arguments);
    if (f.failed)
        json_decref(value);
    return f.failed ? NULL : value;
}

static bool unpack(cursor *f, json_t *value) {
    size_t count = 0;
    switch (take(f)) {
    case '{':
        while (accept(f, 's'))
            if (!unpack(f, json_object_get(value, va_arg(f->arguments, const char *))))
                return false;
        return accept(f, '}') && json_is_object(value);
    case '[':
        while (!accept(f, ']'))
            if (accept(f, '!') ? count != json_array_size(value)
                               : !unpack(f, json_array_get(value, count++)))
                return false;
        return json_is_array(value);
    case 's':
        return (*va_arg(f->arguments, const char **) = json_string_value(value));
    case 'I':
        *va_arg(f->arguments, json_int_t *) = json_integer_value(value);
        return json_is_integer(value);
    case 'o':
        return (*va_arg(f->arguments, json_t **) = value);
    default:
        give_up(f);
    }
}

int json_unpack(json_t *value, const char *format, ...) {
    cursor f = {.rest = format};
    va_start(f.arguments, format);
    bool matches = unpack(&f, value);
    va_end(f.arguments);
    return matches ? 0 : -1;
}
