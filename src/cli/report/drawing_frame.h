// What the two kinds of drawing share: which spans they show, and where.
#ifndef STC_CLI_REPORT_DRAWING_FRAME_H
#define STC_CLI_REPORT_DRAWING_FRAME_H

#include "cli/options/choices.h"
#include "cli/report/drawing.h"

enum { MOST_ROWS = 64 };

typedef struct frame {
    const drawing *drawing;
    int64_t step;
    int ranks;
    int rows;
    int stride;    // ranks to a row: where all are too many, only the first replica is drawn
    double start;  // of the first action
    double length; // never 0
    double bubble; // of the actions, without the update
    double unit;   // of the axis, in the timeline's own
    const char *unit_name;
    unsigned kinds;             // a bit for each that the rows have
    bool chunked;               // some rank has several stages
    int first_stage[MOST_ROWS]; // by row
} frame;

frame frame_of(const drawing *d);

// The row of a span, or -1 if it is not drawn.
int frame_row(const frame *f, const stc_span *span);

// Where a time falls, from 0 to 1.
double frame_place(const frame *f, double time);

// Whether a span belongs to a stage other than its rank's first.
bool frame_is_later_stage(const frame *f, const stc_span *span);

// As "step 2, 4 ranks, 31.5 ms, bubble 27.3%".
short_text frame_caption(const frame *f);

// "forward", "input gradient" and so on.
const char *frame_kind_words(stc_span_kind kind);

#endif
