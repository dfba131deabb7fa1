#include "io/data/records/lines.h"

#include "io/data/records/place.h"
#include "io/text/utf8.h"

#include <inttypes.h>
#include <string.h>

static bool is_blank(const char *line, int64_t size) {
    while (size && (line[size - 1] == ' ' || line[size - 1] == '\t'))
        size--;
    return !size;
}

static stc_status visit_line(const stc_record_rules *rules, stc_raw_record line,
                             stc_encoded_record *scratch) {
    STC_REQUIRE(line.size <= stc_record_limits.bytes, "it is past the limit of %" PRId64 " MiB",
                stc_record_limits.bytes >> 20);
    if (is_blank(line.bytes, line.size))
        return STC_OK;
    STC_REQUIRE(stc_utf8_valid_size(line.bytes, line.size) == line.size,
                "it is not UTF-8; save the file as UTF-8");
    line.object = json_pack("{ss%}", rules->options->line_key, line.bytes, (size_t)line.size);
    stc_status status = line.object ? stc_record_encode(rules, line, scratch) : stc_out_of_memory();
    json_decref(line.object);
    return status;
}

static stc_status visit_windows(stc_text *text, const stc_record_rules *rules,
                                stc_encoded_record *scratch) {
    for (int64_t used = 0, number = text->line; !rules->visitor->has_stopped;) {
        const char *start = (const char *)text->bytes + used;
        int64_t left = text->size - used;
        const char *end = memchr(start, '\n', (size_t)left);
        if (!end && !text->ended && left <= stc_record_limits.bytes) {
            STC_TRY(stc_text_slide(text, used));
            used = 0;
            continue;
        }
        stc_raw_record line = {.bytes = start, .size = end ? end - start : left, .line = number++};
        stc_status status = visit_line(rules, line, scratch);
        if (status)
            return stc_locate_record_error(
                (stc_record_place){.path = text->file.path, .line = line.line}, status);
        if (!end)
            break;
        used += line.size + 1;
    }
    return STC_OK;
}

stc_status stc_visit_lines(stc_text *text, const stc_dataset_options *options,
                           stc_record_rules *rules) {
    if (!options->line_key)
        return STC_OK;
    if (!rules->options)
        STC_TRY(stc_record_rules_init(rules, options));
    stc_encoded_record scratch = {0};
    stc_status status = visit_windows(text, rules, &scratch);
    stc_encoded_record_clear(&scratch);
    return status;
}
