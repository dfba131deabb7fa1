#include "io/data/records/rows.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/records/best_fit.h"

enum { ENTRIES_AT_ONCE = 1024, NUMBER_BYTES = sizeof(int64_t) };

typedef struct row_maker {
    stc_record_rows *rows;
    const stc_dataset_options *options;
    int32_t row_length;
    stc_row_size open; // the row that is being filled
    stc_best_fit waiting;
    stc_record_entry entries[ENTRIES_AT_ONCE];
} row_maker;

// ---- Making ----

static stc_status add_to_row(row_maker *m, int64_t number, int64_t length) {
    m->open.length += length;
    m->open.documents++;
    m->open.pairs += length * length;
    return m->rows->are_packed ? stc_spill_append(&m->rows->documents, &number, NUMBER_BYTES)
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
    return rows->are_packed ? stc_spill_append(&rows->ends, &end, NUMBER_BYTES) : STC_OK;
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

static stc_status place_documents(row_maker *m, const stc_records *records) {
    for (int64_t first = 0; first < records->count; first += ENTRIES_AT_ONCE) {
        int64_t count = stc_min(ENTRIES_AT_ONCE, records->count - first);
        STC_TRY(stc_records_find(records, first, count, m->entries));
        for (int64_t at = 0; at < count; at++)
            STC_TRY(place_document(m, first + at, m->entries[at]));
    }
    return pack_waiting(m);
}

stc_status stc_record_rows_make(stc_record_rows *rows, const stc_records *records,
                                int64_t row_length) {
    if (!records->count)
        return STC_OK;
    row_maker *m = stc_allocate(1, sizeof *m);
    if (!m)
        return stc_out_of_memory();
    m->rows = rows;
    m->options = records->rules.options;
    m->row_length = (int32_t)row_length;
    rows->are_packed =
        m->options->pack || records->prepacked.count || records->rules.layout.format.documents > 1;
    rows->sums.targets = records->targets;
    stc_status status = place_documents(m, records);
    stc_free(m);
    return status;
}

void stc_record_rows_clear(stc_record_rows *rows) {
    stc_spill_clear(&rows->documents);
    stc_spill_clear(&rows->ends);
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
    if (!rows->are_packed)
        return STC_OK;
    if (row)
        STC_TRY(read_number(&rows->ends, row - 1, out_first));
    return read_number(&rows->ends, row, out_end);
}

stc_status stc_record_rows_document(const stc_record_rows *rows, int64_t place,
                                    int64_t *out_number) {
    *out_number = place;
    return rows->are_packed ? read_number(&rows->documents, place, out_number) : STC_OK;
}
