// The documents that records make, stored once and then read in any order. A record is one, unless
// it is split or was packed beforehand.
#ifndef STC_IO_DATA_RECORDS_STORE_H
#define STC_IO_DATA_RECORDS_STORE_H

#include "base/names.h"
#include "io/data/records/place.h"
#include "io/data/records/record.h"
#include "io/data/row_sums.h"
#include "io/data/spill.h"

// The last two are for the documents of a row that was packed beforehand.
typedef enum stc_document_placement {
    STC_ANY_ROW,
    STC_STARTS_ROW,
    STC_CONTINUES_ROW,
} stc_document_placement;

// Where a document's ids and labels lie among all of them.
typedef struct stc_record_entry {
    int64_t first;
    int32_t count;
    int16_t dynamic_masks; // as in stc_encoded_record
    int16_t placement;     // an stc_document_placement

    // The fingerprint covers the bytes before these.
    int64_t record; // the number of the one that it is from, among all that were read
    int64_t targets;
} stc_record_entry;

// Its inputs. A causal model's last token is only a target.
static inline int32_t stc_record_entry_length(stc_record_entry entry,
                                              const stc_dataset_options *options) {
    return entry.count ? entry.count - (!options->masked && !options->format) : 0;
}

// Zero is an empty set. cache/corpus_index.c must keep whatever reading the files sets.
typedef struct stc_records {
    stc_record_rules rules;
    stc_spill entries, ids, labels;
    int64_t count; // of documents
    int64_t read;  // of records, even those that were dropped
    int64_t tokens, targets;
    int64_t last_row;    // the length so far of the row that a packed record is filling
    int64_t longest_row; // before any packing of ours
    stc_record_place longest_place;
    stc_record_count overlong, continued, unscored, labelled, prepacked;
    stc_names ignored_keys;
    bool has_chats;

    // For a masked model: the targets that came with records, and those that the mask token hides.
    int64_t given_targets, hidden_targets;

    // For a format: the longest of each of its lengths.
    stc_row_widths widths;
    int64_t longest_needed;     // as in stc_encoded_record
    stc_length_classes sources; // of any STC_SOURCE_LENGTHS
} stc_records;

// What stc_encoded_record holds, wherever it lies.
typedef struct stc_record_view {
    int32_t *ids, *labels; // never NULL
    const int32_t *ends;
    int64_t count, sequences, targets;
    bool dynamic_masks, has_lengths, is_overlong;
} stc_record_view;

// Counts one more of a kind, whose first place then lives in `heap`.
void stc_count_record(stc_record_count *kind, stc_heap *heap, stc_record_place place);

// Stores its documents, or what the options leave of them if it is overlong, and may overwrite it.
// The rules must have been set. What is said of the records lives in `heap`.
STC_MUST_USE stc_status stc_records_add(stc_records *records, stc_heap *heap,
                                        stc_record_place place, stc_record_view record);

// Adds the keys of an object, which may be NULL, to the ignored ones.
STC_MUST_USE stc_status stc_records_ignore(stc_records *records, stc_heap *heap, json_t *keys);

void stc_records_clear(stc_records *records);

// Several threads may call these at once.
STC_MUST_USE stc_status stc_records_find(const stc_records *records, int64_t first, int64_t count,
                                         stc_record_entry *out_entries);
STC_MUST_USE stc_status stc_records_read(const stc_spill *ids_or_labels, int64_t first,
                                         int64_t count, int32_t *out_numbers);

#endif
