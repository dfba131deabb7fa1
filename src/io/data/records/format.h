// The formats of record, and the keys that each cannot go on without honouring.
#ifndef STC_IO_DATA_RECORDS_FORMAT_H
#define STC_IO_DATA_RECORDS_FORMAT_H

#include "io/data/records/members.h"

// They are bits, so that sets of them can be named.
typedef enum stc_record_format {
    STC_NO_FORMAT = 0,
    STC_IDS_FORMAT = 1,
    STC_CHAT_FORMAT = 2, // "messages", "conversations", or a "prompt" that is a list
    STC_COMPLETION_FORMAT = 4,
    STC_TEXT_FORMAT = 8,
    STC_ALPACA_FORMAT = 16,
    STC_SEGMENTS_FORMAT = 32,
} stc_record_format;

// What a record needs, for errors.
extern const char stc_known_formats[];

// The first of the above that the keys allow, but a masked model takes a text before a chat.
stc_record_format stc_record_format_of(const stc_members *members, bool masked);

// Refuses a record of no format, or of one that the model cannot learn from, and one with a key
// that would change what is scored or seen and that the format's reader does not know.
STC_MUST_USE stc_status stc_check_record_keys(stc_members *members, stc_record_format format,
                                              bool masked);
STC_MUST_USE stc_status stc_check_turn_keys(const stc_members *turn);

#endif
