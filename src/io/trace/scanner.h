// Finds where JSON values begin and end without building them. So a large file is parsed a small
// value at a time, and one that is too deep or too large is refused before it costs any memory.
#ifndef STC_IO_TRACE_SCANNER_H
#define STC_IO_TRACE_SCANNER_H

#include <stagecoach/status.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { STC_TRACE_MOST_DEPTH = 16 };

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

// Parses the next value, which the caller releases. `what` names it in errors.
STC_MUST_USE stc_status stc_scanner_take(stc_scanner *scanner, const char *what, int64_t most_bytes,
                                         int64_t most_values, json_t **out_value);

// Takes `status`, and says in it which line the scanner is on.
STC_MUST_USE stc_status stc_scanner_locate(const stc_scanner *scanner, stc_status status);

#endif
