// An array as an op along one of its axes sees it: (outer, length, inner). A line is the `length`
// elements that differ only along that axis, and they lie `inner` apart.
#ifndef STC_BASE_LINES_H
#define STC_BASE_LINES_H

#include <stdint.h>

typedef struct stc_lines {
    int64_t outer, length, inner;
} stc_lines;

static inline int64_t stc_line_count(stc_lines lines) {
    return lines.outer * lines.inner;
}

// The element that is entry i of a line.
static inline int64_t stc_line_element(stc_lines lines, int64_t line, int64_t i) {
    return (line / lines.inner * lines.length + i) * lines.inner + line % lines.inner;
}

// As many lines, of another length.
static inline stc_lines stc_lines_resized(stc_lines lines, int64_t length) {
    lines.length = length;
    return lines;
}

#endif
