#include <stagecoach/trace.h>

#include "base/file.h"
#include "base/status.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

// Viewers read ids as Linux's: thread 0 is the idle task, and no two processes share a thread.
static int thread_of(int rank) {
    return 10000 + rank;
}

static bool is_transfer(stc_span_kind kind) {
    return kind == STC_SPAN_SEND_FORWARD || kind == STC_SPAN_RECEIVE_FORWARD ||
           kind == STC_SPAN_SEND_BACKWARD || kind == STC_SPAN_RECEIVE_BACKWARD;
}

// Both ends of a span are rounded before its length is taken, so spans that touch never overlap.
static int64_t nanoseconds(double seconds) {
    return llround(seconds * 1e9);
}

// The format counts in microseconds. Printing integers keeps the caller's locale out of it.
static void write_time(stc_writer *writer, const char *key, int64_t time) {
    stc_writer_print(writer, ",\"%s\":%" PRId64 ".%03" PRId64, key, time / 1000, time % 1000);
}

static void open_event(stc_writer *writer, const stc_span *span, char phase, int64_t time) {
    bool transfer = is_transfer(span->kind);
    stc_writer_print(writer, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"name\":\"%s",
                     phase, transfer ? "transfer" : "compute", span->rank, thread_of(span->rank),
                     stc_span_kind_name(span->kind));
    // Viewers give async events one track per name, so only compute spans carry their number.
    if (!transfer && span->micro_batch >= 0)
        stc_writer_print(writer, "%d", span->micro_batch);
    stc_writer_print(writer, "\"");
    write_time(writer, "ts", time);
}

static void close_event(stc_writer *writer, const stc_span *span) {
    stc_writer_print(writer, ",\"args\":{\"action\":\"%s\",\"step\":%" PRId64,
                     stc_span_kind_name(span->kind), span->step);
    if (span->stage >= 0)
        stc_writer_print(writer, ",\"stage\":%d", span->stage);
    if (span->micro_batch >= 0)
        stc_writer_print(writer, ",\"micro_batch\":%d", span->micro_batch);
    if (span->peer >= 0)
        stc_writer_print(writer, ",\"peer\":%d", span->peer);
    stc_writer_print(writer, "}}");
}

static void write_span(stc_writer *writer, const stc_span *span, int64_t id, double origin) {
    int64_t start = nanoseconds(span->start - origin);
    int64_t end = nanoseconds(span->end - origin);
    if (is_transfer(span->kind)) {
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

static void write_layout(stc_writer *writer, stc_layout layout) {
    // A scheduler's name is its author's to choose, so jansson quotes it.
    json_t *data =
        json_pack("{ss si si si ss sb ss}", "schedule", layout.scheduler->name, "ranks",
                  layout.ranks, "replicas", layout.replicas, "stages", layout.stages, "shard",
                  stc_strategy_name(layout.sharding.strategy), "exact", layout.sharding.exact,
                  "recompute", stc_recompute_name(layout.recompute));
    char text[512];
    size_t size = json_dumpb(data, text, sizeof text, JSON_COMPACT);
    json_decref(data);
    if (size > 0 && size <= sizeof text)
        stc_writer_write(writer, text, size);
    else
        stc_writer_check(writer, stc_fail(STC_INVALID, "a trace cannot hold the schedule's name; "
                                                       "give it a short one in UTF-8"));
}

static void write_rank_names(stc_writer *writer, stc_layout layout) {
    for (int rank = 0; rank < layout.ranks * layout.replicas; rank++) {
        stc_writer_print(writer,
                         "%s\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"process_name\","
                         "\"args\":{\"name\":\"rank %d",
                         rank ? "," : "", rank, thread_of(rank), rank);
        if (layout.replicas > 1)
            stc_writer_print(writer, " (pipeline rank %d, replica %d)", rank / layout.replicas,
                             rank % layout.replicas);
        stc_writer_print(writer,
                         "\"}},\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
                         "\"args\":{\"name\":\"compute\"}}",
                         rank, thread_of(rank));
    }
}

stc_status stc_trace_write(const char *path, stc_timeline timeline, stc_layout layout) {
    STC_REQUIRE(layout.ranks > 0 && layout.replicas > 0 && layout.scheduler,
                "a trace needs the layout that stc_trainer_layout gives");
    double origin = INFINITY;
    for (int64_t index = 0; index < timeline.count; index++)
        origin = fmin(origin, timeline.spans[index].start);

    stc_writer *writer = NULL;
    STC_TRY(stc_writer_create(path, &writer));
    stc_writer_print(writer, "{\"displayTimeUnit\":\"ms\",\"otherData\":");
    write_layout(writer, layout);
    stc_writer_print(writer, ",\"traceEvents\":[");
    write_rank_names(writer, layout);
    for (int64_t index = 0; index < timeline.count; index++)
        write_span(writer, &timeline.spans[index], index, origin);
    stc_writer_print(writer, "\n]}\n");
    return stc_writer_finish(writer);
}
