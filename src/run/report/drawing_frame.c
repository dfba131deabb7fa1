#include "run/report/drawing_frame.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

static void measure(stc_frame *f) {
    stc_timeline timeline = f->drawing->timeline;
    double end = -INFINITY, actions_end = -INFINITY, busy = 0;
    f->start = INFINITY;
    for (int64_t index = 0; index < timeline.count; index++) {
        const stc_span *span = &timeline.spans[index];
        if (span->rank >= f->ranks)
            f->ranks = span->rank + 1;
        if (span->step != f->step || !stc_span_is_compute(span->kind))
            continue;
        end = fmax(end, span->end);
        if (span->kind == STC_SPAN_UPDATE)
            continue;
        f->start = fmin(f->start, span->start);
        actions_end = fmax(actions_end, span->end);
        busy += span->end - span->start;
    }
    f->start = isfinite(f->start) ? f->start : 0;
    f->length = end - f->start > 1e-300 ? end - f->start : 1;
    if (actions_end > f->start)
        f->bubble = fmax(0, 1 - busy / (f->ranks * (actions_end - f->start)));
}

static void scan_rows(stc_frame *f) {
    stc_timeline timeline = f->drawing->timeline;
    for (int row = 0; row < f->rows; row++)
        f->first_stage[row] = INT_MAX;
    for (int64_t index = 0; index < timeline.count; index++) {
        const stc_span *span = &timeline.spans[index];
        int row = stc_frame_row(f, span);
        if (row < 0)
            continue;
        f->kinds |= 1U << span->kind;
        int *first = &f->first_stage[row];
        if (span->stage < 0 || span->stage == *first)
            continue;
        f->chunked |= *first != INT_MAX;
        *first = span->stage < *first ? span->stage : *first;
    }
}

stc_frame stc_frame_of(const stc_drawing *d) {
    stc_frame f = {.drawing = d, .step = d->step, .unit = 1, .unit_name = ""};
    if (!f.step && d->timeline.count)
        f.step = d->timeline.spans[0].step;
    measure(&f);
    stc_timeline timeline = d->timeline;
    int pipelines = timeline.pp ? timeline.dp * timeline.cp * timeline.tp : d->replicas;
    f.stride = f.ranks > STC_MOST_ROWS && pipelines > 1 ? pipelines : 1;
    f.rows = (f.ranks + f.stride - 1) / f.stride;
    f.rows = f.rows < STC_MOST_ROWS ? f.rows : STC_MOST_ROWS;
    if (!d->unitless) {
        f.unit = f.length < 2 ? 1e-3 : 1;
        f.unit_name = f.length < 2 ? " ms" : " s";
    }
    scan_rows(&f);
    return f;
}

int stc_frame_row(const stc_frame *f, const stc_span *span) {
    int row = span->rank / f->stride;
    return span->step == f->step && span->rank % f->stride == 0 && row < f->rows ? row : -1;
}

double stc_frame_place(const stc_frame *f, double time) {
    return fmin(1, fmax(0, (time - f->start) / f->length));
}

bool stc_frame_is_later_stage(const stc_frame *f, const stc_span *span) {
    return span->stage > f->first_stage[stc_frame_row(f, span)];
}

stc_short_text stc_frame_coordinates(const stc_frame *f, int row) {
    stc_timeline timeline = f->drawing->timeline;
    const int sizes[] = {[STC_AXIS_PP] = timeline.pp,
                         [STC_AXIS_DP] = timeline.dp,
                         [STC_AXIS_CP] = timeline.cp,
                         [STC_AXIS_TP] = timeline.tp};
    stc_short_text out = {""};
    for (stc_mesh_axis axis = STC_AXIS_PP;
         (timeline.cp > 1 || timeline.tp > 1) && axis <= STC_AXIS_TP; axis++) {
        size_t used = strlen(out.text);
        if (sizes[axis] > 1)
            snprintf(out.text + used, sizeof out.text - used, "%s%s%d", used ? " " : "",
                     stc_mesh_axis_name(axis),
                     stc_timeline_coordinate(timeline, row * f->stride, axis));
    }
    return out;
}

stc_short_text stc_frame_caption(const stc_frame *f) {
    stc_short_text caption = {""};
    char *end = caption.text + sizeof caption.text, *at = caption.text;
    if (!f->drawing->unitless)
        at += snprintf(at, (size_t)(end - at), "step %" PRId64 ", ", f->step);
    if (f->rows < f->ranks)
        at += snprintf(at, (size_t)(end - at), "%d of ", f->rows);
    snprintf(at, (size_t)(end - at), "%.24s, %s%.4g%s, bubble %.1f%%",
             stc_format_amount(f->ranks, "rank").text, f->drawing->unitless ? "makespan " : "",
             f->length / f->unit, f->unit_name, 100 * f->bubble);
    return caption;
}

const char *stc_frame_kind_words(stc_span_kind kind) {
    static const char *const words[] = {
        [STC_SPAN_FORWARD] = "forward",
        [STC_SPAN_INPUT_GRADIENT] = "input gradient",
        [STC_SPAN_WEIGHT_GRADIENT] = "weight gradient",
        [STC_SPAN_BACKWARD] = "backward",
        [STC_SPAN_RECOMPUTE] = "recomputation",
        [STC_SPAN_UPDATE] = "update",
        [STC_SPAN_GATHER] = "gather",
        [STC_SPAN_REDUCE] = "reduction",
        [STC_SPAN_ALL_GATHER] = "all-gather",
        [STC_SPAN_REDUCE_SCATTER] = "reduce-scatter",
        [STC_SPAN_ALL_REDUCE] = "all-reduce",
        [STC_SPAN_ALL_TO_ALL] = "all-to-all",
    };
    return (int)kind < STC_COUNT(words) ? words[kind] : NULL;
}
