// The rows of a CSV or TSV file as records, whose keys are the names in its header.
#ifndef STC_IO_DATA_CSV_TABLE_H
#define STC_IO_DATA_CSV_TABLE_H

#include "io/data/csv/header.h"
#include "io/data/records/splitter.h"

// Zero is a closed one. Close it even if opening fails.
typedef struct stc_table {
    stc_text *text;
    stc_table_header header;
    json_t *keys; // for each name that the options' `columns` leave in, the key that it becomes
    stc_csv_reader reader;
    int64_t records;
} stc_table;

// The text is at its first window.
STC_MUST_USE stc_status stc_table_open(stc_table *table, stc_text *text,
                                       const stc_dataset_options *options);
void stc_table_close(stc_table *table);

// Gives the next record, whose object the caller releases, or none if the window holds no more.
STC_MUST_USE stc_status stc_table_next(stc_table *table, stc_raw_record *out_raw);
STC_MUST_USE stc_status stc_table_slide(stc_table *table);

// The JSON that a cell spells, which the caller releases.
STC_MUST_USE stc_status stc_parse_cell(const json_t *cell, int64_t line, json_t **out_value);

#endif
