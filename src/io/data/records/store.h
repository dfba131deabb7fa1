// The rows that records make, stored once and then read in any order.
#ifndef STC_IO_DATA_RECORDS_STORE_H
#define STC_IO_DATA_RECORDS_STORE_H

#include "base/names.h"
#include "io/data/records/place.h"
#include "io/data/records/record.h"
#include "io/data/row_sums.h"
#include "io/data/spill.h"

// Where a row's ids and labels lie among all of them.
typedef struct stc_record_entry {
    int64_t first;
    int32_t count;
    int32_t dynamic_masks; // as in stc_record
} stc_record_entry;

// The rows whose lengths have one count of binary digits.
typedef struct stc_length_class {
    int64_t rows;
    int64_t longest;
} stc_length_class;

enum { STC_LENGTH_CLASSES = 32 };

// Zero is an empty set.
typedef struct stc_records {
    stc_record_rules rules;
    stc_spill entries, ids, labels;
    int64_t count;
    int64_t tokens;
    int64_t longest_row;
    stc_record_place longest_place;
    stc_length_class lengths[STC_LENGTH_CLASSES];
    stc_row_sums sums;
    stc_record_count overlong, continued, unscored, labelled;
    stc_names ignored_keys;
    bool has_chats;

    // For a masked model: the targets that came with records, and those that the mask token hides.
    int64_t given_targets, hidden_targets;
} stc_records;

// A record's tokens, or those of one sequence of a packed row.
typedef struct stc_sequence {
    int32_t *ids, *labels;
    int64_t count;
    bool dynamic_masks; // as in stc_record
} stc_sequence;

// Makes a row of it, or several or none if it is overlong, and may overwrite it. The rules must
// have been set. What is said of the records lives in `heap`.
STC_MUST_USE stc_status stc_records_add(stc_records *records, stc_heap *heap,
                                        stc_record_place place, stc_sequence sequence);

// Adds the keys of an object, which may be NULL, to the ignored ones.
STC_MUST_USE stc_status stc_records_ignore(stc_records *records, stc_heap *heap, json_t *keys);

// A length that at most `longer` rows exceed: that of the longest row of some class, or else 0.
int64_t stc_records_length_of_all_but(const stc_records *records, int64_t longer);

void stc_records_clear(stc_records *records);

// Several threads may call these at once.
STC_MUST_USE stc_status stc_records_find(const stc_records *records, int64_t index,
                                         stc_record_entry *out_entry);
STC_MUST_USE stc_status stc_records_read(const stc_spill *ids_or_labels, int64_t first,
                                         int64_t count, int32_t *out_numbers);

#endif
