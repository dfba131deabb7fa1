#include "io/trace/trace.h"

#include "base/file.h"
#include "base/memory.h"
#include "io/trace/scanner.h"

#include <string.h>

enum {
    MOST_FILE_BYTES = 256 << 20,
    MOST_HEADER_BYTES = 32 << 20,
    MOST_HEADER_VALUES = 1 << 19,
    MOST_EVENT_BYTES = 4096,
    MOST_EVENTS = 2 * STC_TRACE_MOST_SPANS,
    MOST_MEMBERS = 16, // of the file's own object
};

// Before the header has been read, this only moves past them.
static stc_status read_events(stc_trace *trace, stc_scanner *scanner) {
    stc_event_reader reader = {0};
    STC_TRY(stc_scanner_expect(scanner, '['));
    for (int count = 0; !stc_scanner_accept(scanner, ']'); count++) {
        STC_REQUIRE(count < MOST_EVENTS, "there are more than the limit of %d events", MOST_EVENTS);
        if (count)
            STC_TRY(stc_scanner_expect(scanner, ','));
        json_t *event = NULL;
        STC_TRY(stc_scanner_take(scanner, "an event", MOST_EVENT_BYTES, MOST_EVENT_BYTES, &event));
        stc_status status = trace->ranks ? stc_trace_take_event(trace, &reader, event) : STC_OK;
        json_decref(event);
        STC_TRY(status);
    }
    return stc_trace_end_events(trace, &reader);
}

// `early_events` gets the place of events that come before the header.
static stc_status read_value(stc_trace *trace, stc_scanner *scanner, const char *key,
                             int64_t *early_events) {
    STC_REQUIRE(key, "a key should come here; give a file that --trace wrote");
    STC_TRY(stc_scanner_expect(scanner, ':'));
    if (strcmp(key, "traceEvents") == 0) {
        STC_REQUIRE(!*early_events && !trace->spans.count, "\"traceEvents\" comes twice");
        *early_events = trace->ranks ? 0 : scanner->at;
        return read_events(trace, scanner);
    }
    json_t *value = NULL;
    if (strcmp(key, "otherData") != 0) {
        STC_TRY(stc_scanner_take(scanner, "a value", MOST_EVENT_BYTES, MOST_EVENT_BYTES, &value));
        json_decref(value);
        return STC_OK;
    }
    STC_REQUIRE(!trace->ranks, "\"otherData\" comes twice");
    STC_TRY(stc_scanner_take(scanner, "otherData", MOST_HEADER_BYTES, MOST_HEADER_VALUES, &value));
    stc_status status = stc_status_wrap(stc_trace_take_header(trace, value), "otherData");
    json_decref(value);
    return status;
}

static stc_status read_members(stc_trace *trace, stc_scanner *scanner) {
    int64_t early_events = 0;
    STC_TRY(stc_scanner_expect(scanner, '{'));
    for (int count = 0; !stc_scanner_accept(scanner, '}'); count++) {
        STC_REQUIRE(count < MOST_MEMBERS, "there are more than the limit of %d keys", MOST_MEMBERS);
        if (count)
            STC_TRY(stc_scanner_expect(scanner, ','));
        json_t *key = NULL;
        STC_TRY(stc_scanner_take(scanner, "a key", MOST_EVENT_BYTES, 0, &key));
        stc_status status = read_value(trace, scanner, json_string_value(key), &early_events);
        json_decref(key);
        STC_TRY(status);
    }
    STC_REQUIRE(stc_scanner_is_done(scanner), "something follows the trace");
    STC_REQUIRE(trace->ranks || !early_events,
                "there is no \"otherData\"; give a file that --trace wrote");
    scanner->at = early_events;
    return early_events ? read_events(trace, scanner) : STC_OK;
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
