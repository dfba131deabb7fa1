// Text within SVG and HTML.
#ifndef STC_CLI_REPORT_MARKUP_H
#define STC_CLI_REPORT_MARKUP_H

#include <stdio.h>

// Writes any bytes so that they stay text, in an element or in a quoted attribute. What XML cannot
// hold, or a reader could not see, becomes U+FFFD.
void markup_text(FILE *out, const char *text);

// The distance between an axis's ticks: 1, 2 or 5 times a power of ten, for at most `most` of them.
double markup_tick(double range, int most);

#endif
