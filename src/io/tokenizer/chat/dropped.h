// Many templates say nothing of tools, and a model would then learn replies without their cause.
#ifndef STC_IO_TOKENIZER_CHAT_DROPPED_H
#define STC_IO_TOKENIZER_CHAT_DROPPED_H

#include "io/tokenizer/chat/render.h"

// Refuses a request that has a tool, a call, a result or a document which the template leaves out.
// One that never reads `tools` shows them to the model at no time, so those are no loss.
// `text` is what the request gives.
STC_MUST_USE stc_status stc_check_nothing_is_dropped(const stc_chat_renderer *renderer,
                                                     stc_chat_request request, stc_view text);

#endif
