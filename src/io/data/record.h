// One JSON record as tokens: {"input_ids"}, {"messages"}, {"conversations"},
// {"prompt", "completion"} or {"text"}, whichever it has first in that order.
#ifndef STC_IO_DATA_RECORD_H
#define STC_IO_DATA_RECORD_H

#include "io/data/intake.h"
#include "io/data/splitter.h"

typedef struct stc_record_rules {
    const stc_dataset_options *options;
    stc_chat *chat;
    stc_status why_no_chat;
} stc_record_rules;

// Labels line up with ids, as in Hugging Face, and are STC_IGNORE where nothing is scored.
typedef struct stc_record {
    stc_tokens ids, labels;
    bool drawn; // for a masked model: its masks are still to be drawn, and its labels mean nothing
} stc_record;

// Replaces what `record` held. Errors do not name the file or the place.
STC_MUST_USE stc_status stc_record_encode(const stc_record_rules *rules, stc_raw_record raw,
                                          stc_record *record);

#endif
