// Which of the stored documents make up each row.
#ifndef STC_IO_DATA_RECORDS_ROWS_H
#define STC_IO_DATA_RECORDS_ROWS_H

#include "io/data/records/store.h"
#include "io/data/row_sums.h"

// Zero is an empty set.
typedef struct stc_record_rows {
    stc_row_sums sums;
    stc_length_classes lengths;
    stc_length_classes sources; // as in stc_records
    int64_t document_count, tokens;
    bool are_packed, are_filtered;

    // If they are neither, each row is the document of its own number, and the lists are empty.
    stc_spill documents; // int64_t: their numbers, row after row
    stc_spill ends;      // int64_t: of each row, in that list
    stc_spill runs; // where the filter's tokens lie among all, as stc_record_rows_read_tokens needs
} stc_record_rows;

// Chooses records by their numbers. Without a function it takes all.
typedef struct stc_record_filter {
    bool (*takes)(const void *context, int64_t record);
    const void *context;
} stc_record_filter;

// No document, and no row that was packed beforehand, may be longer than `row_length`.
STC_MUST_USE stc_status stc_record_rows_make(stc_record_rows *rows, const stc_records *records,
                                             int64_t row_length, stc_record_filter filter);
void stc_record_rows_clear(stc_record_rows *rows);

// A row's documents have the places from `first` to before `end`, and the second call gives the
// number of the one at a place. Several threads may call these at once.
STC_MUST_USE stc_status stc_record_rows_find(const stc_record_rows *rows, int64_t row,
                                             int64_t *out_first, int64_t *out_end);
STC_MUST_USE stc_status stc_record_rows_document(const stc_record_rows *rows, int64_t place,
                                                 int64_t *out_number);

// A part of the tokens of a language model's records, in the order of the files.
STC_MUST_USE stc_status stc_record_rows_read_tokens(const stc_record_rows *rows,
                                                    const stc_records *records, int64_t first,
                                                    int64_t count, int32_t *out_ids);

#endif
