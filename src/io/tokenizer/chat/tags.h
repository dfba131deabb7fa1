// Numbers that are put into a chat's texts, and found again in what a template makes of them.
#ifndef STC_IO_TOKENIZER_CHAT_TAGS_H
#define STC_IO_TOKENIZER_CHAT_TAGS_H

#include "io/text/buffer.h"
#include "io/tokenizer/chat/markers.h"

// A tag is a key and then its number, all in digits, which no escaping or change of case alters.
typedef struct stc_tag_key {
    char digits[11];
} stc_tag_key;

// One that the text lacks.
stc_tag_key stc_choose_tag_key(stc_view text);

STC_MUST_USE stc_status stc_put_tag(stc_buffer *out, const stc_tag_key *key, int number);

// Steps over the next tag, and gives its number and what lay before it. With none, it gives -1.
int stc_take_tag(stc_view *text, const stc_tag_key *key, stc_view *out_before);

#endif
