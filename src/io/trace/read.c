#include "io/trace/trace.h"

#include "base/file.h"
#include "base/memory.h"
#include "io/trace/scanner.h"

#include <string.h>

enum {
    MOST_FILE_BYTES = 256 << 20,
    MOST_EVENTS = 1 << 22,
    MOST_MEMBERS = 16, // of the file's own object
};

static const char way_out[] = "give a file that --trace wrote";
static const stc_json_limits header_limits = {32 << 20, 1 << 19, 16, "record fewer steps"};
static const stc_json_limits event_limits = {4096, 4096, 16, way_out};

static stc_status read_event(stc_trace *trace, stc_event_reader *reader, stc_scanner *scanner) {
    json_t *event = NULL;
    STC_TRY(stc_scanner_take(scanner, "an event", &event_limits, reader ? &event : NULL));
    stc_status status = reader ? stc_trace_take_event(trace, reader, event) : STC_OK;
    json_decref(event);
    return status;
}

// With no reader it only moves past them.
static stc_status read_events(stc_trace *trace, stc_event_reader *reader, stc_scanner *scanner) {
    STC_TRY(stc_scanner_expect(scanner, '['));
    for (int count = 0; !stc_scanner_accept(scanner, ']'); count++) {
        STC_REQUIRE(count < MOST_EVENTS,
                    "there are more than the limit of %d events; record fewer steps", MOST_EVENTS);
        if (count)
            STC_TRY(stc_scanner_expect(scanner, ','));
        STC_TRY(read_event(trace, reader, scanner));
    }
    return STC_OK;
}

// `events` gets their place. They are read last, once the header and their count are known.
static stc_status read_value(stc_trace *trace, stc_scanner *scanner, const char *key,
                             int64_t *events) {
    STC_REQUIRE(key, "a key should come here; %s", way_out);
    STC_TRY(stc_scanner_expect(scanner, ':'));
    if (strcmp(key, "traceEvents") == 0) {
        STC_REQUIRE(!*events, "\"traceEvents\" comes twice");
        *events = scanner->at;
        return read_events(trace, NULL, scanner);
    }
    json_t *value = NULL;
    if (strcmp(key, "otherData") != 0) {
        STC_TRY(stc_scanner_take(scanner, "a value", &event_limits, &value));
        json_decref(value);
        return STC_OK;
    }
    STC_REQUIRE(!trace->ranks, "\"otherData\" comes twice");
    STC_TRY(stc_scanner_take(scanner, "otherData", &header_limits, &value));
    stc_status status = stc_status_wrap(stc_trace_take_header(trace, value), "otherData");
    json_decref(value);
    return status;
}

static stc_status read_members(stc_trace *trace, stc_scanner *scanner) {
    int64_t events = 0;
    STC_TRY(stc_scanner_expect(scanner, '{'));
    for (int count = 0; !stc_scanner_accept(scanner, '}'); count++) {
        STC_REQUIRE(count < MOST_MEMBERS, "there are more than the limit of %d keys", MOST_MEMBERS);
        if (count)
            STC_TRY(stc_scanner_expect(scanner, ','));
        json_t *key = NULL;
        STC_TRY(stc_scanner_take(scanner, "a key", &event_limits, &key));
        stc_status status = read_value(trace, scanner, json_string_value(key), &events);
        json_decref(key);
        STC_TRY(status);
    }
    STC_REQUIRE(stc_scanner_is_done(scanner), "something follows the trace");
    if (!events)
        return STC_OK;
    STC_REQUIRE(trace->ranks, "there is no \"otherData\"; %s", way_out);
    scanner->at = events;
    stc_event_reader reader = {0};
    STC_TRY(read_events(trace, &reader, scanner));
    return stc_trace_end_events(trace, &reader);
}

static stc_status read_file(stc_trace *trace, const stc_reader *file) {
    STC_REQUIRE(file->size <= MOST_FILE_BYTES,
                "the file is larger than the limit of %d MiB; record fewer steps",
                MOST_FILE_BYTES >> 20);
    if (file->size) {
        const uint8_t *bytes = NULL;
        STC_TRY(stc_reader_map(file, &bytes));
        stc_scanner scanner = {.bytes = (const char *)bytes, .size = file->size};
        stc_status status = stc_scanner_locate(&scanner, read_members(trace, &scanner));
        stc_unmap(bytes, file->size);
        STC_TRY(status);
    }
    STC_REQUIRE(trace->spans.count, "the trace is empty; record one with --trace");
    return STC_OK;
}

stc_status stc_trace_read(const char *path, stc_trace **out_trace) {
    stc_reader file;
    *out_trace = NULL;
    STC_TRY(stc_reader_open(path, &file));
    stc_trace *trace = stc_allocate(1, sizeof *trace);
    stc_status status = trace ? read_file(trace, &file) : stc_out_of_memory();
    stc_reader_close(&file);
    if (status)
        stc_trace_destroy(trace);
    else
        *out_trace = trace;
    return stc_status_wrap(status, "%s", path);
}

void stc_trace_destroy(stc_trace *trace) {
    if (trace)
        stc_heap_clear(&trace->heap);
    stc_free(trace);
}

stc_trace_facts stc_trace_describe(const stc_trace *trace) {
    stc_timeline timeline = {.spans = trace->spans.items,
                             .count = trace->spans.count,
                             .passes = trace->passes,
                             .pass_count = trace->pass_count,
                             .clocks = trace->clocks};
    return (stc_trace_facts){.schedule = trace->schedule,
                             .ranks = trace->ranks,
                             .replicas = trace->replicas,
                             .stages = trace->stages,
                             .timeline = timeline};
}
