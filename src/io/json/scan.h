// Measures a JSON value without building it. Jansson spends up to 250 bytes on a value of three, so
// one that is too long, too deep or too full is refused here, before it costs any memory.
#ifndef STC_IO_JSON_SCAN_H
#define STC_IO_JSON_SCAN_H

#include "io/text/text.h"

// docs/reference/limits.md states them all.
typedef struct stc_json_limits {
    int64_t bytes;
    int64_t values; // within arrays and objects, where an empty one counts as holding one
    int depth;
    const char *way_out;
} stc_json_limits;

// It starts as zero but for the first two.
typedef struct stc_json_scan {
    const char *what; // names the value in errors
    const stc_json_limits *limits;

    int64_t bytes; // of the value so far
    bool ended;    // with its closing bracket or, if it has none, before the next punctuation

    int64_t values;
    int depth;
    bool quoted, escaped;
} stc_json_scan;

// Takes the next bytes, up to the value's end. It leaves bad syntax for a parser to find.
STC_MUST_USE stc_status stc_json_scan_bytes(stc_json_scan *scan, const void *bytes, int64_t size);

// Takes a text from `start` in its window on, and reads beyond the window without holding it.
STC_MUST_USE stc_status stc_json_scan_text(stc_json_scan *scan, const stc_text *text,
                                           int64_t start);

#endif
