// A row has a bar for each action, and under those a thin lane each for gathers, for reductions,
// and for the collectives in layers.
#include "run/report/drawing_frame.h"
#include "run/report/markup.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 1100, LEFT = 76, PLOT = WIDTH - LEFT - 24, BAR = 26, LANE = 6, GAP = 8, LINE = 20 };

// By kind: for a rank's first stage, and for its later ones.
static const char *const colours[][2] = {
    [STC_SPAN_FORWARD] = {"#2f6fce", "#a9c8f5"},
    [STC_SPAN_INPUT_GRADIENT] = {"#27864a", "#a5dfb6"},
    [STC_SPAN_WEIGHT_GRADIENT] = {"#c4650d", "#f9cf9d"},
    [STC_SPAN_BACKWARD] = {"#0f8378", "#9cded5"},
    [STC_SPAN_RECOMPUTE] = {"#7d55c7", "#d0bff2"},
    [STC_SPAN_UPDATE] = {"#66707d", "#66707d"},
    [STC_SPAN_GATHER] = {"#e3b012", "#e3b012"},
    [STC_SPAN_REDUCE] = {"#d6457c", "#d6457c"},
    [STC_SPAN_ALL_GATHER] = {"#8a6d1b", "#8a6d1b"},
    [STC_SPAN_REDUCE_SCATTER] = {"#9c2a2a", "#9c2a2a"},
    [STC_SPAN_ALL_REDUCE] = {"#1c2430", "#1c2430"},
    [STC_SPAN_ALL_TO_ALL] = {"#14a3c7", "#14a3c7"},
};

typedef struct canvas {
    FILE *out;
    stc_frame frame;
    int top;   // of the first row
    int pitch; // from one row to the next
    int bottom;
} canvas;

static bool has(const stc_frame *f, stc_span_kind kind) {
    return f->kinds >> kind & 1U;
}

// Lane 0 is the bar.
static int lane_of(const stc_frame *f, stc_span_kind kind) {
    if (stc_span_is_compute(kind))
        return 0;
    return 1 + (kind > STC_SPAN_GATHER && has(f, STC_SPAN_GATHER)) +
           (kind > STC_SPAN_REDUCE && has(f, STC_SPAN_REDUCE));
}

static void draw_heading(const canvas *c) {
    const char *title = c->frame.drawing->title;
    if (title) {
        fputs("<text x=\"16\" y=\"28\" font-size=\"16\" font-weight=\"600\" fill=\"#1c2430\">",
              c->out);
        stc_markup_text(c->out, title);
        fputs("</text>\n", c->out);
    }
    fprintf(c->out, "<text x=\"16\" y=\"%d\" font-size=\"13\">%s</text>\n", c->top - 16,
            stc_frame_caption(&c->frame).text);
}

static void draw_grid(const canvas *c) {
    const stc_frame *f = &c->frame;
    for (int row = 0; row < f->rows; row++) {
        int y = c->top + row * c->pitch;
        fprintf(c->out,
                "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">rank %d</text>"
                "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"#f0f2f5\"/>\n",
                LEFT - 10, y + BAR / 2 + 4, row * f->stride, LEFT, y, PLOT, BAR);
        stc_short_text coordinates = stc_frame_coordinates(f, row);
        if (coordinates.text[0])
            fprintf(c->out,
                    "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" font-size=\"8\">%s</text>\n",
                    LEFT - 4, y + BAR + 1, coordinates.text);
    }
    double length = f->length / f->unit, tick = stc_markup_tick(length, 12);
    for (int index = 0; index * tick <= length * (1 + 1e-9); index++) {
        double x = LEFT + PLOT * (index * tick / length);
        fprintf(c->out,
                "<path d=\"M%.1f %dV%d\" stroke=\"#d9dde3\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g%s</text>\n",
                x, c->top, c->bottom + 2, x, c->bottom + 16, index * tick,
                index ? f->unit_name : "");
    }
}

static void draw_tooltip(const canvas *c, const stc_span *span) {
    fprintf(c->out, "<title>%s", stc_frame_kind_words(span->kind));
    if (stc_span_is_layer_collective(span->kind) && stc_mesh_axis_name(span->axis))
        fprintf(c->out, " along %s in layer %d", stc_mesh_axis_name(span->axis), span->layer);
    else if (!stc_span_is_compute(span->kind))
        fprintf(c->out, " of unit %d", span->unit);
    if (span->stage >= 0)
        fprintf(c->out, ", stage %d, micro-batch %d", span->stage, span->micro_batch);
    fprintf(c->out, ": %.4g%s</title>", (span->end - span->start) / c->frame.unit,
            c->frame.unit_name);
}

static void draw_label(const canvas *c, const stc_span *span, double middle, int y,
                       double box_width) {
    char label[16];
    int length =
        snprintf(label, sizeof label, "%s%d", stc_span_kind_name(span->kind), span->micro_batch);
    int skipped = 7.5 * length + 2 > box_width; // the colour already says what the letter does
    if (span->micro_batch < 0 || 7.5 * (length - skipped) + 2 > box_width)
        return;
    fprintf(c->out, "<text x=\"%.1f\" y=\"%d\" fill=\"%s\" pointer-events=\"none\">%s</text>",
            middle, y + BAR / 2 + 4, stc_frame_is_later_stage(&c->frame, span) ? "#1c2430" : "#fff",
            label + skipped);
}

// A span that would add less than half a pixel to its lane is left out. So the size of the picture
// does not grow with the count of spans.
static void draw_spans(const canvas *c) {
    const stc_frame *f = &c->frame;
    double drawn_to[STC_MOST_ROWS][4] = {{0}};
    fputs("<g text-anchor=\"middle\" font-size=\"11\">\n", c->out);
    for (int64_t index = 0; index < f->drawing->timeline.count; index++) {
        const stc_span *span = &f->drawing->timeline.spans[index];
        int row = stc_frame_row(f, span);
        if (row < 0 || !stc_frame_kind_words(span->kind))
            continue;
        int lane = lane_of(f, span->kind);
        double left = LEFT + PLOT * stc_frame_place(f, span->start);
        double right = fmax(left + 0.5, LEFT + PLOT * stc_frame_place(f, span->end));
        if (right < drawn_to[row][lane] + 0.5)
            continue;
        drawn_to[row][lane] = right;
        int y = c->top + row * c->pitch + (lane ? BAR + 2 + (lane - 1) * LANE : 0);
        fprintf(c->out, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\">", left,
                y, right - left - (right - left > 3), lane ? LANE - 2 : BAR,
                colours[span->kind][stc_frame_is_later_stage(f, span)]);
        draw_tooltip(c, span);
        fputs("</rect>", c->out);
        if (!lane)
            draw_label(c, span, (left + right - 1) / 2, y, right - left);
        fputc('\n', c->out);
    }
    fputs("</g>\n", c->out);
}

static int draw_key(const canvas *c, int x, int y, const char *colour, const char *words) {
    fprintf(c->out,
            "<rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"2\" fill=\"%s\"/>"
            "<text x=\"%d\" y=\"%d\">%s</text>\n",
            x, y, colour, x + 17, y + 10, words);
    return x + 30 + 7 * (int)strlen(words);
}

// The collectives in layers have a line of their own.
static void draw_legend(const canvas *c) {
    int x[2] = {LEFT, LEFT}, y = c->bottom + 32;
    for (stc_span_kind kind = 0; (int)kind < STC_COUNT(colours); kind++) {
        int line = stc_span_is_layer_collective(kind);
        if (colours[kind][0] && has(&c->frame, kind))
            x[line] =
                draw_key(c, x[line], y + line * LINE, colours[kind][0], stc_frame_kind_words(kind));
    }
    if (c->frame.chunked)
        draw_key(c, x[0], y, colours[STC_SPAN_FORWARD][1], "pale: a rank's later stages");
}

void stc_drawing_print_svg(FILE *out, const stc_drawing *d) {
    canvas c = {.out = out, .frame = stc_frame_of(d), .top = d->title ? 66 : 40};
    c.pitch = BAR + GAP +
              LANE * (has(&c.frame, STC_SPAN_GATHER) + has(&c.frame, STC_SPAN_REDUCE) +
                      stc_frame_has_layer_collectives(&c.frame));
    c.bottom = c.top + c.frame.rows * c.pitch - GAP / 2;
    int height = c.bottom + 58 + LINE * stc_frame_has_layer_collectives(&c.frame);
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" width=\"%d\" "
            "height=\"%d\" "
            "role=\"img\" aria-label=\"Timeline\" font-family=\"system-ui, sans-serif\" "
            "font-size=\"12\" fill=\"#566170\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    draw_heading(&c);
    draw_grid(&c);
    draw_spans(&c);
    draw_legend(&c);
    fputs("</svg>\n", out);
}

static void print_file(FILE *out, const void *drawing) {
    stc_drawing_print_svg(out, drawing);
}

stc_status stc_drawing_save_svg(const stc_drawing *drawing, const char *path) {
    return stc_markup_save(path, print_file, drawing);
}
