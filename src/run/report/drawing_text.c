// A cell of a row shows the action that covers its middle:
//
//     0 |F0-F1-......B0----F2-|
//     1 |...F0-B0-~~-F1-B1-~--|      ~ is a collective in a layer
#include "run/report/drawing_frame.h"

#include "base/integer.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { LEAST_WIDTH = 40, MOST_WIDTH = 400 };

// Of the terminal's 256, by kind: for a rank's first stage, and for its later ones.
static const int colours[][2] = {
    [STC_SPAN_FORWARD] = {75, 153},          [STC_SPAN_INPUT_GRADIENT] = {78, 157},
    [STC_SPAN_WEIGHT_GRADIENT] = {214, 223}, [STC_SPAN_BACKWARD] = {43, 122},
    [STC_SPAN_RECOMPUTE] = {141, 183},       [STC_SPAN_UPDATE] = {248, 248},
};

// The letter, and the micro-batch if all of its digits fit.
static void print_span(FILE *stream, const stc_frame *f, const stc_span *span,
                       const bool *in_collective, int cells, bool colour) {
    bool later = stc_frame_is_later_stage(f, span);
    char letter = stc_span_kind_name(span->kind)[0], label[16];
    int length =
        snprintf(label, sizeof label, "%c%d", later ? tolower(letter) : letter, span->micro_batch);
    length = length <= cells && span->micro_batch >= 0 ? length : 1;
    if (colour)
        fprintf(stream, "\033[30;48;5;%dm", colours[span->kind][later]);
    for (int cell = 0; cell < cells; cell++)
        fputc(cell < length ? label[cell] : in_collective[cell] ? '~' : colour ? ' ' : '-', stream);
    if (colour)
        fputs("\033[0m", stream);
}

static void print_row(FILE *stream, const stc_frame *f, int row, int width, bool colour) {
    stc_timeline timeline = f->drawing->timeline;
    const stc_span *cells[MOST_WIDTH] = {0};
    bool in_collective[MOST_WIDTH] = {0};
    for (int64_t index = 0; index < timeline.count; index++) {
        const stc_span *span = &timeline.spans[index];
        bool collective = stc_span_is_layer_collective(span->kind);
        if (stc_frame_row(f, span) != row || !(collective || stc_span_is_compute(span->kind)))
            continue;
        long end = lround(width * stc_frame_place(f, span->end));
        for (long cell = lround(width * stc_frame_place(f, span->start)); cell < end; cell++) {
            if (collective)
                in_collective[cell] = true;
            else
                cells[cell] = span;
        }
    }
    for (int cell = 0, next = 1; cell < width; cell = next++) {
        while (cells[cell] && next < width && cells[next] == cells[cell])
            next++;
        if (cells[cell])
            print_span(stream, f, cells[cell], in_collective + cell, next - cell, colour);
        else
            fputc('.', stream);
    }
}

// Whole cells for each unit of cost, so that equal costs are equally wide.
static int fit_width(const stc_frame *f, int most) {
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

static void print_legend(FILE *stream, const stc_frame *f) {
    for (stc_span_kind kind = STC_SPAN_FORWARD; stc_span_is_compute(kind); kind++)
        if (f->kinds >> kind & 1U)
            fprintf(stream, "%c %s, ", stc_span_kind_name(kind)[0], stc_frame_kind_words(kind));
    if (stc_frame_has_layer_collectives(f))
        fputs("~ collective, ", stream);
    fprintf(stream, "%s\n", f->chunked ? ". idle; lower case for a rank's later stages" : ". idle");
}

void stc_drawing_print(const stc_drawing *drawing, FILE *stream, int columns, bool colour) {
    stc_frame f = stc_frame_of(drawing);
    fprintf(stream, "%s\n", stc_frame_caption(&f).text);
    int digits = snprintf(NULL, 0, "%d", f.rows ? (f.rows - 1) * f.stride : 0);
    int label = 0; // the coordinates and a space
    for (int row = 0; row < f.rows; row++)
        label = (int)stc_max(label, (int64_t)strlen(stc_frame_coordinates(&f, row).text));
    label += label > 0;
    int most = (int)stc_max(LEAST_WIDTH, stc_min(columns, MOST_WIDTH)) - digits - 3;
    int width = fit_width(&f, (int)stc_max(1, most - label));
    for (int row = 0; row < f.rows; row++) {
        fprintf(stream, "%*d %-*s|", digits, row * f.stride, label,
                stc_frame_coordinates(&f, row).text);
        print_row(stream, &f, row, width, colour);
        fputs("|\n", stream);
    }
    print_legend(stream, &f);
}
