// The parts of a rendered chat that the assistant wrote.
#ifndef STC_IO_TOKENIZER_CHAT_REPLIES_H
#define STC_IO_TOKENIZER_CHAT_REPLIES_H

#include "io/tokenizer/chat/layout.h"

// In order, and none is empty or overlaps another.
typedef STC_LIST(stc_text_range) stc_text_ranges;

// They are the template's `generation` blocks if it has any, and otherwise lie between the layout's
// delimiters. `scored` has a flag for each message, or is NULL for all of the assistant's.
STC_MUST_USE stc_status stc_find_replies(const stc_chat_renderer *renderer,
                                         const stc_chat_layout *layout, stc_chat_request request,
                                         const bool *scored, const stc_rendering *rendering,
                                         stc_heap *heap, stc_text_ranges *out_replies);

#endif
