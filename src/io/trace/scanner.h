// Steps through a JSON file, so that a large one is parsed a small value at a time.
#ifndef STC_IO_TRACE_SCANNER_H
#define STC_IO_TRACE_SCANNER_H

#include "io/json/scan.h"

#include <jansson.h>

typedef struct stc_scanner {
    const char *bytes;
    int64_t size;
    int64_t at;
} stc_scanner;

// Moves past white space, and then past `character` if that is next.
bool stc_scanner_accept(stc_scanner *scanner, char character);
STC_MUST_USE stc_status stc_scanner_expect(stc_scanner *scanner, char character);

// Whether only white space is left.
bool stc_scanner_is_done(stc_scanner *scanner);

// Moves past the next value. Unless `out_value` is NULL it parses that, for the caller to release.
// `what` names it in errors.
STC_MUST_USE stc_status stc_scanner_take(stc_scanner *scanner, const char *what,
                                         const stc_json_limits *limits, json_t **out_value);

// Takes `status`, and says in it which line the scanner is on.
STC_MUST_USE stc_status stc_scanner_locate(const stc_scanner *scanner, stc_status status);

#endif
