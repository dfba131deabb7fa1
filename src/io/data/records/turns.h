// The turns of a record, as the messages that a chat template is given.
#ifndef STC_IO_DATA_RECORDS_TURNS_H
#define STC_IO_DATA_RECORDS_TURNS_H

#include "io/data/records/encoders.h"
#include "io/tokenizer/chat/render.h"

typedef struct stc_conversation {
    const stc_record_rules *rules;
    stc_encoded_record *record;
    stc_heap heap;
    stc_chat_request request; // of which it owns the messages
    STC_LIST(bool) scored;    // for each message
} stc_conversation;

// Appends a message for each. Without `may_score` none is scored.
STC_MUST_USE stc_status stc_read_turns(stc_conversation *c, stc_turns turns, bool may_score);

// Whether two messages say the same.
bool stc_same_turn(const stc_conversation *c, const json_t *a, const json_t *b);

#endif
