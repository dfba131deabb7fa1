#include "run/report/loss_curve.h"

#include "run/metrics.h"
#include "run/report/markup.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 1100, LEFT = 76, RIGHT = WIDTH - 24, TOP = 16, BOTTOM = 276 };

static const char training_colour[] = "#2f6fce", held_out_colour[] = "#c4650d";

// ---- Reading ----

static void add(stc_curve_point *point, double step, double loss) {
    if (!isfinite(loss))
        return;
    point->least = point->count ? fmin(point->least, loss) : loss;
    point->most = point->count ? fmax(point->most, loss) : loss;
    point->count++;
    point->step += (step - point->step) / (double)point->count;
    point->loss += (loss - point->loss) / (double)point->count;
}

static void add_line(void *context, int64_t step, double loss, double val_loss) {
    stc_loss_curve *curve = context;
    if (step > curve->steps)
        return;
    int64_t index = (step - 1) / curve->steps_per_point;
    add(&curve->training[index], (double)step, loss);
    add(&curve->held_out[index], (double)step, val_loss);
}

stc_status stc_loss_curve_read(const char *path, int64_t steps, stc_loss_curve *out_curve) {
    memset(out_curve, 0, sizeof *out_curve);
    out_curve->steps = steps;
    out_curve->steps_per_point = (steps + STC_CURVE_POINTS - 1) / STC_CURVE_POINTS;
    return stc_metrics_read_losses(path, add_line, out_curve);
}

// ---- Drawing ----

typedef struct chart {
    FILE *out;
    const stc_loss_curve *curve;
    double low, high, tick; // of the loss
} chart;

static void choose_range(chart *c) {
    double least = INFINITY, most = -INFINITY;
    for (int index = 0; index < 2 * STC_CURVE_POINTS; index++) {
        const stc_curve_point *point =
            &(index % 2 ? c->curve->held_out : c->curve->training)[index / 2];
        least = point->count ? fmin(least, point->least) : least;
        most = point->count ? fmax(most, point->most) : most;
    }
    if (least > most)
        least = most = 0;
    c->tick = stc_markup_tick(fmax(most - least, 1e-3 * fmax(1, fabs(most))), 6);
    c->low = c->tick * floor(least / c->tick);
    c->high = fmax(c->low + c->tick, c->tick * ceil(most / c->tick));
}

static double x_of(const chart *c, double step) {
    return LEFT + (RIGHT - LEFT) * step / (double)c->curve->steps;
}

static double y_of(const chart *c, double loss) {
    return BOTTOM - (BOTTOM - TOP) * (loss - c->low) / (c->high - c->low);
}

static void draw_axes(const chart *c) {
    for (int index = 0; index <= 8 && c->low + (index - 0.5) * c->tick < c->high; index++) {
        double loss = c->low + index * c->tick, y = y_of(c, loss);
        fprintf(c->out,
                "<path d=\"M%d %.1fH%d\" stroke=\"#e4e7ec\"/>"
                "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%.5g</text>\n",
                LEFT, y, RIGHT, LEFT - 10, y + 4, loss);
    }
    int64_t tick = llround(fmax(1, stc_markup_tick((double)c->curve->steps, 10)));
    for (int64_t step = 0; step <= c->curve->steps; step += tick)
        fprintf(c->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x_of(c, (double)step), BOTTOM + 18, step ? stc_format_count(step).text : "step");
}

static void add_vertex(const chart *c, const stc_curve_point *point, double loss) {
    if (point->count)
        fprintf(c->out, "%.1f,%.1f ", x_of(c, point->step), y_of(c, loss));
}

static void draw_range(const chart *c, const stc_curve_point *points) {
    fprintf(c->out, "<polygon fill=\"%s\" opacity=\".18\" points=\"", training_colour);
    for (int index = 0; index < STC_CURVE_POINTS; index++)
        add_vertex(c, &points[index], points[index].most);
    for (int index = STC_CURVE_POINTS - 1; index >= 0; index--)
        add_vertex(c, &points[index], points[index].least);
    fputs("\"/>\n", c->out);
}

static void draw_series(const chart *c, const stc_curve_point *points, const char *colour,
                        const char *name, int key_x) {
    enum { MOST_DOTS = 60 };
    int count = 0;
    for (int index = 0; index < STC_CURVE_POINTS; index++)
        count += points[index].count > 0;
    if (!count)
        return;
    fprintf(c->out,
            "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.6\" stroke-linejoin=\"round\" "
            "points=\"",
            colour);
    for (int index = 0; index < STC_CURVE_POINTS; index++)
        add_vertex(c, &points[index], points[index].loss);
    fputs("\"/>\n", c->out);
    for (const stc_curve_point *p = points; count <= MOST_DOTS && p < points + STC_CURVE_POINTS;
         p++)
        if (p->count)
            fprintf(c->out,
                    "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\">"
                    "<title>step %.0f: %.4f</title></circle>\n",
                    x_of(c, p->step), y_of(c, p->loss), colour, p->step, p->loss);
    fprintf(c->out,
            "<rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"2\" fill=\"%s\"/>"
            "<text x=\"%d\" y=\"%d\">%s</text>\n",
            key_x, BOTTOM + 32, colour, key_x + 17, BOTTOM + 42, name);
}

void stc_loss_curve_print_svg(FILE *out, const stc_loss_curve *curve) {
    chart c = {.out = out, .curve = curve};
    choose_range(&c);
    fprintf(out,
            "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Loss by step\" font-size=\"12\" "
            "fill=\"#566170\">\n",
            WIDTH, BOTTOM + 58);
    draw_axes(&c);
    if (curve->steps_per_point > 1) {
        draw_range(&c, curve->training);
        fprintf(out,
                "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">each point is the mean of %s, and the "
                "band their range</text>\n",
                RIGHT, BOTTOM + 42, stc_format_amount(curve->steps_per_point, "step").text);
    }
    draw_series(&c, curve->training, training_colour, "training", LEFT);
    draw_series(&c, curve->held_out, held_out_colour, "held out", LEFT + 90);
    fputs("</svg>\n", out);
}
