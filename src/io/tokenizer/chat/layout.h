// Where a template starts and ends the assistant's turns, as it shows on a few chats of our own.
#ifndef STC_IO_TOKENIZER_CHAT_LAYOUT_H
#define STC_IO_TOKENIZER_CHAT_LAYOUT_H

#include "base/heap.h"
#include "io/tokenizer/chat/render.h"

enum { STC_MOST_DELIMITERS = 8 };

typedef struct stc_delimiter {
    stc_view text; // with a zero after it
    bool opens;    // it comes before a reply, and is not scored. Otherwise it is a reply's end
} stc_delimiter;

// Zero is an empty one.
typedef struct stc_chat_layout {
    stc_heap heap;
    stc_chat_dialect dialect;
    stc_delimiter delimiters[STC_MOST_DELIMITERS];
    int count;
    bool is_open_ended;       // only the next turn's header ends a reply, as under GLM
    bool omits_second_header; // a reply that follows a reply has none, as under Gemma 4
    bool omits_last_end;      // nothing follows a chat's last reply
    stc_view header;          // of a reply to a question
    const char *end_of_turn;  // of the last reply, or NULL
    const char *end_of_calls; // or NULL if they end as other replies do
    stc_view sample;          // the text of a plain chat
    stc_status why_unknown;   // the delimiters could not be found
} stc_chat_layout;

// Fails only for want of memory. `arguments` may be NULL. Clear the layout even if it fails.
STC_MUST_USE stc_status stc_chat_layout_learn(const stc_chat_renderer *renderer, json_t *arguments,
                                              stc_chat_layout *layout);
void stc_chat_layout_clear(stc_chat_layout *layout);

#endif
