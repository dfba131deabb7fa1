// A place in a JSON text that is too large to parse whole. The caller steps over the outer
// punctuation, and gives Jansson one value at a time.
#ifndef STC_IO_JSON_CURSOR_H
#define STC_IO_JSON_CURSOR_H

#include "io/json/scan.h"

// It starts as zero but for its text.
typedef struct stc_json_cursor {
    stc_text *text;
    int64_t used;       // of the window
    int64_t line_ends;  // before that
    bool scanned_ahead; // the next value outgrows the window, and is within its limits
} stc_json_cursor;

static inline const char *stc_json_cursor_bytes(const stc_json_cursor *cursor) {
    return (const char *)cursor->text->bytes + cursor->used;
}

// How many of those the window holds.
static inline int64_t stc_json_cursor_left(const stc_json_cursor *cursor) {
    return cursor->text->size - cursor->used;
}

static inline int64_t stc_json_cursor_line(const stc_json_cursor *cursor) {
    return cursor->text->line + cursor->line_ends;
}

// Each moves on within the window.
void stc_json_cursor_advance(stc_json_cursor *cursor, int64_t size);
void stc_json_cursor_skip_space(stc_json_cursor *cursor);

// Runs a fresh scan over the next value, as far as the window goes. If neither the scan nor the
// text has ended, slide and try again.
STC_MUST_USE stc_status stc_json_cursor_scan(stc_json_cursor *cursor, stc_json_scan *scan);

// Drops what lies before the cursor from the window, and brings in more.
STC_MUST_USE stc_status stc_json_cursor_slide(stc_json_cursor *cursor);

#endif
