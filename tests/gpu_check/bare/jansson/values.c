#include <jansson.h>

#include <math.h>
#include <string.h>

static void *granted(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static json_t *create(json_t value) {
    value.users = 1;
    return memcpy(granted(malloc(sizeof value)), &value, sizeof value);
}

json_t *json_object(void) {
    return create((json_t){.type = JSON_OBJECT});
}

json_t *json_array(void) {
    return create((json_t){.type = JSON_ARRAY});
}

json_t *json_null(void) {
    return create((json_t){.type = JSON_NULL});
}

json_t *json_boolean(bool truth) {
    return create((json_t){.type = truth ? JSON_TRUE : JSON_FALSE});
}

json_t *json_integer(json_int_t integer) {
    return create((json_t){.type = JSON_INTEGER, .integer = integer});
}

json_t *json_real(double real) {
    return isfinite(real) ? create((json_t){.type = JSON_REAL, .real = real}) : NULL;
}

json_t *json_stringn(const char *text, size_t size) {
    if (!text)
        return NULL;
    char *copy = memcpy(granted(calloc(size + 1, 1)), text, size);
    return create((json_t){.type = JSON_STRING, .text = copy, .size = size});
}

json_t *json_string(const char *text) {
    return text ? json_stringn(text, strlen(text)) : NULL;
}

json_t *json_sprintf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return size < 0 ? NULL : create((json_t){.type = JSON_STRING, .text = text, .size = size});
}

static size_t member_count(const json_t *value) {
    return value->members ? value->size : 0;
}

static int append(json_t *parent, const char *key, json_t *value) {
    parent->members = granted(realloc(parent->members, (parent->size + 1) * sizeof(json_member)));
    parent->members[parent->size++] = (json_member){key ? granted(strdup(key)) : NULL, value};
    return 0;
}

json_t *json_deep_copy(const json_t *value) {
    if (!value || value->text)
        return value ? json_stringn(value->text, value->size) : NULL;
    json_t *copy =
        create((json_t){.type = value->type, .integer = value->integer, .real = value->real});
    for (size_t i = 0; i < member_count(value); i++)
        append(copy, value->members[i].key, json_deep_copy(value->members[i].value));
    return copy;
}

int json_equal(const json_t *a, const json_t *b) {
    bool same = a && b && a->type == b->type && a->size == b->size && a->integer == b->integer &&
                a->real == b->real && (!a->text || memcmp(a->text, b->text, a->size) == 0);
    for (size_t i = 0; same && i < member_count(a); i++) {
        const json_member *member = &a->members[i];
        same = json_equal(member->value,
                          member->key ? json_object_get(b, member->key) : json_array_get(b, i));
    }
    return same;
}

json_t *json_incref(json_t *value) {
    if (value)
        value->users++;
    return value;
}

void json_decref(json_t *value) {
    if (!value || --value->users)
        return;
    for (size_t i = 0; i < member_count(value); i++) {
        free(value->members[i].key);
        json_decref(value->members[i].value);
    }
    free(value->members);
    free(value->text);
    free(value);
}

// ---- Scalars ----

json_int_t json_integer_value(const json_t *value) {
    return value ? value->integer : 0;
}

double json_real_value(const json_t *value) {
    return value ? value->real : 0;
}

double json_number_value(const json_t *value) {
    return json_is_integer(value) ? (double)value->integer : json_real_value(value);
}

const char *json_string_value(const json_t *value) {
    return value ? value->text : NULL;
}

size_t json_string_length(const json_t *value) {
    return json_is_string(value) ? value->size : 0;
}

// ---- Arrays and objects ----

static int refuse(json_t *value) {
    json_decref(value);
    return -1;
}

size_t json_array_size(const json_t *array) {
    return json_is_array(array) ? array->size : 0;
}

json_t *json_array_get(const json_t *array, size_t index) {
    return index < json_array_size(array) ? array->members[index].value : NULL;
}

int json_array_append_new(json_t *array, json_t *value) {
    return json_is_array(array) && value ? append(array, NULL, value) : refuse(value);
}

size_t json_object_size(const json_t *object) {
    return json_is_object(object) ? object->size : 0;
}

static json_member *find(const json_t *object, const char *key) {
    for (size_t i = 0; key && i < json_object_size(object); i++)
        if (strcmp(object->members[i].key, key) == 0)
            return &object->members[i];
    return NULL;
}

json_t *json_object_get(const json_t *object, const char *key) {
    return json_object_iter_value(find(object, key));
}

int json_object_set_new(json_t *object, const char *key, json_t *value) {
    if (!json_is_object(object) || !key || !value)
        return refuse(value);
    json_member *member = find(object, key);
    if (!member)
        return append(object, key, value);
    json_decref(member->value);
    member->value = value;
    return 0;
}

int json_object_update(json_t *object, json_t *other) {
    if (!json_is_object(object) || !json_is_object(other))
        return -1;
    for (size_t i = 0; i < other->size; i++)
        json_object_set(object, other->members[i].key, other->members[i].value);
    return 0;
}

int json_object_update_new(json_t *object, json_t *other) {
    int failed = json_object_update(object, other);
    json_decref(other);
    return failed;
}

int json_object_del(json_t *object, const char *key) {
    json_member *member = find(object, key);
    if (!member)
        return -1;
    free(member->key);
    json_decref(member->value);
    memmove(member, member + 1, (--object->size - (member - object->members)) * sizeof *member);
    return 0;
}

void *json_object_iter(json_t *object) {
    return json_object_size(object) ? object->members : NULL;
}

void *json_object_iter_next(json_t *object, void *at) {
    json_member *member = at;
    return member && member + 1 < object->members + object->size ? member + 1 : NULL;
}

const char *json_object_iter_key(void *at) {
    return at ? ((json_member *)at)->key : NULL;
}

json_t *json_object_iter_value(void *at) {
    return at ? ((json_member *)at)->value : NULL;
}
