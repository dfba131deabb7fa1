// Finds where a JSON value ends, and checks its limits, without building it. Jansson can do
// neither: it parses a value whole, and spends up to 250 bytes on a value of three. So this runs
// first, and leaves all else to Jansson, the syntax included.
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

    // With its closing bracket or, if it has none, before the next punctuation. Two mistakes end it
    // too, so that it does not swallow the values after it: a line break in a string, and an object
    // where none can start.
    bool ended;

    int64_t values;
    int depth;
    bool quoted, escaped;
    bool forbids_object; // what came last is no comma, colon or opening bracket
} stc_json_scan;

// Takes the next bytes, up to the value's end.
STC_MUST_USE stc_status stc_json_scan_bytes(stc_json_scan *scan, const void *bytes, int64_t size);

// Takes what follows a text's window, up to the value's end, without holding it. It cannot look
// ahead in a compressed file, and then takes nothing.
STC_MUST_USE stc_status stc_json_scan_ahead(stc_json_scan *scan, const stc_text *text);

#endif
