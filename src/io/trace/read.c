// A trace is read twice, a value at a time: first for its header and to count its events, and then
// for the events.
#include "io/trace/trace.h"

#include "base/memory.h"
#include "io/json/cursor.h"
#include "io/json/json.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_FILE_BYTES = 256 << 20,
    MOST_EVENTS = 1 << 22,
    MOST_MEMBERS = 16, // of the file's own object
};

static const char way_out[] = "give a file that --trace wrote";
static const stc_json_limits header_limits = {32 << 20, 1 << 19, 16, "record fewer steps"};
static const stc_json_limits event_limits = {4096, 4096, 16, way_out};

typedef struct reading {
    stc_trace *trace;
    stc_json_cursor cursor;
    stc_event_reader *events; // NULL the first time
    bool has_events;
} reading;

// ---- Values and punctuation ----

static stc_status refuse_end(void) {
    return stc_fail(STC_INVALID, "the file ends too early, so the trace is partial; copy it whole, "
                                 "or record it again");
}

// Afterwards the window is empty only if the text has ended.
static stc_status skip_space(stc_json_cursor *cursor) {
    for (;;) {
        stc_json_cursor_skip_space(cursor);
        if (stc_json_cursor_left(cursor) || cursor->text->ended)
            return STC_OK;
        STC_TRY(stc_json_cursor_slide(cursor));
    }
}

// Moves past `character` if it comes next. With no `out_found` it must.
static stc_status take_punctuation(stc_json_cursor *cursor, char character, bool *out_found) {
    STC_TRY(skip_space(cursor));
    if (!stc_json_cursor_left(cursor))
        return refuse_end();
    bool found = *stc_json_cursor_bytes(cursor) == character;
    STC_REQUIRE(found || out_found, "a '%c' should come here; %s", character, way_out);
    stc_json_cursor_advance(cursor, found);
    if (out_found)
        *out_found = found;
    return STC_OK;
}

// Moves past the next value. Unless `out_value` is NULL it parses that, for the caller to release.
static stc_status take_value(stc_json_cursor *cursor, const char *what,
                             const stc_json_limits *limits, json_t **out_value) {
    STC_TRY(skip_space(cursor));
    stc_json_scan scan;
    for (;;) {
        scan = (stc_json_scan){what, .limits = limits};
        STC_TRY(stc_json_cursor_scan(cursor, &scan));
        if (scan.ended)
            break;
        STC_TRY(cursor->text->ended ? refuse_end() : stc_json_cursor_slide(cursor));
    }
    STC_REQUIRE(scan.depth <= 0, "%s is not valid JSON: a quote or a bracket does not close", what);
    if (out_value) {
        json_error_t error;
        STC_TRY(stc_json_load(stc_json_cursor_bytes(cursor), (size_t)scan.bytes,
                              JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, out_value, &error));
        STC_REQUIRE(*out_value, "%s is not valid JSON, %d bytes in", what, error.position);
    }
    stc_json_cursor_advance(cursor, scan.bytes);
    return STC_OK;
}

// Reads an array or an object. `read_item` gets the count of those before.
static stc_status read_items(reading *r, const char brackets[2],
                             stc_status (*read_item)(reading *r, int count)) {
    STC_TRY(take_punctuation(&r->cursor, brackets[0], NULL));
    for (int count = 0;; count++) {
        bool has_closed = false;
        STC_TRY(take_punctuation(&r->cursor, brackets[1], &has_closed));
        if (has_closed)
            return STC_OK;
        if (count)
            STC_TRY(take_punctuation(&r->cursor, ',', NULL));
        STC_TRY(read_item(r, count));
    }
}

// ---- The trace ----

static stc_status read_event(reading *r, int count) {
    STC_REQUIRE(count < MOST_EVENTS,
                "there are more than the limit of %d events; record fewer steps", MOST_EVENTS);
    json_t *event = NULL;
    STC_TRY(take_value(&r->cursor, "an event", &event_limits, r->events ? &event : NULL));
    stc_status status = event ? stc_trace_take_event(r->trace, r->events, event) : STC_OK;
    json_decref(event);
    return status;
}

static stc_status read_header(reading *r) {
    if (r->events)
        return take_value(&r->cursor, "otherData", &header_limits, NULL);
    STC_REQUIRE(!r->trace->mesh.pp, "\"otherData\" comes twice");
    json_t *header = NULL;
    STC_TRY(take_value(&r->cursor, "otherData", &header_limits, &header));
    stc_status status = stc_status_wrap(stc_trace_take_header(r->trace, header), "otherData");
    json_decref(header);
    return status;
}

static stc_status read_value(reading *r, const char *key) {
    STC_REQUIRE(key, "a key should come here; %s", way_out);
    STC_TRY(take_punctuation(&r->cursor, ':', NULL));
    if (strcmp(key, "otherData") == 0)
        return read_header(r);
    if (strcmp(key, "traceEvents") == 0) {
        STC_REQUIRE(!r->has_events, "\"traceEvents\" comes twice");
        r->has_events = true;
        return read_items(r, "[]", read_event);
    }
    json_t *value = NULL;
    STC_TRY(take_value(&r->cursor, "a value", &event_limits, &value));
    json_decref(value);
    return STC_OK;
}

static stc_status read_member(reading *r, int count) {
    STC_REQUIRE(count < MOST_MEMBERS, "there are more than the limit of %d keys", MOST_MEMBERS);
    json_t *key = NULL;
    STC_TRY(take_value(&r->cursor, "a key", &event_limits, &key));
    stc_status status = read_value(r, json_string_value(key));
    json_decref(key);
    return status;
}

static stc_status read_members(reading *r) {
    STC_TRY(read_items(r, "{}", read_member));
    STC_TRY(skip_space(&r->cursor));
    STC_REQUIRE(!stc_json_cursor_left(&r->cursor), "something follows the trace");
    STC_REQUIRE(r->trace->mesh.pp || !r->has_events, "there is no \"otherData\"; %s", way_out);
    return r->events ? stc_trace_end_events(r->trace, r->events) : STC_OK;
}

static stc_status read_text(stc_trace *trace, stc_text *text, stc_event_reader *events) {
    STC_REQUIRE(text->file.size <= MOST_FILE_BYTES,
                "the file is larger than the limit of %d MiB; record fewer steps",
                MOST_FILE_BYTES >> 20);
    reading r = {trace, .cursor.text = text, .events = events};
    stc_status status = read_members(&r);
    return stc_status_wrap(status, "line %" PRId64, stc_json_cursor_line(&r.cursor));
}

static stc_status read_once(stc_trace *trace, const char *path, stc_event_reader *events) {
    stc_text text;
    STC_TRY(stc_text_begin(path, &text));
    stc_status status = read_text(trace, &text, events);
    stc_text_close(&text);
    return stc_status_wrap(status, "%s", path);
}

static stc_status read_file(stc_trace *trace, const char *path) {
    STC_TRY(read_once(trace, path, NULL));
    if (trace->mesh.pp)
        STC_TRY(read_once(trace, path, &(stc_event_reader){0}));
    STC_REQUIRE(trace->spans.count, "%s: the trace is empty; record one with --trace", path);
    return STC_OK;
}

stc_status stc_trace_read(const char *path, stc_trace **out_trace) {
    *out_trace = NULL;
    stc_trace *trace = stc_allocate(1, sizeof *trace);
    stc_status status = trace ? read_file(trace, path) : stc_out_of_memory();
    if (status)
        stc_trace_destroy(trace);
    else
        *out_trace = trace;
    return status;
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
                             .clocks = trace->clocks,
                             .pp = trace->mesh.pp,
                             .dp = trace->mesh.dp,
                             .cp = trace->mesh.cp,
                             .tp = trace->mesh.tp};
    return (stc_trace_facts){.schedule = trace->schedule,
                             .ranks = trace->mesh.pp,
                             .replicas = trace->mesh.dp,
                             .stages = trace->stages,
                             .timeline = timeline};
}
