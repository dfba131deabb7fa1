// What the two kinds of drawing share: which spans they show, and where.
#ifndef STC_RUN_REPORT_DRAWING_FRAME_H
#define STC_RUN_REPORT_DRAWING_FRAME_H

#include <stagecoach/drawing.h>
#include <stagecoach/format.h>

enum { STC_MOST_ROWS = 64 };

typedef struct stc_frame {
    const stc_drawing *drawing;
    int64_t step;
    int ranks;
    int rows;
    int stride;    // ranks to a row: where all are too many, only the first pipeline is drawn
    double start;  // of the first action
    double length; // never 0
    double bubble; // of the actions, without the update
    double unit;   // of the axis, in the timeline's own
    const char *unit_name;
    unsigned kinds;                 // a bit for each that the rows have
    bool chunked;                   // some rank has several stages
    int first_stage[STC_MOST_ROWS]; // by row
} stc_frame;

stc_frame stc_frame_of(const stc_drawing *d);

// The row of a span, or -1 if it is not drawn.
int stc_frame_row(const stc_frame *f, const stc_span *span);

// Where a time falls, from 0 to 1.
double stc_frame_place(const stc_frame *f, double time);

// Whether a span belongs to a stage other than its rank's first.
bool stc_frame_is_later_stage(const stc_frame *f, const stc_span *span);

// As "pp1 dp0 tp3": a row's coordinates along the axes that have several ranks. It is empty unless
// cp or tp does.
stc_short_text stc_frame_coordinates(const stc_frame *f, int row);

// Whether the rows have any collective in a layer.
static inline bool stc_frame_has_layer_collectives(const stc_frame *f) {
    return f->kinds >> STC_SPAN_ALL_GATHER;
}

// As "step 2, 4 ranks, 31.5 ms, bubble 27.3%".
stc_short_text stc_frame_caption(const stc_frame *f);

// "forward", "input gradient" and so on.
const char *stc_frame_kind_words(stc_span_kind kind);

// As an <svg> element, which needs nothing from outside.
void stc_drawing_print_svg(FILE *out, const stc_drawing *d);

#endif
