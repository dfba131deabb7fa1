// The caller's thread stores one batch of records and fills it again, while the others encode a
// second one.
#include "io/data/records/record_file.h"

#include "base/integer.h"
#include "io/data/arrow/table.h"
#include "io/data/csv/table.h"
#include "io/data/files/source_file.h"
#include "io/data/records/batch.h"

enum { THREADS_FOR_A_WINDOW = 4, MOST_WINDOWS = 32, RECORDS_FOR_A_WINDOW = 1 << 13 };

typedef struct reading {
    stc_records *records;
    const stc_open_context *context;
    stc_splitter splitter;
    stc_table table;       // if that is open, the splitter only holds the text
    stc_arrow_table arrow; // if that is open, there is no text
    bool has_ended;
} reading;

// ---- Finding ----

static stc_status next_record(reading *r, stc_raw_record *out_raw) {
    if (r->arrow.reader)
        return stc_arrow_table_next(&r->arrow, out_raw);
    return r->table.text ? stc_table_next(&r->table, out_raw)
                         : stc_splitter_next(&r->splitter, out_raw);
}

static stc_status slide(reading *r) {
    if (r->arrow.reader)
        return stc_arrow_table_slide(&r->arrow);
    return r->table.text ? stc_table_slide(&r->table) : stc_json_cursor_slide(&r->splitter.cursor);
}

static bool is_found(stc_raw_record raw) {
    return raw.line || raw.number;
}

static stc_status leave_window(reading *r) {
    const stc_text *text = r->splitter.cursor.text;
    STC_TRY(stc_report_reading(r->context, text ? text->offset : r->arrow.offset));
    r->has_ended = text ? text->ended : r->arrow.ended;
    return r->has_ended ? STC_OK : slide(r);
}

// ---- Storing ----

typedef struct pipeline {
    reading *reading;
    stc_record_batch *encoding, *other;
    bool has_refilled; // in this turn
    stc_status status; // of storing

    // What the finding objects to comes after the records that it found, and so does its error.
    stc_status beyond;
} pipeline;

static stc_status fill(reading *r, stc_record_batch *batch) {
    int threads = stc_pool_workers(r->context->pool);
    int64_t windows = stc_min(stc_divide_up(threads, THREADS_FOR_A_WINDOW), MOST_WINDOWS);
    int64_t most = windows * RECORDS_FOR_A_WINDOW;
    while (windows && !r->has_ended && batch->found.count < most) {
        stc_raw_record raw;
        STC_TRY(next_record(r, &raw));
        STC_TRY(is_found(raw) ? stc_record_batch_add(batch, raw) : leave_window(r));
        windows -= !is_found(raw);
    }
    return STC_OK;
}

static void refill(pipeline *p) {
    if (p->has_refilled)
        return;
    p->has_refilled = true;
    p->status = stc_record_batch_store(p->other);
    if (!p->status && !p->beyond)
        p->beyond = fill(p->reading, p->other);
}

static void take_turn(void *context, int64_t task, int worker) {
    (void)task;
    pipeline *p = context;
    if (!worker)
        refill(p);
    stc_record_batch_encode(p->encoding);
}

static stc_status store_all(reading *r) {
    stc_record_batch batches[2] = {{r->records, .context = r->context},
                                   {r->records, .context = r->context}};
    pipeline p = {.reading = r};
    for (int turn = 0; !p.status && (batches[0].found.count || batches[1].found.count ||
                                     !(r->has_ended || p.beyond));
         turn = !turn) {
        p.encoding = &batches[turn];
        p.other = &batches[!turn];
        p.has_refilled = false;
        int64_t tasks = stc_min(stc_pool_workers(r->context->pool), p.encoding->found.count);
        stc_pool_run(r->context->pool, tasks, take_turn, &p);
        refill(&p); // unless this thread got a task
    }
    stc_record_batch_clear(&batches[0]);
    stc_record_batch_clear(&batches[1]);
    stc_keep_first(&p.status, p.beyond);
    return p.status;
}

// ---- Visiting ----

static stc_status visit_each(reading *r, stc_encoded_record *scratch) {
    const stc_record_rules *rules = &r->records->rules;
    while (!r->has_ended && !rules->visitor->has_stopped) {
        stc_raw_record raw;
        STC_TRY(next_record(r, &raw));
        if (!is_found(raw)) {
            STC_TRY(leave_window(r));
            continue;
        }
        stc_status status = stc_record_encode(rules, raw, scratch);
        json_decref(raw.object);
        if (status)
            return stc_locate_record_error(
                (stc_record_place){r->context->file->path, raw.line, raw.number}, status);
    }
    return STC_OK;
}

static stc_status visit_all(reading *r) {
    stc_encoded_record scratch = {0};
    stc_status status = visit_each(r, &scratch);
    stc_encoded_record_clear(&scratch);
    return status;
}

// ---- A file ----

stc_status stc_record_file_read(stc_text *text, stc_file_kind kind, const stc_open_context *context,
                                stc_records *records) {
    if (!records->rules.options)
        STC_TRY(stc_record_rules_init(&records->rules, context->options));
    reading r = {.records = records, .context = context, .splitter.cursor.text = text};
    stc_status status = kind == STC_ARROW_FILE   ? stc_arrow_table_open(&r.arrow, context)
                        : kind == STC_TABLE_FILE ? stc_table_open(&r.table, text, context->options)
                                                 : STC_OK;
    if (!status)
        status = records->rules.visitor ? visit_all(&r) : store_all(&r);
    stc_arrow_table_close(&r.arrow);
    stc_table_close(&r.table);
    return status;
}
