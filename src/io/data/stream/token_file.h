// Files of little-endian token ids: llm.c's, with a header, and nanoGPT's, with none.
#ifndef STC_IO_DATA_STREAM_TOKEN_FILE_H
#define STC_IO_DATA_STREAM_TOKEN_FILE_H

#include "base/file.h"

// Tokens as they lie in a file.
typedef struct stc_token_array {
    int64_t offset; // in bytes
    int64_t count;
    int width; // 1, 2 or 4 bytes
} stc_token_array;

// Whether a file starts with one of llm.c's magic numbers.
STC_MUST_USE stc_status stc_token_file_detect(const stc_reader *file, bool *out_has_header);

// Refuses a file that is cut off, or that is something else.
STC_MUST_USE stc_status stc_token_file_examine(const stc_reader *file, stc_token_array *out_array);

// Starts an llm.c file of `count` tokens, with a `width` of 2 or 4.
STC_MUST_USE stc_status stc_token_file_create(const char *path, int64_t count, int width,
                                              stc_writer **out_writer);

// The narrowest width that holds every id below `vocabulary`.
int stc_token_width(int64_t vocabulary);

// Narrows ids in place.
void stc_narrow_tokens(int32_t *ids, int64_t count, int width);

// Gives the largest of them, which may be too large for an id.
uint32_t stc_widen_tokens(const void *narrow, int64_t count, int width, int32_t *out_ids);

#endif
