// Text within SVG and HTML.
#ifndef STC_CLI_MARKUP_H
#define STC_CLI_MARKUP_H

#include <stagecoach/status.h>

#include <stdio.h>

// Writes any bytes so that they stay text, in an element or in a quoted attribute. What XML cannot
// hold, or a reader could not see, becomes U+FFFD.
void markup_text(FILE *out, const char *text);

// Has `compose` write a document, which then appears at `path` whole or not at all.
STC_MUST_USE stc_status markup_save(const char *path,
                                    void (*compose)(FILE *out, const void *context),
                                    const void *context);

// The distance between an axis's ticks: 1, 2 or 5 times a power of ten, for at most `most` of them.
double markup_tick(double range, int most);

#endif
