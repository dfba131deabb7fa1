// A text file as its clean twin would read: no byte-order mark, UTF-8 in place of UTF-16, and
// lines that end in LF.
#ifndef STC_IO_DATA_TEXT_H
#define STC_IO_DATA_TEXT_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>

// Zero is a closed text.
typedef struct stc_text {
    const uint8_t *bytes;
    int64_t size; // never 0

    // What holds the bytes: the mapped file if it needed no change, and otherwise a copy.
    const uint8_t *storage;
    int64_t mapped_size; // 0 for a copy
} stc_text;

STC_MUST_USE stc_status stc_text_open(const char *path, stc_text *out_text);
void stc_text_close(stc_text *text);

// The line that holds a byte, counting from 1.
int64_t stc_text_line_at(const stc_text *text, int64_t offset);

#endif
