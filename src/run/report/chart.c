#include "run/report/chart.h"

#include "run/report/markup.h"

#include <math.h>

enum { WIDTH = 540, HEIGHT = 236, LEFT = 66, RIGHT = WIDTH - 30, TOP = 12, BOTTOM = HEIGHT - 28 };
enum { MOST_TICKS = 5, MOST_DOTS = 60, POINTS = 1 + STC_CURVE_POINTS };

static const char training_colour[] = "#2f6fce", held_out_colour[] = "#c4650d";

typedef struct chart {
    FILE *out;
    const stc_history *history;
    stc_chart_scale scale;
    double low, high; // the values at the bottom and at the top
    double tick;      // between even ticks; 0 where they go by powers of ten
} chart;

// ---- Scales ----

static bool shows(const chart *c, const stc_curve_point *point) {
    return point->count && (c->scale != STC_LOG_SCALE || point->least > 0);
}

static int count_shown(const chart *c, const stc_curve *curve) {
    int count = 0;
    for (int index = 0; index < POINTS; index++)
        count += shows(c, &curve->points[index]);
    return count;
}

static void widen_range(chart *c, const stc_curve *curve) {
    for (const stc_curve_point *p = curve->points; p < curve->points + POINTS; p++) {
        c->low = shows(c, p) ? fmin(c->low, p->least) : c->low;
        c->high = shows(c, p) ? fmax(c->high, p->most) : c->high;
    }
}

// A log scale of less than a factor of ten could have too few round ticks, so it gets even ones.
static void choose_ticks(chart *c) {
    if (c->scale == STC_LOG_SCALE) {
        c->low /= 1.05;
        c->high *= 1.05;
        c->tick = c->high < 10 * c->low ? stc_markup_tick(c->high - c->low, MOST_TICKS + 3) : 0;
        return;
    }
    c->low = c->scale == STC_SCALE_FROM_ZERO ? fmin(c->low, 0) : c->low;
    double range = fmax(c->high - c->low, 1e-3 * fabs(c->high));
    c->tick = stc_markup_tick(range > 0 ? range : 1, MOST_TICKS);
    c->low = c->tick * floor(c->low / c->tick);
    c->high = fmax(c->low + c->tick, c->tick * ceil(c->high / c->tick));
}

static double x_of(const chart *c, double step) {
    return LEFT + (RIGHT - LEFT) * step / (double)c->history->steps;
}

static double y_of(const chart *c, double value) {
    double share = c->scale == STC_LOG_SCALE
                       ? (log(value) - log(c->low)) / (log(c->high) - log(c->low))
                       : (value - c->low) / (c->high - c->low);
    return BOTTOM - (BOTTOM - TOP) * share;
}

// ---- Axes ----

static void draw_tick(const chart *c, double value) {
    double y = y_of(c, value);
    if (!(y > TOP - 1 && y < BOTTOM + 1))
        return;
    fprintf(c->out,
            "<path d=\"M%d %.1fH%d\" stroke=\"#e4e7ec\"/>"
            "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%.6g</text>\n",
            LEFT, y, RIGHT, LEFT - 8, y + 4, value);
}

static void draw_powers_of_ten(const chart *c) {
    int first = (int)floor(log10(c->low)), last = (int)fmin(log10(c->high), 308);
    int stride = 1 + (last - first) / (MOST_TICKS + 2);
    bool has_room = c->high < 1000 * c->low;
    for (int power = first; power <= last; power += stride) {
        draw_tick(c, pow(10, power));
        if (has_room) {
            draw_tick(c, 2 * pow(10, power));
            draw_tick(c, 5 * pow(10, power));
        }
    }
}

static void draw_axes(const chart *c) {
    if (c->tick > 0)
        for (int index = 0; index <= MOST_TICKS + 4; index++)
            draw_tick(c, (floor(c->low / c->tick + 0.5) + index) * c->tick);
    else
        draw_powers_of_ten(c);
    int64_t steps = c->history->steps;
    int64_t tick = llround(fmax(1, stc_markup_tick((double)steps, MOST_TICKS + 1)));
    for (int64_t step = 0; step <= steps; step += tick)
        fprintf(c->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x_of(c, (double)step), BOTTOM + 18, step ? stc_format_count(step).text : "step");
}

// ---- Curves ----

static void add_vertex(const chart *c, const stc_curve_point *point, double value) {
    if (shows(c, point))
        fprintf(c->out, "%.1f,%.1f ", x_of(c, point->step), y_of(c, value));
}

static void draw_band(const chart *c, const stc_curve_point *points) {
    fprintf(c->out, "<polygon fill=\"%s\" opacity=\".18\" points=\"", training_colour);
    for (int index = 0; index < POINTS; index++)
        add_vertex(c, &points[index], points[index].most);
    for (int index = POINTS - 1; index >= 0; index--)
        add_vertex(c, &points[index], points[index].least);
    fputs("\"/>\n", c->out);
}

static void draw_curve(const chart *c, const stc_curve *curve, const char *colour) {
    int count = count_shown(c, curve);
    if (!count)
        return;
    fprintf(c->out,
            "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" stroke-linejoin=\"round\" "
            "points=\"",
            colour);
    for (const stc_curve_point *p = curve->points; p < curve->points + POINTS; p++)
        add_vertex(c, p, p->value);
    fputs("\"/>\n", c->out);
    for (const stc_curve_point *p = curve->points; count <= MOST_DOTS && p < curve->points + POINTS;
         p++)
        if (shows(c, p))
            fprintf(c->out,
                    "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\">"
                    "<title>step %.0f: %.5g</title></circle>\n",
                    x_of(c, p->step), y_of(c, p->value), colour, p->step, p->value);
}

static void print_key(FILE *out, const char *colour, const char *name) {
    fprintf(out, "<span><span class=\"key\" style=\"background:%s\"></span>%s</span>", colour,
            name);
}

void stc_chart_print(FILE *out, const stc_history *history, int quantity, const char *title,
                     stc_chart_scale scale) {
    const stc_quantity *shown = &history->quantities[quantity];
    chart c = {out, history, scale, .low = INFINITY, .high = -INFINITY};
    widen_range(&c, &shown->training);
    widen_range(&c, &shown->held_out);
    if (c.low > c.high)
        return;
    choose_ticks(&c);
    fputs("<figure>\n<figcaption class=\"legend\"><b>", out);
    stc_markup_text(out, title);
    fputs(scale == STC_LOG_SCALE ? ", log scale</b>" : "</b>", out);
    if (count_shown(&c, &shown->held_out)) {
        print_key(out, training_colour, "training");
        print_key(out, held_out_colour, "held out");
    }
    fprintf(out,
            "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" font-size=\"12\" "
            "fill=\"#566170\" aria-label=\"",
            WIDTH, HEIGHT);
    stc_markup_text(out, title);
    fputs(" by step\">\n", out);
    draw_axes(&c);
    if (history->steps_per_point > 1)
        draw_band(&c, shown->training.points);
    draw_curve(&c, &shown->training, training_colour);
    draw_curve(&c, &shown->held_out, held_out_colour);
    fputs("</svg>\n</figure>\n", out);
}
