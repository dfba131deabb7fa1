#include "io/data/records/parser.h"

#include "base/status.h"
#include "io/json/json.h"

#include <inttypes.h>

enum { FLAGS = JSON_ALLOW_NUL };

static stc_status refuse_syntax(stc_raw_record raw, const json_error_t *error) {
    enum json_error_code code = json_error_code(error);
    const char *way_out = code == json_error_invalid_utf8             ? "save the file as UTF-8"
                          : code == json_error_premature_end_of_input ? "the file may be cut off"
                                                                      : "correct or remove it";
    if (error->line > 1)
        return stc_fail(STC_INVALID, "the record is not valid JSON: %s, in line %" PRId64 "; %s",
                        error->text, raw.line + error->line - 1, way_out);
    return stc_fail(STC_INVALID, "the record is not valid JSON: %s, at its character %d; %s",
                    error->text, error->column, way_out);
}

static stc_status load_rewritten(stc_raw_record raw, json_t **out_value, json_error_t *out_error) {
    stc_buffer rewritten = {0};
    stc_status status = stc_rewrite_python_json(raw.bytes, raw.size, &rewritten);
    if (!status)
        status = stc_buffer_reserve(&rewritten, 0);
    if (!status) {
        rewritten.bytes[rewritten.size] = '\0';
        stc_make_huge_integers_real(rewritten.bytes, (size_t)rewritten.size);
        status =
            stc_json_load(rewritten.bytes, (size_t)rewritten.size, FLAGS, out_value, out_error);
    }
    stc_buffer_clear(&rewritten);
    return status;
}

stc_status stc_parse_record(stc_raw_record raw, json_t **out_value) {
    *out_value = NULL;
    json_error_t error;
    STC_TRY(stc_json_load(raw.bytes, (size_t)raw.size, FLAGS | JSON_REJECT_DUPLICATES, out_value,
                          &error));
    if (!*out_value)
        STC_TRY(load_rewritten(raw, out_value, &error));
    return *out_value ? STC_OK : refuse_syntax(raw, &error);
}
