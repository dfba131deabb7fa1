// A text that is printed into memory.
#ifndef STC_CLI_COMPOSITION_H
#define STC_CLI_COMPOSITION_H

#include <stagecoach/status.h>

#include <stdio.h>

// It need not check its writes.
typedef stc_status composer(FILE *out, const void *subject);

typedef struct composition {
    char *text; // with a zero after it
    size_t size;
} composition;

// The caller frees the text, even after a failure.
STC_MUST_USE stc_status composition_make(composer *compose, const void *subject,
                                         composition *out_made);

// The text appears at `path` whole or not at all.
STC_MUST_USE stc_status composition_save(composer *compose, const void *subject, const char *path);

#endif
