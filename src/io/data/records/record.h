// One record as tokens, whatever its format.
#ifndef STC_IO_DATA_RECORDS_RECORD_H
#define STC_IO_DATA_RECORDS_RECORD_H

#include "io/data/formats/layout.h"
#include "io/data/open_context.h"
#include "io/data/records/members.h"
#include "io/data/records/splitter.h"

// As in stc_dataset_visit.
typedef struct stc_record_visitor {
    bool (*visit)(stc_record *record, void *context);
    void *context;
    bool sees_columns; // as they are written, whatever the options' `columns` and `format`
    bool has_stopped;
} stc_record_visitor;

typedef struct stc_record_rules {
    const stc_dataset_options *options;
    stc_chat *chat;
    stc_status why_no_chat;
    bool has_template;           // though it may be one that we cannot lay out
    stc_row_layout layout;       // of the options' format, if they have one
    stc_record_visitor *visitor; // with one, records are only shown to it
} stc_record_rules;

// Clear them whether or not this succeeds.
STC_MUST_USE stc_status stc_record_rules_init(stc_record_rules *rules,
                                              const stc_dataset_options *options);
void stc_record_rules_clear(stc_record_rules *rules);

// Labels line up with ids, as in Hugging Face, and are STC_IGNORE where nothing is scored. Zero is
// an empty one.
typedef struct stc_encoded_record {
    stc_tokens ids, labels;
    stc_tokens ends;  // of its sequences, of which only a packed row has several
    bool has_lengths; // "seq_lengths" says that it is a packed row, even if it has only one

    // For a masked model: its masks are drawn anew in each epoch, and its labels mean nothing.
    bool dynamic_masks;

    // With a format, `ids` hold the row that these make, and there are no labels.
    stc_tokens tensors[STC_MOST_RECORD_TENSORS];
    int64_t targets;
    bool is_overlong;

    // Of this record and those before it.
    json_t *ignored;        // the set of keys that were not read
    int64_t longest_needed; // by a format's sequence that the row's limit bounds, before any cut
    bool has_chats;
} stc_encoded_record;

// Replaces what `record` held. Errors do not name the file or the place.
STC_MUST_USE stc_status stc_record_encode(const stc_record_rules *rules, stc_raw_record raw,
                                          stc_encoded_record *record);
void stc_encoded_record_clear(stc_encoded_record *record);

#endif
