// A language model's formats of record, and the keys that each cannot go on without honouring.
#ifndef STC_IO_DATA_RECORDS_FORMAT_H
#define STC_IO_DATA_RECORDS_FORMAT_H

#include <stagecoach/records.h>

#include "io/data/records/members.h"

// They are bits, so that sets of them can be named.
typedef enum stc_builtin_format {
    STC_NO_FORMAT = 0,
    STC_IDS_FORMAT = 1,
    STC_CHAT_FORMAT = 2, // "messages", "conversations", or a "prompt" that is a list
    STC_COMPLETION_FORMAT = 4,
    STC_TEXT_FORMAT = 8,
    STC_ALPACA_FORMAT = 16,
    STC_SEGMENTS_FORMAT = 32,
} stc_builtin_format;

typedef struct stc_keys_text {
    char text[256];
} stc_keys_text;

// What a record needs, for errors. A NULL format stands for all of the above.
stc_keys_text stc_needed_keys(const stc_record_format *format);
stc_keys_text stc_list_keys(json_t *object); // what one has
STC_MUST_USE stc_status stc_refuse_unknown_keys(json_t *object, const stc_record_format *format);

// Those by which 0 leaves a record out of the loss, and then NULL.
extern const char *const stc_record_weight_keys[];

// The first of the above that the keys allow, but a masked model takes a text before a chat.
stc_builtin_format stc_builtin_format_of(const stc_members *members, bool masked);

// Refuses a record of no format, or of one that the model cannot learn from, and one with a key
// that would change what is scored or seen and that the format's reader does not know.
STC_MUST_USE stc_status stc_check_record_keys(stc_members *members, stc_builtin_format format,
                                              bool masked);
STC_MUST_USE stc_status stc_check_turn_keys(const stc_members *turn);

// The same, of the keys that another format has not read, after it laid out replies as these do.
STC_MUST_USE stc_status stc_check_reply_keys(const stc_members *members, int formats);

#endif
