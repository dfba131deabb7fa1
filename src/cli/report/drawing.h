// One step of a timeline as a picture: a row for each rank, with time running to the right.
#ifndef STC_CLI_REPORT_DRAWING_H
#define STC_CLI_REPORT_DRAWING_H

#include <stagecoach/status.h>
#include <stagecoach/timeline.h>

#include <stdio.h>

typedef struct drawing {
    stc_timeline timeline;
    const char *title; // any bytes; it may be NULL
    int64_t step;      // the timeline's first
    int replicas;      // 1
    bool unitless;     // the times are costs, and not seconds
} drawing;

// On stdout, as wide as its terminal.
void drawing_print(const drawing *d);

// As an <svg> element, which needs nothing from outside, and as a file of that.
void drawing_compose_svg(FILE *out, const drawing *d);
STC_MUST_USE stc_status drawing_save_svg(const drawing *d, const char *path);

#endif
