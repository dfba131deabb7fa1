// Bytes that grow. Unlike a heap's lists, a buffer gives back what it outgrows, and counts in 64
// bits.
#ifndef STC_IO_TEXT_BUFFER_H
#define STC_IO_TEXT_BUFFER_H

#include <stagecoach/tokenizer.h>

// Zero is an empty buffer.
typedef struct stc_buffer {
    char *bytes;
    int64_t size;
    int64_t capacity;
} stc_buffer;

// Makes room for `more` bytes past the size, and for a zero after them.
STC_MUST_USE stc_status stc_buffer_reserve(stc_buffer *buffer, int64_t more);
STC_MUST_USE stc_status stc_buffer_append(stc_buffer *buffer, const char *bytes, int64_t size);
void stc_buffer_drop_front(stc_buffer *buffer, int64_t size);
void stc_buffer_clear(stc_buffer *buffer);

STC_MUST_USE stc_status stc_tokens_reserve(stc_tokens *tokens, int64_t more);

#endif
