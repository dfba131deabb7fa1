#include "io/data/parser.h"

#include "base/memory.h"
#include "base/status.h"
#include "io/json.h"

#include <inttypes.h>
#include <string.h>

// As reals, the huge integers that other keys may hold do no harm.
enum { FLAGS = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES };

static stc_status refuse_syntax(stc_raw_record raw, const json_error_t *error) {
    enum json_error_code code = json_error_code(error);
    const char *way_out = code == json_error_invalid_utf8             ? "save the file as UTF-8"
                          : code == json_error_premature_end_of_input ? "the file may be cut off"
                                                                      : "mend or remove it";
    if (error->line > 1)
        return stc_fail(STC_INVALID, "the record is not valid JSON: %s, in line %" PRId64 "; %s",
                        error->text, raw.line + error->line - 1, way_out);
    return stc_fail(STC_INVALID, "the record is not valid JSON: %s, at its character %d; %s",
                    error->text, error->column, way_out);
}

// The length of the word for a float that is not finite, if the bytes start with one.
static size_t length_of_python_word(const char *bytes, size_t size) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (int index = 0; index < STC_COUNT(words); index++) {
        size_t length = strlen(words[index]);
        if (length <= size && memcmp(bytes, words[index], length) == 0)
            return length;
    }
    return 0;
}

// Gives the size of the copy, which is at most a third larger.
static size_t copy_with_nulls(const char *bytes, size_t size, char *out_copy) {
    char *end = out_copy;
    bool quoted = false, escaped = false;
    for (size_t at = 0; at < size;) {
        size_t length = quoted ? 0 : length_of_python_word(bytes + at, size - at);
        if (length) {
            end = stpcpy(end, "null");
            at += length;
            continue;
        }
        quoted ^= bytes[at] == '"' && !escaped;
        escaped = bytes[at] == '\\' && !escaped;
        *end++ = bytes[at++];
    }
    return (size_t)(end - out_copy);
}

stc_status stc_parse_record(stc_raw_record raw, json_t **out_value) {
    *out_value = NULL;
    stc_json_gauge gauge = {"the record", .limits = &stc_record_limits};
    STC_TRY(stc_json_gauge_feed(&gauge, raw.bytes, raw.size));
    json_error_t error;
    STC_TRY(stc_json_load(raw.bytes, (size_t)raw.size, FLAGS, out_value, &error));
    if (!*out_value && json_error_code(&error) == json_error_invalid_syntax) {
        char *copy = stc_allocate(raw.size, 2);
        if (!copy)
            return stc_out_of_memory();
        size_t size = copy_with_nulls(raw.bytes, (size_t)raw.size, copy);
        stc_status status = stc_json_load(copy, size, FLAGS, out_value, &error);
        stc_free(copy);
        STC_TRY(status);
    }
    return *out_value ? STC_OK : refuse_syntax(raw, &error);
}
