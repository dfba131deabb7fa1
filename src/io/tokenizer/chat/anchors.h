// Which message a place in a rendered chat came from. The chat is rendered again with a number
// within each of its texts, and that counts only if it gives the same text but for the numbers.
#ifndef STC_IO_TOKENIZER_CHAT_ANCHORS_H
#define STC_IO_TOKENIZER_CHAT_ANCHORS_H

#include "io/tokenizer/chat/layout.h"

enum { STC_NO_MESSAGE = -1 }; // of what comes from the tools, the documents or the arguments

typedef struct stc_anchor {
    int64_t at; // the byte before this offset came from the message
    int message;
    bool is_empty; // that byte only follows the place of an empty text, which is no reply
} stc_anchor;

typedef struct stc_anchors {
    STC_LIST(stc_anchor) list; // in the order of the text
    bool are_complete;         // every message that has any text got one
} stc_anchors;

// There is one within each of the layout's delimiters that the request itself spells. `layout` may
// be NULL, and `text` is what the request gives.
STC_MUST_USE stc_status stc_find_anchors(const stc_chat_renderer *renderer,
                                         const stc_chat_layout *layout, stc_chat_request request,
                                         stc_view text, stc_heap *heap, stc_anchors *out_anchors);

#endif
