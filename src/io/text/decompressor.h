// The contents of a gzip or Zstandard file, read from start to end.
#ifndef STC_IO_TEXT_DECOMPRESSOR_H
#define STC_IO_TEXT_DECOMPRESSOR_H

#include "base/file.h"

// The contents may be this many times the bytes that they came from, and that much larger.
enum { STC_MOST_EXPANSION = 500, STC_FREE_EXPANSION_BYTES = 64 << 20 };

typedef struct stc_decompressor stc_decompressor;

// Gives NULL for a file that does not start as either format does. It borrows the descriptor.
STC_MUST_USE stc_status stc_decompressor_create(const stc_reader *file,
                                                stc_decompressor **out_decompressor);
void stc_decompressor_destroy(stc_decompressor *decompressor);

typedef struct stc_decompressed {
    const uint8_t *bytes; // valid until the next read
    int64_t size;
    int64_t file_offset; // up to which the file has been used
    bool ended;          // nothing follows
} stc_decompressed;

// `size` bytes from `position` on, or all that are left. The position is within the last read, or
// at its end. A file that is cut off, damaged or over-expanding is STC_INVALID.
STC_MUST_USE stc_status stc_decompressor_read(stc_decompressor *decompressor, int64_t position,
                                              int64_t size, stc_decompressed *out_part);

#endif
