// A conversation as data has it, checked, and put into the form that its template takes.
#ifndef STC_IO_TOKENIZER_CHAT_REQUEST_H
#define STC_IO_TOKENIZER_CHAT_REQUEST_H

#include "io/tokenizer/chat/render.h"

// The tools, the documents and the arguments may each be JSON in a string, and null or empty for
// none. The result has them parsed, and the same messages. Release it even if this fails.
STC_MUST_USE stc_status stc_chat_request_parse(stc_chat_request given,
                                               stc_chat_request *out_request);

// Replaces its messages with such as transformers hands to a template: with no null members, and
// their reasoning under both usual keys.
STC_MUST_USE stc_status stc_chat_request_adapt(stc_chat_request *request, stc_chat_dialect dialect);

// The key under which a message has its reasoning, or NULL.
const char *stc_reasoning_key(const json_t *message);

#endif
