#include "io/trace/trace.h"

#include "io/trace/fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct stc_half_event {
    int64_t id;
    double time;
    int span; // -1 for an ending
} stc_half_event;

static const char *kind_name(int number) {
    return number <= STC_SPAN_ALL_TO_ALL ? stc_span_kind_name((stc_span_kind)number) : NULL;
}

static const char *action_name(int number) {
    return number < STC_SPAN_UPDATE ? kind_name(number) : NULL;
}

// From dp on.
static const char *axis_name(int number) {
    return stc_mesh_axis_name((stc_mesh_axis)(STC_AXIS_DP + number));
}

static stc_status read_arguments(const stc_trace *trace, const json_t *arguments, stc_span *span) {
    stc_trace_fields m = {.object = arguments};
    span->kind = (stc_span_kind)stc_trace_field_choice(&m, "action", kind_name);
    span->pass = stc_trace_field_index(&m, "pass", trace->pass_count);
    const stc_timeline_pass *pass = &trace->passes[span->pass];
    span->step = stc_trace_field_integer(&m, "step", pass->step, pass->step);
    span->stage = span->micro_batch = span->peer = -1;
    span->unit = span->layer = span->last_layer = -1;

    bool collective = span->kind == STC_SPAN_GATHER || span->kind == STC_SPAN_REDUCE;
    if (collective)
        span->unit = stc_trace_field_index(&m, "unit", INT32_MAX);
    if (span->kind == STC_SPAN_UPDATE || (collective && !json_object_get(arguments, "stage")))
        return m.status;
    span->stage = stc_trace_field_index(&m, "stage", trace->stages);
    span->micro_batch = stc_trace_field_index(&m, "micro_batch", pass->micro_batches);
    if (stc_span_is_transfer(span->kind))
        span->peer = stc_trace_field_index(&m, "peer", stc_mesh_rank_count(trace->mesh));
    if (stc_span_is_layer_collective(span->kind)) {
        span->axis = (stc_mesh_axis)(STC_AXIS_DP + stc_trace_field_choice(&m, "axis", axis_name));
        span->phase = (stc_span_kind)stc_trace_field_choice(&m, "phase", action_name);
    }
    if (span->kind >= STC_SPAN_GATHER) {
        span->during = (stc_span_kind)stc_trace_field_choice(&m, "during", action_name);
        span->layer = stc_trace_field_index(&m, "layer", INT32_MAX);
    }
    if (span->kind == STC_SPAN_GATHER)
        span->last_layer = stc_trace_field_index(&m, "last_layer", INT32_MAX);
    return m.status;
}

stc_status stc_trace_take_event(stc_trace *trace, stc_event_reader *reader, const json_t *event) {
    stc_trace_fields m = {.object = event};
    const char *phase = stc_trace_field_text(&m, "ph");
    STC_TRY(m.status);
    if (strcmp(phase, "M") == 0)
        return STC_OK;
    STC_REQUIRE(strlen(phase) == 1 && strchr("Xbe", *phase), "\"ph\" must be M, X, b or e");

    int64_t start = stc_trace_field_time(&m, "ts");
    int64_t end = start + (*phase == 'X' ? stc_trace_field_time(&m, "dur") : 0);
    int64_t id = *phase == 'X' ? 0 : stc_trace_field_integer(&m, "id", 0, INT64_MAX);
    stc_span span = {.rank = stc_trace_field_index(&m, "pid", stc_mesh_rank_count(trace->mesh)),
                     .start = 1e-9 * (double)start,
                     .end = 1e-9 * (double)end};
    STC_TRY(m.status);
    if (*phase != 'X')
        STC_PUSH(&trace->heap, &reader->halves,
                 (stc_half_event){id, span.start, *phase == 'b' ? trace->spans.count : -1});
    if (*phase != 'e') {
        STC_TRY(read_arguments(trace, json_object_get(event, "args"), &span));
        STC_PUSH(&trace->heap, &trace->spans, span);
    }
    return stc_heap_status(&trace->heap);
}

// Each beginning just before its ending.
static int compare_halves(const void *one, const void *other) {
    const stc_half_event *a = one, *b = other;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : b->span - a->span;
}

stc_status stc_trace_end_events(stc_trace *trace, stc_event_reader *reader) {
    stc_half_event *halves = reader->halves.items;
    int count = reader->halves.count;
    if (count)
        qsort(halves, (size_t)count, sizeof *halves, compare_halves);
    for (int i = 0; i < count; i += 2) {
        STC_REQUIRE(i + 1 < count && halves[i].id == halves[i + 1].id && halves[i].span >= 0 &&
                        halves[i + 1].span < 0,
                    "the event with id %" PRId64 " must begin once and end once, so the trace is "
                    "partial",
                    halves[i].id);
        STC_REQUIRE(halves[i].time <= halves[i + 1].time,
                    "the event with id %" PRId64 " ends before it begins", halves[i].id);
        trace->spans.items[halves[i].span].end = halves[i + 1].time;
    }
    return STC_OK;
}
