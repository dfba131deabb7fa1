#include "io/data/records/rows.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/formats/stored_row.h"
#include "io/data/records/best_fit.h"

#include <string.h>

enum { ENTRIES_AT_ONCE = 1024, NUMBER_BYTES = sizeof(int64_t) };

// Tokens that follow one another in the store.
typedef struct token_run {
    int64_t end, stored_end; // among the filter's tokens, and among all
} token_run;

typedef struct row_maker {
    stc_record_rows *rows;
    const stc_records *records;
    const stc_dataset_options *options;
    stc_record_filter filter;
    int64_t stored_end; // of the run that is growing
    int32_t row_length;
    stc_row_size open; // the row that is being filled
    stc_best_fit waiting;
    stc_record_entry entries[ENTRIES_AT_ONCE];
} row_maker;

static bool are_listed(const stc_record_rows *rows) {
    return rows->are_packed || rows->are_filtered;
}

// ---- Counting what a filter takes ----

static stc_status end_run(row_maker *m) {
    token_run run = {m->rows->tokens, m->stored_end};
    return stc_spill_append(&m->rows->runs, &run, sizeof run);
}

// The documents of a text that was split share a token.
static stc_status count_tokens(row_maker *m, stc_record_entry entry) {
    if (entry.first > m->stored_end) {
        STC_TRY(end_run(m));
        m->stored_end = entry.first;
    }
    m->rows->tokens += entry.first + entry.count - m->stored_end;
    m->stored_end = entry.first + entry.count;
    return STC_OK;
}

static stc_status count_sequences(row_maker *m, stc_record_entry entry) {
    const stc_row_layout *layout = &m->records->rules.layout;
    int32_t lengths[STC_MOST_RECORD_LENGTHS];
    if (entry.placement == STC_CONTINUES_ROW)
        return STC_OK;
    STC_TRY(stc_stored_row_lengths(m->records, entry.first, lengths));
    for (int index = 0; index < layout->lengths_count; index++) {
        m->rows->tokens += lengths[index];
        if (strcmp(layout->lengths[index], STC_SOURCE_LENGTHS) == 0)
            stc_length_classes_add(&m->rows->sources, lengths[index]);
    }
    return STC_OK;
}

// ---- Making ----

static stc_status add_to_row(row_maker *m, int64_t number, int64_t length) {
    m->open.length += length;
    m->open.documents++;
    m->open.pairs += length * length;
    return are_listed(m->rows) ? stc_spill_append(&m->rows->documents, &number, NUMBER_BYTES)
                               : STC_OK;
}

static stc_status end_row(row_maker *m) {
    stc_record_rows *rows = m->rows;
    stc_row_size row = m->open;
    if (!row.documents)
        return STC_OK;
    m->open = (stc_row_size){0};
    stc_row_sums_add(&rows->sums, 1, row);
    stc_length_classes_add(&rows->lengths, row.length);
    int64_t end = rows->documents.size / NUMBER_BYTES;
    return are_listed(rows) ? stc_spill_append(&rows->ends, &end, NUMBER_BYTES) : STC_OK;
}

static stc_status pack_waiting(row_maker *m) {
    const stc_packed_item *items = m->waiting.items;
    stc_best_fit_run(&m->waiting, m->row_length);
    for (int index = 0; index < m->waiting.count; index++) {
        if (!index || items[index].row != items[index - 1].row)
            STC_TRY(end_row(m));
        STC_TRY(add_to_row(m, items[index].number, items[index].length));
    }
    m->waiting.count = 0;
    return end_row(m);
}

static stc_status place_document(row_maker *m, int64_t number, stc_record_entry entry) {
    int32_t length = stc_record_entry_length(entry, m->options);
    if (entry.placement != STC_CONTINUES_ROW)
        STC_TRY(end_row(m));
    if (entry.placement != STC_ANY_ROW || !m->options->pack)
        return add_to_row(m, number, length);
    if (length)
        m->waiting.items[m->waiting.count++] = (stc_packed_item){number, length, 0};
    return m->waiting.count == STC_PACKED_AT_ONCE ? pack_waiting(m) : STC_OK;
}

static stc_status take_document(row_maker *m, int64_t number, stc_record_entry entry) {
    if (m->filter.takes && !m->filter.takes(m->filter.context, entry.record))
        return STC_OK;
    m->rows->document_count++;
    m->rows->sums.targets += entry.targets;
    if (m->filter.takes)
        STC_TRY(m->options->format ? count_sequences(m, entry) : count_tokens(m, entry));
    return place_document(m, number, entry);
}

static stc_status place_documents(row_maker *m, const stc_records *records) {
    for (int64_t first = 0; first < records->count; first += ENTRIES_AT_ONCE) {
        int64_t count = stc_min(ENTRIES_AT_ONCE, records->count - first);
        STC_TRY(stc_records_find(records, first, count, m->entries));
        for (int64_t at = 0; at < count; at++)
            STC_TRY(take_document(m, first + at, m->entries[at]));
    }
    if (m->filter.takes && !m->options->format)
        STC_TRY(end_run(m));
    return pack_waiting(m);
}

stc_status stc_record_rows_make(stc_record_rows *rows, const stc_records *records,
                                int64_t row_length, stc_record_filter filter) {
    if (!records->count)
        return STC_OK;
    row_maker *m = stc_allocate(1, sizeof *m);
    if (!m)
        return stc_out_of_memory();
    m->rows = rows;
    m->records = records;
    m->filter = filter;
    m->options = records->rules.options;
    m->row_length = (int32_t)row_length;
    rows->are_packed =
        m->options->pack || records->prepacked.count || records->rules.layout.format.documents > 1;
    rows->are_filtered = filter.takes != NULL;
    if (!rows->are_filtered) {
        rows->tokens = records->tokens;
        rows->sources = records->sources;
    }
    stc_status status = place_documents(m, records);
    stc_free(m);
    return status;
}

void stc_record_rows_clear(stc_record_rows *rows) {
    stc_spill_clear(&rows->documents);
    stc_spill_clear(&rows->ends);
    stc_spill_clear(&rows->runs);
    *rows = (stc_record_rows){0};
}

// ---- Asking ----

static stc_status read_number(const stc_spill *list, int64_t place, int64_t *out_number) {
    return stc_spill_read(list, place * NUMBER_BYTES, NUMBER_BYTES, out_number);
}

stc_status stc_record_rows_find(const stc_record_rows *rows, int64_t row, int64_t *out_first,
                                int64_t *out_end) {
    *out_first = row;
    *out_end = row + 1;
    if (!are_listed(rows))
        return STC_OK;
    if (row)
        STC_TRY(read_number(&rows->ends, row - 1, out_first));
    return read_number(&rows->ends, row, out_end);
}

stc_status stc_record_rows_document(const stc_record_rows *rows, int64_t place,
                                    int64_t *out_number) {
    *out_number = place;
    return are_listed(rows) ? read_number(&rows->documents, place, out_number) : STC_OK;
}

static stc_status read_run(const stc_record_rows *rows, int64_t index, token_run *out_run) {
    int64_t size = sizeof *out_run;
    return stc_spill_read(&rows->runs, index * size, size, out_run);
}

// The first that ends after that token.
static stc_status find_run(const stc_record_rows *rows, int64_t token, int64_t *out_index) {
    int64_t low = 0;
    for (int64_t high = rows->runs.size / (int64_t)sizeof(token_run); low < high;) {
        int64_t middle = low + (high - low) / 2;
        token_run run;
        STC_TRY(read_run(rows, middle, &run));
        if (run.end > token)
            high = middle;
        else
            low = middle + 1;
    }
    *out_index = low;
    return STC_OK;
}

stc_status stc_record_rows_read_tokens(const stc_record_rows *rows, const stc_records *records,
                                       int64_t first, int64_t count, int32_t *out_ids) {
    if (!rows->are_filtered)
        return count ? stc_records_read(&records->ids, first, count, out_ids) : STC_OK;
    int64_t index = 0;
    STC_TRY(find_run(rows, first, &index));
    for (int64_t done = 0; done < count; index++) {
        token_run run;
        STC_TRY(read_run(rows, index, &run));
        int64_t left = run.end - first - done, taken = stc_min(left, count - done);
        STC_TRY(stc_records_read(&records->ids, run.stored_end - left, taken, out_ids + done));
        done += taken;
    }
    return STC_OK;
}
