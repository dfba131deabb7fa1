#include "io/data/records/splitter.h"

#include "base/status.h"

#include <inttypes.h>
#include <string.h>

enum { QUOTED_BYTES = 24 };

const stc_json_limits stc_record_limits = {
    64 << 20, 1 << 23, 64, "put each example in a record of its own, or give a text file"};

// The offset after the object at `start`, or 0 if the window ends first. What can only be a mistake
// ends it too: a line break in a string, or a second record that starts within it.
static int64_t end_of_object(const stc_text *text, int64_t start) {
    const uint8_t *bytes = text->bytes;
    int64_t depth = 0;
    uint8_t previous = ',';
    for (int64_t at = start; at < text->size; at++) {
        uint8_t byte = bytes[at];
        if (byte == '"') {
            for (at++; at < text->size && bytes[at] != '"' && bytes[at] != '\n'; at++)
                at += bytes[at] == '\\';
            if (at < text->size && bytes[at] == '\n')
                return at + 1;
        }
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (!depth || (byte == '{' && previous != ',' && previous != ':' && previous != '['))
            return at + 1;
        previous = byte > ' ' ? byte : previous;
    }
    return 0;
}

// Files that were joined with cat have byte-order marks between their records.
static void skip_space(stc_splitter *splitter) {
    const stc_text *text = splitter->text;
    while (splitter->used < text->size) {
        const uint8_t *at = text->bytes + splitter->used;
        if (text->size - splitter->used >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
            splitter->used += 2;
        else if (*at != ' ' && *at != '\n' && *at != '\t' && *at != '\r')
            return;
        splitter->line_ends += *at == '\n';
        splitter->used++;
    }
}

// Moves past a bracket or a comma, if the state allows this one.
static bool take_punctuation(stc_splitter *splitter, uint8_t byte) {
    stc_split_state state = splitter->state;
    if (byte == '[' && state == STC_AT_START)
        splitter->state = STC_AFTER_BRACKET;
    else if (byte == ',' && state == STC_AFTER_ELEMENT)
        splitter->state = STC_AFTER_COMMA;
    else if (byte == ']' && (state == STC_AFTER_ELEMENT || state == STC_AFTER_BRACKET))
        splitter->state = STC_AFTER_ARRAY;
    else
        return false;
    splitter->used++;
    return true;
}

static int64_t current_line(const stc_splitter *splitter) {
    return splitter->text->line + splitter->line_ends;
}

static stc_status refuse_stray(const stc_splitter *splitter) {
    const stc_text *text = splitter->text;
    char quote[QUOTED_BYTES + 1] = "";
    for (int64_t at = 0; at < QUOTED_BYTES && splitter->used + at < text->size; at++) {
        uint8_t byte = text->bytes[splitter->used + at];
        if (byte == '\n')
            break;
        quote[at] = (char)(byte >= ' ' && byte < 0x7f ? byte : '?');
    }
    const char *wanted = splitter->state == STC_AFTER_ELEMENT ? "a comma, or the array's ]"
                         : splitter->state == STC_AFTER_ARRAY
                             ? "nothing after the array; put all records in one, or each on a line"
                             : "a record, which is a JSON object such as {\"text\": \"...\"}";
    return stc_fail(STC_INVALID, "%s, line %" PRId64 ": found '%s', but expected %s",
                    text->file.path, current_line(splitter), quote, wanted);
}

static stc_status check_ending(const stc_splitter *splitter) {
    const char *path = splitter->text->file.path;
    stc_split_state state = splitter->state;
    STC_REQUIRE(state == STC_AT_START || state == STC_AMONG_LINES || state == STC_AFTER_ARRAY,
                "%s is cut off: it ends at line %" PRId64 " before its array closes; copy it again",
                path, current_line(splitter));
    STC_REQUIRE(splitter->records > 0, "%s holds no records", path);
    return STC_OK;
}

// The window grows until it holds the record, so one that fills it is first measured to its end.
static stc_status await_end(stc_splitter *splitter) {
    if (splitter->used || splitter->is_scanned)
        return STC_OK;
    splitter->is_scanned = true;
    stc_json_scan scan = {"the record", .limits = &stc_record_limits};
    return stc_status_wrap(stc_json_scan_text(&scan, splitter->text, 0), "%s, line %" PRId64,
                           splitter->text->file.path, current_line(splitter));
}

static stc_status take_record(stc_splitter *splitter, stc_raw_record *out_raw) {
    const stc_text *text = splitter->text;
    int64_t end = end_of_object(text, splitter->used);
    if (!end && !text->ended)
        return await_end(splitter);
    int64_t size = (end ? end : text->size) - splitter->used;
    bool in_array = splitter->state != STC_AT_START && splitter->state != STC_AMONG_LINES;
    const uint8_t *first = text->bytes + splitter->used;
    splitter->state = in_array ? STC_AFTER_ELEMENT : STC_AMONG_LINES;
    splitter->records++;
    splitter->is_scanned = false;
    *out_raw = (stc_raw_record){(const char *)first, size, current_line(splitter),
                                .number = in_array ? splitter->records : 0};
    splitter->line_ends += stc_count_line_ends(first, size);
    splitter->used += size;
    return STC_OK;
}

stc_status stc_splitter_next(stc_splitter *splitter, stc_raw_record *out_raw) {
    const stc_text *text = splitter->text;
    *out_raw = (stc_raw_record){0};
    do {
        skip_space(splitter);
        if (text->size - splitter->used < QUOTED_BYTES && !text->ended)
            return STC_OK;
        if (splitter->used == text->size)
            return check_ending(splitter);
    } while (take_punctuation(splitter, text->bytes[splitter->used]));
    if (text->bytes[splitter->used] != '{' || splitter->state == STC_AFTER_ELEMENT ||
        splitter->state == STC_AFTER_ARRAY)
        return refuse_stray(splitter);
    return take_record(splitter, out_raw);
}

stc_status stc_splitter_slide(stc_splitter *splitter) {
    int64_t used = splitter->used;
    splitter->used = splitter->line_ends = 0;
    return stc_text_slide(splitter->text, used);
}
