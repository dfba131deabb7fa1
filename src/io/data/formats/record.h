// A record while a format or a visitor reads it.
#ifndef STC_IO_DATA_FORMATS_RECORD_H
#define STC_IO_DATA_FORMATS_RECORD_H

#include "io/data/records/record.h"

struct stc_record {
    const stc_record_rules *rules;
    stc_members members;
    bool is_table_row; // so its keys are in lower case, and its values are cells
    int64_t line;
    const json_t *classes; // as in stc_raw_record
    stc_status status;
    stc_heap heap; // of what its calls give

    // Its ids and labels are scratch, until they take the row. A visitor's record makes none.
    stc_encoded_record *encoded;
    bool makes_row;
    int replies;        // the stc_builtin_format of each reply that was laid out
    int32_t nothing[1]; // for empty results to point to
};

// Each takes the object that `raw` holds or spells. The first leaves the row in `encoded`, as
// stored_row.h has it.
STC_MUST_USE stc_status stc_encode_in_format(const stc_record_rules *rules, stc_raw_record raw,
                                             json_t *object, stc_encoded_record *encoded);
STC_MUST_USE stc_status stc_show_to_visitor(const stc_record_rules *rules, stc_raw_record raw,
                                            json_t *object, stc_encoded_record *encoded);

// Whether an object has keys that the options' format takes, and whether any known format does.
bool stc_keys_suit_format(const stc_dataset_options *options, json_t *object, bool is_table_row);
bool stc_keys_are_known(const stc_dataset_options *options, json_t *object, bool is_table_row);

// Takes what came of checking an object's keys, and adds to a refusal the task that would take
// them, or else the way to rename them.
STC_MUST_USE stc_status stc_suggest_task(stc_status checked, const stc_dataset_options *options,
                                         json_t *object, bool is_table_row);

// ---- For the calls of records.h ----

// The record's own spelling of a key, which lives as long as it does, or else `key`.
const char *stc_record_own_key(const stc_record *record, const char *key);

// Takes a key's string, or its array, which a cell spells as JSON. Each gives NULL after an error.
json_t *stc_record_take_string(stc_record *record, const char *key);
json_t *stc_record_take_list(stc_record *record, const char *key);

// Zeroed memory in the record's heap, or NULL after an error.
void *stc_record_allocate(stc_record *record, int64_t count, size_t item_size);

// Checks what `encode` has made, cuts it, and puts it in `encoded`. An unscored row loses its
// targets.
STC_MUST_USE stc_status stc_record_finish_row(stc_record *record, bool scored);

#endif
