// The forms of record, and the keys that each cannot go on without honouring.
#ifndef STC_IO_DATA_RECORDS_FORMAT_H
#define STC_IO_DATA_RECORDS_FORMAT_H

#include "io/data/records/members.h"

// They are bits, so that sets of them can be named.
typedef enum stc_form {
    STC_NO_FORM = 0,
    STC_IDS_FORM = 1,
    STC_CHAT_FORM = 2, // "messages", "conversations", or a "prompt" that is a list
    STC_COMPLETION_FORM = 4,
    STC_TEXT_FORM = 8,
    STC_ALPACA_FORM = 16,
    STC_SEGMENTS_FORM = 32,
} stc_form;

// What a record needs, for errors.
extern const char stc_known_forms[];

// The first of the above that the keys allow, but a masked model takes a text before a chat.
stc_form stc_form_of(const stc_members *members, bool masked);

// Refuses a record of no form, or of one that the model cannot learn from, and one with a key that
// would change what is scored or seen and that the form's reader does not know.
STC_MUST_USE stc_status stc_form_check(stc_members *members, stc_form form, bool masked);
STC_MUST_USE stc_status stc_form_check_turn(const stc_members *turn);

#endif
