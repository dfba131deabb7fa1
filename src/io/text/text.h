// A text file, decoded for reading: no byte-order mark, UTF-8 in place of UTF-16, and lines that
// end in LF.
#ifndef STC_IO_TEXT_TEXT_H
#define STC_IO_TEXT_TEXT_H

#include "base/file.h"

// A window that slides over the text. Zero is a closed one. It borrows its path.
typedef struct stc_text {
    uint8_t *bytes;
    int64_t size;
    int64_t line; // of the first byte, counting from 1
    bool ended;   // nothing follows the window
    bool altered; // the text so far differs from the file's bytes

    stc_reader file;
    struct stc_decompressor *decompressor; // NULL unless the file is compressed
    int64_t offset;                        // in the file, of what follows the window
    int64_t position;                      // the same in its contents, once they are decompressed
    int64_t capacity;
    const char *utf16; // iconv's name for the file's encoding; NULL for an 8-bit one
    bool lone_returns; // a CR ends a line
    bool borrows_file; // the file is another window's
} stc_text;

// Starts with about a megabyte in the window, which is never empty.
STC_MUST_USE stc_status stc_text_begin(const char *path, stc_text *out_text);

// The same, but the file may be compressed with gzip or zstd. So its size does not bound the text.
STC_MUST_USE stc_status stc_text_begin_decompressing(const char *path, stc_text *out_text);

// Drops the first `used` bytes, and brings in more unless the text has ended.
STC_MUST_USE stc_status stc_text_slide(stc_text *text, int64_t used);

// Brings all the rest of the text into the window.
STC_MUST_USE stc_status stc_text_read_rest(stc_text *text);

// An empty window just beyond this one, to slide and close while this one stays open where it is.
// A compressed file has none.
stc_text stc_text_lookahead(const stc_text *text);

void stc_text_close(stc_text *text);

int64_t stc_count_line_ends(const uint8_t *bytes, int64_t size);

#endif
