// One record as tokens, whatever its format.
#ifndef STC_IO_DATA_RECORDS_RECORD_H
#define STC_IO_DATA_RECORDS_RECORD_H

#include "io/data/open_context.h"
#include "io/data/records/members.h"
#include "io/data/records/splitter.h"

typedef struct stc_record_rules {
    const stc_dataset_options *options;
    stc_chat *chat;
    stc_status why_no_chat;
    bool has_template;    // though it may be one that we cannot lay out
    bool shows_reasoning; // the template does
} stc_record_rules;

// Clear them whether or not this succeeds.
STC_MUST_USE stc_status stc_record_rules_init(stc_record_rules *rules,
                                              const stc_dataset_options *options);
void stc_record_rules_clear(stc_record_rules *rules);

// Labels line up with ids, as in Hugging Face, and are STC_IGNORE where nothing is scored. Zero is
// an empty one.
typedef struct stc_record {
    stc_tokens ids, labels;
    stc_tokens ends;  // of its sequences, of which only a packed row has several
    bool has_lengths; // "seq_lengths" says that it is a packed row, even if it has only one

    // For a masked model: its masks are drawn anew in each epoch, and its labels mean nothing.
    bool dynamic_masks;

    // Of this record and those before it.
    json_t *ignored; // the set of keys that were not read
    bool has_chats;
} stc_record;

// Replaces what `record` held. Errors do not name the file or the place.
STC_MUST_USE stc_status stc_record_encode(const stc_record_rules *rules, stc_raw_record raw,
                                          stc_record *record);
void stc_record_clear(stc_record *record);

#endif
