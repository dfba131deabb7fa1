// A conversation as the text that its template would render.
#ifndef STC_IO_TOKENIZER_CHAT_RENDER_H
#define STC_IO_TOKENIZER_CHAT_RENDER_H

#include "base/heap.h"
#include "io/text/buffer.h"
#include "io/tokenizer/chat/format.h"

// Set the first three, and leave the rest zero.
typedef struct stc_rendered_chat {
    const stc_chat_format *format;
    const char *begin_token; // or NULL
    const char *date;

    stc_buffer text;
    STC_LIST(int64_t) marks; // where each assistant's turn starts and stops being scored
    stc_heap heap;           // fails if the text does
} stc_rendered_chat;

// Clear it even if this fails.
STC_MUST_USE stc_status stc_render_chat(stc_rendered_chat *rendered, const stc_message *messages,
                                        int64_t count, bool generation_prompt);
void stc_rendered_chat_clear(stc_rendered_chat *rendered);

#endif
