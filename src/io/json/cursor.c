#include "io/json/cursor.h"

#include <string.h>

void stc_json_cursor_advance(stc_json_cursor *cursor, int64_t size) {
    cursor->line_ends += stc_count_line_ends(cursor->text->bytes + cursor->used, size);
    cursor->used += size;
    cursor->scanned_ahead = false;
}

// Files that were joined with cat have byte-order marks between their values.
void stc_json_cursor_skip_space(stc_json_cursor *cursor) {
    for (; stc_json_cursor_left(cursor); cursor->used++) {
        const char *at = stc_json_cursor_bytes(cursor);
        if (stc_json_cursor_left(cursor) >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
            cursor->used += 2;
        else if (*at != ' ' && *at != '\n' && *at != '\t' && *at != '\r')
            return;
        cursor->line_ends += *at == '\n';
    }
}

// The window grows until it holds the value, so one that fills it is first scanned to its end.
stc_status stc_json_cursor_scan(stc_json_cursor *cursor, stc_json_scan *scan) {
    STC_TRY(stc_json_scan_bytes(scan, stc_json_cursor_bytes(cursor), stc_json_cursor_left(cursor)));
    if (scan->ended || cursor->text->ended || cursor->used || cursor->scanned_ahead)
        return STC_OK;
    cursor->scanned_ahead = true;
    stc_json_scan whole = *scan;
    return stc_json_scan_ahead(&whole, cursor->text);
}

stc_status stc_json_cursor_slide(stc_json_cursor *cursor) {
    int64_t used = cursor->used;
    cursor->used = cursor->line_ends = 0;
    return stc_text_slide(cursor->text, used);
}
