#include <stagecoach/trace.h>

#include "base/status.h"
#include "io/trace/header.h"

#include <inttypes.h>
#include <math.h>

// Viewers read ids as Linux's: thread 0 is the idle task, and no two processes share a thread.
static int thread_of(int rank) {
    return 10000 + rank;
}

// These nest within each other on the rank's thread. All others are async events.
static bool is_complete(stc_span_kind kind) {
    return stc_span_is_compute(kind) || kind == STC_SPAN_LAYER ||
           stc_span_is_layer_collective(kind);
}

static const char *category_of(stc_span_kind kind) {
    return stc_span_is_compute(kind)            ? "compute"
           : stc_span_is_transfer(kind)         ? "transfer"
           : stc_span_is_layer_collective(kind) ? "mesh"
           : kind == STC_SPAN_LAYER             ? "layer"
                                                : "collective";
}

// Both ends of a span are rounded before its length is taken, so spans that touch never overlap.
static int64_t nanoseconds(double seconds) {
    return llround(seconds * 1e9);
}

// The format counts in microseconds. Printing integers keeps the caller's locale out of it.
static void write_time(stc_writer *writer, const char *key, int64_t time) {
    stc_writer_print(writer, ",\"%s\":%" PRId64 ".%03" PRId64, key, time / 1000, time % 1000);
}

static const char *axis_name(const stc_span *span) {
    const char *name = stc_mesh_axis_name(span->axis);
    return name ? name : "?";
}

static void open_event(stc_writer *writer, const stc_span *span, char phase, int64_t time) {
    stc_writer_print(writer, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"name\":\"%s",
                     phase, category_of(span->kind), span->rank, thread_of(span->rank),
                     stc_span_kind_name(span->kind));
    // Viewers give async events one track per name, so only compute spans carry their number.
    if (stc_span_is_compute(span->kind) && span->micro_batch >= 0)
        stc_writer_print(writer, "%d", span->micro_batch);
    if (span->kind == STC_SPAN_LAYER)
        stc_writer_print(writer, " %d", span->layer);
    if (stc_span_is_layer_collective(span->kind))
        stc_writer_print(writer, " %s", axis_name(span));
    stc_writer_print(writer, "\"");
    write_time(writer, "ts", time);
}

static void close_event(stc_writer *writer, const stc_span *span) {
    stc_writer_print(writer, ",\"args\":{\"action\":\"%s\",\"step\":%" PRId64,
                     stc_span_kind_name(span->kind), span->step);
    const struct {
        const char *key;
        int value;
    } numbers[] = {
        {"pass", span->pass},
        {"stage", span->stage},
        {"micro_batch", span->micro_batch},
        {"peer", span->peer},
        {"unit", span->unit},
        {"layer", span->layer},
        {"last_layer", span->last_layer},
    };
    for (int i = 0; i < STC_COUNT(numbers); i++)
        if (numbers[i].value >= 0)
            stc_writer_print(writer, ",\"%s\":%d", numbers[i].key, numbers[i].value);
    if (span->kind >= STC_SPAN_GATHER && span->stage >= 0)
        stc_writer_print(writer, ",\"during\":\"%s\"", stc_span_kind_name(span->during));
    if (stc_span_is_layer_collective(span->kind))
        stc_writer_print(writer, ",\"axis\":\"%s\",\"phase\":\"%s\"", axis_name(span),
                         stc_span_kind_name(span->phase));
    stc_writer_print(writer, "}}");
}

static void write_span(stc_writer *writer, const stc_span *span, int64_t id, double origin) {
    int64_t start = nanoseconds(span->start - origin);
    int64_t end = nanoseconds(span->end - origin);
    if (!is_complete(span->kind)) {
        open_event(writer, span, 'b', start);
        stc_writer_print(writer, ",\"id\":%" PRId64, id);
        close_event(writer, span);
        open_event(writer, span, 'e', end);
        stc_writer_print(writer, ",\"id\":%" PRId64 "}", id);
    } else {
        open_event(writer, span, 'X', start);
        write_time(writer, "dur", end - start);
        close_event(writer, span);
    }
}

static void write_coordinates(stc_writer *writer, stc_mesh_sizes mesh, int rank) {
    stc_coordinates at = stc_coordinates_of(mesh, rank);
    if (stc_mesh_rank_count(mesh) == mesh.pp)
        return;
    stc_writer_print(writer, " (pipeline rank %d, replica %d", at.pp, at.dp);
    if (mesh.cp > 1)
        stc_writer_print(writer, ", cp %d", at.cp);
    if (mesh.tp > 1)
        stc_writer_print(writer, ", tp %d", at.tp);
    stc_writer_print(writer, ")");
}

static void write_rank_names(stc_writer *writer, stc_mesh_sizes mesh) {
    for (int rank = 0; rank < stc_mesh_rank_count(mesh); rank++) {
        stc_writer_print(writer,
                         "%s\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"process_name\","
                         "\"args\":{\"name\":\"rank %d",
                         rank ? "," : "", rank, thread_of(rank), rank);
        write_coordinates(writer, mesh, rank);
        stc_writer_print(writer,
                         "\"}},\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
                         "\"args\":{\"name\":\"compute\"}}",
                         rank, thread_of(rank));
    }
}

stc_status stc_trace_write(const char *path, stc_timeline timeline, stc_layout layout) {
    STC_REQUIRE(layout.ranks > 0 && layout.replicas > 0 && layout.scheduler,
                "a trace needs the layout that stc_trainer_layout gives");
    STC_REQUIRE(!timeline.count || (timeline.pass_count && timeline.clocks),
                "a trace needs the timeline that stc_trainer_timeline gives");
    double origin = INFINITY;
    for (int64_t index = 0; index < timeline.count; index++)
        origin = fmin(origin, timeline.spans[index].start);

    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    stc_writer_print(writer, "{\"displayTimeUnit\":\"ms\",\"otherData\":");
    stc_trace_write_header(writer, timeline, layout);
    stc_writer_print(writer, ",\"traceEvents\":[");
    write_rank_names(writer, stc_mesh_of_layout(layout));
    for (int64_t index = 0; index < timeline.count; index++)
        write_span(writer, &timeline.spans[index], index, origin);
    stc_writer_print(writer, "\n]}\n");
    return stc_writer_finish(writer);
}
