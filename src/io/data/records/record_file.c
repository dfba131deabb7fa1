// Some thousands at a time: one thread finds the records, all threads encode a chunk of them each,
// and one thread stores them in order. So neither the result nor the first error depends on the
// count of threads.
#include "io/data/records/record_file.h"

#include "base/integer.h"
#include "io/data/arrow/table.h"
#include "io/data/csv/table.h"
#include "io/data/files/source_file.h"
#include "io/data/formats/stored_row.h"

enum { CHUNKS = 32, RECORDS_AT_ONCE = 1 << 13 };

typedef struct found_record {
    stc_raw_record raw;
    stc_record_view view; // without its pointers, since the chunk's arrays still move
} found_record;

typedef struct chunk {
    stc_encoded_record scratch;
    stc_tokens ids, labels, ends; // of its records, one after another
    int encoded;                  // how many of them
    stc_status status;            // of the next one
} chunk;

typedef struct reading {
    stc_records *records;
    const stc_open_context *context;
    stc_splitter splitter;
    stc_table table;       // if that is open, the splitter only holds the text
    stc_arrow_table arrow; // if that is open, there is no text
    stc_heap heap;
    STC_LIST(found_record) found;
    chunk chunks[CHUNKS];
} reading;

// ---- Encoding ----

static int start_of_chunk(const reading *r, int64_t index) {
    return (int)(r->found.count * index / CHUNKS);
}

static stc_status encode_one(const reading *r, found_record *found, chunk *into) {
    stc_encoded_record *record = &into->scratch;
    STC_TRY(stc_record_encode(&r->records->rules, found->raw, record));
    found->view = (stc_record_view){.count = record->ids.count,
                                    .sequences = record->ends.count,
                                    .targets = record->targets,
                                    .dynamic_masks = record->dynamic_masks,
                                    .has_lengths = record->has_lengths,
                                    .is_overlong = record->is_overlong};
    STC_TRY(stc_tokens_append(&into->ids, record->ids.ids, record->ids.count));
    STC_TRY(stc_tokens_append(&into->labels, record->labels.ids, record->labels.count));
    STC_TRY(stc_tokens_append(&into->ends, record->ends.ids, record->ends.count));
    into->encoded++;
    return STC_OK;
}

static void encode_chunk(void *context, int64_t index, int worker) {
    (void)worker;
    reading *r = context;
    chunk *self = &r->chunks[index];
    self->ids.count = self->labels.count = self->ends.count = self->encoded = 0;
    for (int at = start_of_chunk(r, index); at < start_of_chunk(r, index + 1) && !self->status;
         at++)
        self->status = encode_one(r, &r->found.items[at], self);
}

// ---- Storing ----

static stc_record_place place_of(const reading *r, stc_raw_record raw) {
    return (stc_record_place){r->context->file->path, raw.line, raw.number};
}

static stc_status store_record(const reading *r, const chunk *from, int64_t first,
                               const found_record *found, const int32_t *ends) {
    int32_t none = 0;
    stc_record_view record = found->view;
    record.ids = from->ids.count ? from->ids.ids + first : &none;
    record.labels = from->labels.count ? from->labels.ids + first : &none;
    record.ends = ends;
    stc_record_place place = place_of(r, found->raw);
    return r->context->options->format
               ? stc_stored_row_add(r->records, r->context->heap, place, record)
               : stc_records_add(r->records, r->context->heap, place, record);
}

static stc_status store_chunk(const reading *r, int index) {
    const chunk *from = &r->chunks[index];
    const found_record *found = r->found.items + start_of_chunk(r, index);
    const int32_t *ends = from->ends.ids;
    for (int64_t at = 0, first = 0; at < from->encoded; at++) {
        STC_TRY(store_record(r, from, first, &found[at], ends));
        ends += found[at].view.sequences;
        first += found[at].view.count;
    }
    if (from->status)
        return stc_locate_record_error(place_of(r, found[from->encoded].raw),
                                       stc_status_copy(from->status));
    r->records->longest_needed = stc_max(r->records->longest_needed, from->scratch.longest_needed);
    r->records->has_chats |= from->scratch.has_chats;
    return stc_records_ignore(r->records, r->context->heap, from->scratch.ignored);
}

static stc_status store_found(reading *r) {
    stc_pool_run(r->context->pool, CHUNKS, encode_chunk, r);
    for (int index = 0; index < CHUNKS && r->found.count; index++)
        STC_TRY(store_chunk(r, index));
    return STC_OK;
}

// ---- Visiting ----

static bool has_stopped(const reading *r) {
    return r->records->rules.visitor && r->records->rules.visitor->has_stopped;
}

static stc_status visit_found(reading *r) {
    for (int index = 0; index < r->found.count && !has_stopped(r); index++) {
        stc_raw_record raw = r->found.items[index].raw;
        stc_status status = stc_record_encode(&r->records->rules, raw, &r->chunks[0].scratch);
        if (status)
            return stc_locate_record_error(place_of(r, raw), status);
    }
    return STC_OK;
}

// ---- A file ----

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

static stc_status find_records(reading *r) {
    while (r->found.count < RECORDS_AT_ONCE) {
        stc_raw_record raw;
        STC_TRY(next_record(r, &raw));
        if (!(raw.line || raw.number) ||
            !STC_PUSH(&r->heap, &r->found, (found_record){.raw = raw})) {
            json_decref(raw.object);
            break;
        }
    }
    return stc_heap_status(&r->heap);
}

// What the finding objects to comes after the records that it found, and so does its error.
static stc_status read_some(reading *r) {
    r->found.count = 0;
    stc_status beyond = find_records(r);
    stc_status status = r->records->rules.visitor ? visit_found(r) : store_found(r);
    for (int index = 0; index < r->found.count; index++)
        json_decref(r->found.items[index].raw.object);
    stc_keep_first(&status, has_stopped(r) ? stc_status_ignore(beyond, STC_INVALID) : beyond);
    return status;
}

static stc_status read_windows(reading *r, const stc_text *text) {
    for (;;) {
        do
            STC_TRY(read_some(r));
        while (r->found.count == RECORDS_AT_ONCE && !has_stopped(r));
        STC_TRY(stc_report_reading(r->context, text ? text->offset : r->arrow.offset));
        if ((text ? text->ended : r->arrow.ended) || has_stopped(r))
            return stc_heap_status(r->context->heap);
        STC_TRY(slide(r));
    }
}

stc_status stc_record_file_read(stc_text *text, stc_file_kind kind, const stc_open_context *context,
                                stc_records *records) {
    if (!records->rules.options)
        STC_TRY(stc_record_rules_init(&records->rules, context->options));
    reading r = {.records = records, .context = context, .splitter.cursor.text = text};
    stc_status status = kind == STC_ARROW_FILE   ? stc_arrow_table_open(&r.arrow, context)
                        : kind == STC_TABLE_FILE ? stc_table_open(&r.table, text, context->options)
                                                 : STC_OK;
    if (!status)
        status = read_windows(&r, text);
    for (chunk *each = r.chunks; each < r.chunks + CHUNKS; each++) {
        stc_encoded_record_clear(&each->scratch);
        stc_tokens_clear(&each->ids);
        stc_tokens_clear(&each->labels);
        stc_tokens_clear(&each->ends);
        stc_status_free(each->status);
    }
    stc_arrow_table_close(&r.arrow);
    stc_table_close(&r.table);
    stc_heap_clear(&r.heap);
    return status;
}
