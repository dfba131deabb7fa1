#include "run/json_values.h"

#include "base/memory.h"
#include "base/status.h"
#include "io/json/json.h"

#include <stagecoach/format.h>

#include <math.h>
#include <string.h>

json_t *stc_json_from_bytes(const char *text) {
    if (!text)
        return json_null();
    size_t size = strlen(text);
    char *valid = stc_allocate((int64_t)size, strlen(STC_UTF8_REPLACEMENT));
    json_t *value = valid ? json_stringn(valid, stc_utf8_repair(text, size, valid)) : NULL;
    stc_free(valid);
    return value;
}

json_t *stc_json_from_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *stc_json_from_count(int64_t count) {
    return count >= 0 ? json_integer(count) : json_null();
}

// Jansson 2.14 aborts if its token's buffer cannot grow within a number, and a run's numbers have
// 17 digits. Within a string it only fails, so the text is read behind one that is longer than
// those.
stc_status stc_json_parse_if_valid(const char *text, size_t size, json_t **out_value) {
    static const char start[] = "[\"a string that is longer than any number\",";
    size_t padded_size = strlen(start) + size + 1;
    char *padded = stc_allocate((int64_t)padded_size, 1);
    *out_value = NULL;
    if (!padded)
        return stc_out_of_memory();
    *(char *)mempcpy(stpcpy(padded, start), text, size) = ']';
    json_t *pair = NULL;
    stc_status status = stc_json_load(padded, padded_size, 0, &pair, &(json_error_t){0});
    if (json_array_size(pair) == 2)
        *out_value = json_incref(json_array_get(pair, 1));
    json_decref(pair);
    stc_free(padded);
    return status;
}

static stc_status load(const stc_reader *file, json_t **out_value) {
    char *text = stc_allocate(file->size, 1);
    if (!text)
        return stc_out_of_memory();
    stc_status status = stc_reader_read(file, 0, file->size, text);
    if (!status)
        status = stc_json_parse_if_valid(text, (size_t)file->size, out_value);
    stc_free(text);
    return status;
}

stc_status stc_json_read_if_valid(const char *path, json_t **out_value) {
    stc_reader file = {0};
    *out_value = NULL;
    stc_status status = stc_reader_open(path, &file);
    if (!status && file.size <= STC_MOST_JSON_BYTES)
        status = load(&file, out_value);
    stc_reader_close(&file);
    return stc_status_ignore(status, STC_INVALID);
}

stc_status stc_json_add_members(json_t *object, const char *text, const char *what) {
    json_t *members = NULL;
    if (!text)
        return STC_OK;
    STC_TRY(stc_json_parse_if_valid(text, strlen(text), &members));
    stc_status status = STC_OK;
    if (!json_is_object(members))
        status = stc_fail(STC_INVALID, "%s must give a JSON object, not '%.60s'", what, text);
    else if (json_object_update(object, members))
        status = stc_out_of_memory();
    json_decref(members);
    return status;
}

// Unlike json_dumps, json_dumpb never loses a part of the text to an allocation that failed.
stc_status stc_json_to_text(const json_t *value, size_t flags, char **out_text) {
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? stc_allocate((int64_t)size + 1, 1) : NULL;
    if (!text || json_dumpb(value, text, size, flags) != size) {
        stc_free(text);
        return stc_out_of_memory();
    }
    *out_text = text;
    return STC_OK;
}
