// SVG and HTML: their text, their axes and their files.
#ifndef STC_RUN_REPORT_MARKUP_H
#define STC_RUN_REPORT_MARKUP_H

#include <stagecoach/status.h>

#include <stdio.h>

// Writes any bytes so that they stay text, in an element or in a quoted attribute. What XML cannot
// hold, or a reader could not see, becomes U+FFFD.
void stc_markup_text(FILE *out, const char *text);

// The distance between an axis's ticks: 1, 2 or 5 times a power of ten, for at most `most` of them.
double stc_markup_tick(double range, int most);

// What `print` prints appears at `path` whole or not at all. It need not check its writes.
STC_MUST_USE stc_status stc_markup_save(const char *path,
                                        void (*print)(FILE *out, const void *subject),
                                        const void *subject);

#endif
