#include "io/data/records/splitter.h"

#include "base/status.h"
#include "io/data/records/place.h"

#include <inttypes.h>

enum { QUOTED_BYTES = 24 };

const stc_json_limits stc_record_limits = {
    64 << 20, 1 << 23, 64, "put each example in a record of its own, or give a text file"};

// Moves past a bracket or a comma, if the state allows this one.
static bool take_punctuation(stc_splitter *splitter, char byte) {
    stc_split_state state = splitter->state;
    if (byte == '[' && state == STC_AT_START)
        splitter->state = STC_AFTER_BRACKET;
    else if (byte == ',' && state == STC_AFTER_ELEMENT)
        splitter->state = STC_AFTER_COMMA;
    else if (byte == ']' && (state == STC_AFTER_ELEMENT || state == STC_AFTER_BRACKET))
        splitter->state = STC_AFTER_ARRAY;
    else
        return false;
    stc_json_cursor_advance(&splitter->cursor, 1);
    return true;
}

static stc_status refuse_stray(const stc_splitter *splitter) {
    const stc_json_cursor *cursor = &splitter->cursor;
    const char *bytes = stc_json_cursor_bytes(cursor);
    char quote[QUOTED_BYTES + 1] = "";
    for (int at = 0; at < QUOTED_BYTES && at < stc_json_cursor_left(cursor) && bytes[at] != '\n';
         at++)
        quote[at] = (char)(bytes[at] >= ' ' && bytes[at] < 0x7f ? bytes[at] : '?');
    const char *wanted = splitter->state == STC_AFTER_ELEMENT ? "a comma, or the array's ]"
                         : splitter->state == STC_AFTER_ARRAY
                             ? "nothing after the array; put all records in one, or each on a line"
                             : "a record, which is a JSON object such as {\"text\": \"...\"}";
    return stc_fail(STC_INVALID, "%s, line %" PRId64 ": found '%s', but expected %s",
                    cursor->text->file.path, stc_json_cursor_line(cursor), quote, wanted);
}

static stc_status check_ending(const stc_splitter *splitter) {
    const char *path = splitter->cursor.text->file.path;
    stc_split_state state = splitter->state;
    STC_REQUIRE(state == STC_AT_START || state == STC_AMONG_LINES || state == STC_AFTER_ARRAY,
                "%s is cut off: it ends at line %" PRId64 " before its array closes; copy it again",
                path, stc_json_cursor_line(&splitter->cursor));
    STC_REQUIRE(splitter->records > 0, "%s holds no records", path);
    return STC_OK;
}

static stc_status take_record(stc_splitter *splitter, stc_raw_record *out_raw) {
    stc_json_cursor *cursor = &splitter->cursor;
    bool in_array = splitter->state != STC_AT_START && splitter->state != STC_AMONG_LINES;
    stc_raw_record raw = {stc_json_cursor_bytes(cursor), .line = stc_json_cursor_line(cursor),
                          .number = in_array ? splitter->records + 1 : 0};
    stc_json_scan scan = {"the record", .limits = &stc_record_limits};
    stc_status status = stc_json_cursor_scan(cursor, &scan);
    if (status)
        return stc_locate_record_error(
            (stc_record_place){cursor->text->file.path, raw.line, raw.number}, status);
    if (!scan.ended && !cursor->text->ended)
        return STC_OK;

    raw.size = scan.bytes;
    *out_raw = raw;
    splitter->state = in_array ? STC_AFTER_ELEMENT : STC_AMONG_LINES;
    splitter->records++;
    stc_json_cursor_advance(cursor, scan.bytes);
    return STC_OK;
}

stc_status stc_splitter_next(stc_splitter *splitter, stc_raw_record *out_raw) {
    stc_json_cursor *cursor = &splitter->cursor;
    *out_raw = (stc_raw_record){0};
    do {
        stc_json_cursor_skip_space(cursor);
        if (stc_json_cursor_left(cursor) < QUOTED_BYTES && !cursor->text->ended)
            return STC_OK;
        if (!stc_json_cursor_left(cursor))
            return check_ending(splitter);
    } while (take_punctuation(splitter, *stc_json_cursor_bytes(cursor)));

    if (*stc_json_cursor_bytes(cursor) != '{' || splitter->state == STC_AFTER_ELEMENT ||
        splitter->state == STC_AFTER_ARRAY)
        return refuse_stray(splitter);
    return take_record(splitter, out_raw);
}
