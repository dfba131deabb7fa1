// The records of JSON files, tokenized once and then read in any order.
#ifndef STC_IO_DATA_RECORDS_H
#define STC_IO_DATA_RECORDS_H

#include "io/data/record.h"
#include "io/data/spill.h"

// Where a record's ids and labels lie among all of them.
typedef struct stc_record_entry {
    int64_t first;
    int32_t count;
    int32_t drawn; // as in stc_record
} stc_record_entry;

// Zero is an empty set.
typedef struct stc_records {
    stc_record_rules rules;
    stc_spill entries, ids, labels;
    int64_t count;
    int64_t tokens;
    int64_t longest_row;
    stc_record_tally overlong, unscored, labelled;
} stc_records;

STC_MUST_USE stc_status stc_records_append(stc_records *records, const stc_intake *intake,
                                           const char *path);
void stc_records_clear(stc_records *records);

// Several threads may call these at once.
STC_MUST_USE stc_status stc_records_find(const stc_records *records, int64_t index,
                                         stc_record_entry *out_entry);
STC_MUST_USE stc_status stc_records_read(const stc_spill *ids_or_labels, int64_t first,
                                         int64_t count, int32_t *out_numbers);

#endif
