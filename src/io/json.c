#include "io/json.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/data/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HUGE_INTEGERS = 64 }; // each costs another pass

static bool is_huge_integer(const json_error_t *error) {
    return json_error_code(error) == json_error_numeric_overflow && strstr(error->text, "integer");
}

// Python's integers have no limit, and transformers writes one of 31 digits for "any length". So
// one beyond 64 bits becomes a real: its last two digits, which no double would keep, turn into
// "e2".
static json_t *load(const char *text, size_t size, json_error_t *error) {
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY, error);
    char *copy = !value && is_huge_integer(error) ? stc_allocate((int64_t)size, 1) : NULL;
    if (!copy)
        return value;
    memcpy(copy, text, size);
    for (int pass = 0; !value && is_huge_integer(error) && pass < MOST_HUGE_INTEGERS; pass++) {
        if (error->position < 2) // an int, which a text of gigabytes overflows
            break;
        copy[error->position - 2] = 'e';
        copy[error->position - 1] = '2';
        value = json_loadb(copy, size, JSON_DECODE_ANY, error);
    }
    stc_free(copy);
    return value;
}

stc_status stc_json_parse(const char *name, const char *text, size_t size, json_t **out_object) {
    json_error_t error;
    *out_object = NULL;
    json_t *value = load(text, size, &error);
    STC_REQUIRE(value, "%s is not valid JSON: line %d, column %d: %s", name, error.line,
                error.column, error.text);
    if (!json_is_object(value)) {
        json_decref(value);
        return stc_fail(STC_INVALID, "%s must hold one JSON object, as {\"key\": value}", name);
    }
    *out_object = value;
    return STC_OK;
}

stc_status stc_json_read(const char *path, json_t **out_object) {
    stc_text text;
    *out_object = NULL;
    STC_TRY(stc_text_open(path, &text));
    stc_status status =
        stc_json_parse(path, (const char *)text.bytes, (size_t)text.size, out_object);
    stc_text_close(&text);
    return status;
}

// Whether every number in `value` reads back the same from 15 digits, as all that people type do.
static bool has_short_numbers(const json_t *value) {
    if (json_is_real(value)) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.15g", json_real_value(value));
        return strtod(digits, NULL) == json_real_value(value);
    }
    bool all = true;
    for (size_t index = 0; index < json_array_size(value); index++)
        all = all && has_short_numbers(json_array_get(value, index));
    for (void *at = json_object_iter((json_t *)value); at;
         at = json_object_iter_next((json_t *)value, at))
        all = all && has_short_numbers(json_object_iter_value(at));
    return all;
}

static int write_piece(const char *piece, size_t size, void *writer) {
    stc_writer_write(writer, piece, size);
    return 0;
}

stc_status stc_json_write(const char *path, const json_t *value) {
    // At its full 17 digits, jansson spells 0.1 as 0.10000000000000001.
    size_t digits = has_short_numbers(value) ? JSON_REAL_PRECISION(15) : JSON_REAL_PRECISION(17);
    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    if (json_dump_callback(value, write_piece, writer, JSON_INDENT(2) | JSON_SORT_KEYS | digits))
        stc_writer_check(writer, stc_out_of_memory());
    stc_writer_write(writer, "\n", 1);
    return stc_writer_finish(writer);
}
