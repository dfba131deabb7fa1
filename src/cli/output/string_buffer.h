// A text that is printed into memory.
#ifndef STC_CLI_OUTPUT_STRING_BUFFER_H
#define STC_CLI_OUTPUT_STRING_BUFFER_H

#include <stagecoach/status.h>

#include <stdio.h>

// It need not check its writes.
typedef stc_status text_printer(FILE *out, const void *subject);

typedef struct string_buffer {
    char *text; // with a zero after it
    size_t size;
} string_buffer;

// The caller frees the text, even after a failure.
STC_MUST_USE stc_status string_buffer_print(text_printer *print, const void *subject,
                                            string_buffer *out_made);

#endif
