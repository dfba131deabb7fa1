#include "io/json/json.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "io/json/python.h"
#include "io/json/scan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SCANNED_BYTES = 64 << 10 };

static const stc_json_limits limits = {STC_MOST_JSON_BYTES, 1 << 23, 64,
                                       "check that it is the right file"};

// ---- Reading ----

// When Jansson has no memory, it gives no message or blames the text. Only errno tells.
stc_status stc_json_load(const char *text, size_t size, size_t flags, json_t **out_value,
                         json_error_t *out_error) {
    errno = 0;
    *out_value = json_loadb(text, size, flags, out_error);
    return !*out_value && errno == ENOMEM ? stc_out_of_memory() : STC_OK;
}

static stc_status load(const char *name, const char *text, size_t size, json_t **out_value) {
    json_error_t error;
    STC_TRY(stc_json_load(text, size, JSON_DECODE_ANY, out_value, &error));
    if (!*out_value && json_error_code(&error) == json_error_numeric_overflow) {
        char *copy = stc_allocate((int64_t)size + 1, 1);
        if (!copy)
            return stc_out_of_memory();
        stc_make_huge_integers_real(memcpy(copy, text, size), size);
        stc_status status = stc_json_load(copy, size, JSON_DECODE_ANY, out_value, &error);
        stc_free(copy);
        STC_TRY(status);
    }
    STC_REQUIRE(*out_value, "%s is not valid JSON: line %d, column %d: %s", name, error.line,
                error.column, error.text);
    return STC_OK;
}

stc_status stc_json_check_limits(const char *name, const char *text, size_t size) {
    return stc_json_scan_bytes(&(stc_json_scan){name, .limits = &limits}, text, (int64_t)size);
}

stc_status stc_json_parse(const char *name, const char *text, size_t size, json_t **out_object) {
    json_t *value = *out_object = NULL;
    STC_TRY(stc_json_check_limits(name, text, size));
    STC_TRY(load(name, text, size, &value));
    if (!json_is_object(value)) {
        json_decref(value);
        return stc_fail(STC_INVALID, "%s must hold one JSON object, as {\"key\": value}", name);
    }
    *out_object = value;
    return STC_OK;
}

stc_status stc_json_read_text(const char *path, stc_text *out_text) {
    STC_TRY(stc_text_begin(path, out_text));
    STC_REQUIRE(out_text->file.size <= limits.bytes, "%s is larger than the limit of %d MiB; %s",
                path, STC_MOST_JSON_BYTES >> 20, limits.way_out);
    if (out_text->ended)
        return STC_OK;
    stc_json_scan scan = {path, .limits = &limits};
    STC_TRY(stc_json_scan_bytes(&scan, out_text->bytes, out_text->size));
    STC_TRY(stc_json_scan_ahead(&scan, out_text));
    return stc_text_read_rest(out_text);
}

stc_status stc_json_read(const char *path, json_t **out_object) {
    stc_text text;
    *out_object = NULL;
    stc_status status = stc_json_read_text(path, &text);
    if (!status)
        status = stc_json_parse(path, (const char *)text.bytes, (size_t)text.size, out_object);
    stc_text_close(&text);
    return status;
}

stc_status stc_json_read_within(const stc_reader *file, int64_t offset, int64_t size,
                                const char *name, json_t **out_object) {
    *out_object = NULL;
    stc_json_scan scan = {name, .limits = &limits};
    for (int64_t done = 0; size > SCANNED_BYTES && done < size; done += SCANNED_BYTES) {
        char piece[SCANNED_BYTES];
        int64_t count = stc_min(size - done, SCANNED_BYTES);
        STC_TRY(stc_reader_read(file, offset + done, count, piece));
        STC_TRY(stc_json_scan_bytes(&scan, piece, count));
    }
    char *text = stc_allocate(size, 1);
    if (!text)
        return stc_out_of_memory();
    stc_status status = stc_reader_read(file, offset, size, text);
    if (!status)
        status = stc_json_parse(name, text, (size_t)size, out_object);
    stc_free(text);
    return status;
}

// ---- Writing ----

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
