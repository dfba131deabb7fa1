// Data files that are compressed with gzip or zstd: their names, and whether they are whole.
#ifndef STC_IO_DATA_FILES_COMPRESSED_H
#define STC_IO_DATA_FILES_COMPRESSED_H

#include "io/data/open_context.h"

#include <limits.h>

// The length of a path without an extension such as ".gz".
size_t stc_length_without_compression(const char *path);

typedef struct stc_file_name {
    char text[NAME_MAX + 1];
} stc_file_name;

// "a.jsonl" for "data/a.jsonl.gz", and for "data/a.jsonl".
stc_file_name stc_name_without_compression(const char *path);

// Decompresses all of the current file, if it is compressed. That is many times faster than
// tokenizing, so a bad end is found soon, and damage is never blamed on a record.
STC_MUST_USE stc_status stc_check_compressed_file(const stc_open_context *context);

#endif
