// The part of jansson's interface that Stagecoach uses, for a machine that has no jansson. It is
// for the check's own small files: lookups are linear, strings are not checked for UTF-8, and
// running out of memory ends the program.
#ifndef STC_TESTS_BARE_JANSSON_H
#define STC_TESTS_BARE_JANSSON_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef long long json_int_t;
#define JSON_INTEGER_FORMAT "lld"

#define json_set_alloc_funcs(allocate, release) ((void)(allocate), (void)(release))

typedef enum json_type {
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_STRING,
    JSON_INTEGER,
    JSON_REAL,
    JSON_TRUE,
    JSON_FALSE,
    JSON_NULL,
} json_type;

typedef struct json_member {
    char *key; // NULL in an array
    struct json_t *value;
} json_member;

typedef struct json_t {
    json_type type;
    _Atomic int users;
    size_t size; // of the text or the members
    char *text;
    json_member *members;
    json_int_t integer;
    double real;
} json_t;

typedef struct json_error_t {
    int line, column, position;
    char text[160];
} json_error_t;

enum json_error_code {
    json_error_out_of_memory = 1,
    json_error_invalid_utf8,
    json_error_premature_end_of_input,
    json_error_invalid_syntax,
    json_error_numeric_overflow,
};

#define json_error_code(error) ((void)(error), json_error_invalid_syntax)

// ---- values.c ----

#define json_is(value, kind) ((value) && (value)->type == (kind))
#define json_is_object(value) json_is(value, JSON_OBJECT)
#define json_is_array(value) json_is(value, JSON_ARRAY)
#define json_is_string(value) json_is(value, JSON_STRING)
#define json_is_integer(value) json_is(value, JSON_INTEGER)
#define json_is_real(value) json_is(value, JSON_REAL)
#define json_is_true(value) json_is(value, JSON_TRUE)
#define json_is_false(value) json_is(value, JSON_FALSE)
#define json_is_null(value) json_is(value, JSON_NULL)
#define json_is_number(value) (json_is_integer(value) || json_is_real(value))
#define json_is_boolean(value) (json_is_true(value) || json_is_false(value))

json_t *json_object(void);
json_t *json_array(void);
json_t *json_null(void);
json_t *json_boolean(bool truth);
json_t *json_integer(json_int_t integer);
json_t *json_real(double real);
json_t *json_string(const char *text);
json_t *json_stringn(const char *text, size_t size);
json_t *json_sprintf(const char *format, ...);
json_t *json_deep_copy(const json_t *value);
int json_equal(const json_t *a, const json_t *b);
json_t *json_incref(json_t *value);
void json_decref(json_t *value);

json_int_t json_integer_value(const json_t *value);
double json_real_value(const json_t *value);
double json_number_value(const json_t *value);
const char *json_string_value(const json_t *value);
size_t json_string_length(const json_t *value);

size_t json_array_size(const json_t *array);
json_t *json_array_get(const json_t *array, size_t index);
int json_array_append_new(json_t *array, json_t *value);

size_t json_object_size(const json_t *object);
json_t *json_object_get(const json_t *object, const char *key);
int json_object_set_new(json_t *object, const char *key, json_t *value);
int json_object_update(json_t *object, json_t *other);
int json_object_update_new(json_t *object, json_t *other);
int json_object_del(json_t *object, const char *key);
void *json_object_iter(json_t *object);
void *json_object_iter_next(json_t *object, void *at);
const char *json_object_iter_key(void *at);
json_t *json_object_iter_value(void *at);

#define json_string_nocheck json_string
#define json_array_append(array, value) json_array_append_new(array, json_incref(value))
#define json_object_set(object, key, value) json_object_set_new(object, key, json_incref(value))

// ---- pack.c ----

json_t *json_pack(const char *format, ...);
int json_unpack(json_t *value, const char *format, ...);

// ---- read.c ----

// Only the first and the last of these make a difference.
enum { JSON_DECODE_ANY = 1, JSON_ALLOW_NUL = 2, JSON_REJECT_DUPLICATES = 4 };
enum { JSON_DECODE_INT_AS_REAL = 8 };

json_t *json_loadb(const char *text, size_t size, size_t flags, json_error_t *error);
json_t *json_loads(const char *text, size_t flags, json_error_t *error);
json_t *json_load_file(const char *path, size_t flags, json_error_t *error);

// ---- write.c ----

#define JSON_INDENT(spaces) (spaces)
#define JSON_REAL_PRECISION(digits) ((digits) << 9)
enum { JSON_COMPACT = 32, JSON_SORT_KEYS = 64, JSON_ENCODE_ANY = 128, JSON_EMBED = 256 };

int json_dumpf(const json_t *value, FILE *file, size_t flags);
char *json_dumps(const json_t *value, size_t flags);
size_t json_dumpb(const json_t *value, char *buffer, size_t capacity, size_t flags);
int json_dump_callback(const json_t *value, int (*take)(const char *, size_t, void *),
                       void *context, size_t flags);

#endif
