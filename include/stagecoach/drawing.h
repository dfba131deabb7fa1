// One step of a timeline as a picture: a row for each rank, with time running to the right.
#ifndef STAGECOACH_DRAWING_H
#define STAGECOACH_DRAWING_H

#include <stagecoach/status.h>
#include <stagecoach/timeline.h>

#include <stdio.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_drawing {
    stc_timeline timeline;
    const char *title; // any bytes; it may be NULL
    int64_t step;      // the timeline's first
    int replicas;      // 1; a timeline that has a mesh knows better
    bool unitless;     // the times are costs, and not seconds
} stc_drawing;

// As an SVG file, which needs nothing from outside and appears whole or not at all.
STC_MUST_USE stc_status stc_drawing_save_svg(const stc_drawing *drawing, const char *path);

// As text without the title, in `columns` columns, which are held between 40 and 400. `colour` adds
// a terminal's escape codes.
void stc_drawing_print(const stc_drawing *drawing, FILE *stream, int columns, bool colour);

STC_END_DECLARATIONS

#endif
