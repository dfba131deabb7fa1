// A cell of a row shows the action that covers its middle:
//
//     0 |F0-F1-......B0----F2-|
//     1 |...F0-B0----F1-B1----|
#include "cli/output/results.h"
#include "cli/report/drawing_frame.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 120, LEAST_WIDTH = 40, MOST_WIDTH = 400 };

// Of the terminal's 256, by kind: for a rank's first stage, and for its later ones.
static const int colours[][2] = {
    [STC_SPAN_FORWARD] = {75, 153},          [STC_SPAN_INPUT_GRADIENT] = {78, 157},
    [STC_SPAN_WEIGHT_GRADIENT] = {214, 223}, [STC_SPAN_BACKWARD] = {43, 122},
    [STC_SPAN_RECOMPUTE] = {141, 183},       [STC_SPAN_UPDATE] = {248, 248},
};

static int terminal_width(void) {
    struct winsize size = {0};
    const char *asked = getenv("COLUMNS");
    long width = asked ? strtol(asked, NULL, 10) : 0;
    if (width <= 0)
        width =
            ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_WIDTH;
    return width < LEAST_WIDTH ? LEAST_WIDTH : width > MOST_WIDTH ? MOST_WIDTH : (int)width;
}

static bool has_colour(void) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

// The letter, and the micro-batch if all of its digits fit.
static void print_span(const frame *f, const stc_span *span, int cells, bool colour) {
    bool later = frame_is_later_stage(f, span);
    char letter = stc_span_kind_name(span->kind)[0], label[16];
    int length =
        snprintf(label, sizeof label, "%c%d", later ? tolower(letter) : letter, span->micro_batch);
    length = length <= cells && span->micro_batch >= 0 ? length : 1;
    if (colour)
        printf("\033[30;48;5;%dm", colours[span->kind][later]);
    for (int cell = 0; cell < cells; cell++)
        putchar(cell < length ? label[cell] : colour ? ' ' : '-');
    if (colour)
        fputs("\033[0m", stdout);
}

static void print_row(const frame *f, int row, int width, bool colour) {
    stc_timeline timeline = f->drawing->timeline;
    const stc_span *cells[MOST_WIDTH] = {0};
    for (int64_t index = 0; index < timeline.count; index++) {
        const stc_span *span = &timeline.spans[index];
        if (frame_row(f, span) != row || !stc_span_is_compute(span->kind))
            continue;
        long end = lround(width * frame_place(f, span->end));
        for (long cell = lround(width * frame_place(f, span->start)); cell < end; cell++)
            cells[cell] = span;
    }
    for (int cell = 0, next = 1; cell < width; cell = next++) {
        while (cells[cell] && next < width && cells[next] == cells[cell])
            next++;
        if (cells[cell])
            print_span(f, cells[cell], next - cell, colour);
        else
            putchar('.');
    }
}

// Whole cells for each unit of cost, so that equal costs are equally wide.
static int fit_width(const frame *f, int most) {
    for (int parts = 1; f->drawing->unitless && parts <= 4; parts++) {
        double slots = f->length * parts;
        bool whole = slots >= 1 && slots <= most;
        for (int64_t index = 0; whole && index < f->drawing->timeline.count; index++)
            whole = fabs(remainder(f->drawing->timeline.spans[index].end * parts, 1)) < 1e-6;
        if (whole)
            return (int)lround(slots * fmin(4, floor(most / slots)));
    }
    return most;
}

static void print_legend(const frame *f) {
    for (stc_span_kind kind = STC_SPAN_FORWARD; stc_span_is_compute(kind); kind++)
        if (f->kinds >> kind & 1U)
            printf("%c %s, ", stc_span_kind_name(kind)[0], frame_kind_words(kind));
    puts(f->chunked ? ". idle; lower case for a rank's later stages" : ". idle");
}

void drawing_print(const drawing *d) {
    frame f = frame_of(d);
    if (d->title)
        result_printf("%s: ", d->title);
    puts(frame_caption(&f).text);
    int digits = snprintf(NULL, 0, "%d", f.rows ? (f.rows - 1) * f.stride : 0);
    int width = fit_width(&f, terminal_width() - digits - 3);
    bool colour = has_colour();
    for (int row = 0; row < f.rows; row++) {
        printf("%*d |", digits, row * f.stride);
        print_row(&f, row, width, colour);
        puts("|");
    }
    print_legend(&f);
}
