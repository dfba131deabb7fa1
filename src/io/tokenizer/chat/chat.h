// What a chat holds, and what the readers of records ask of one.
#ifndef STC_IO_TOKENIZER_CHAT_CHAT_H
#define STC_IO_TOKENIZER_CHAT_CHAT_H

#include <stagecoach/chat.h>

#include "io/tokenizer/chat/families.h"

typedef struct stc_chat_template {
    stc_chat_renderer renderer;
    stc_chat_layout layout; // with no arguments
    stc_status why_unusable;
} stc_chat_template;

struct stc_chat {
    const stc_tokenizer *tokenizer;
    stc_heap heap;
    json_t *variables;
    stc_chat_template usual;
    stc_chat_template for_tools;   // zero unless the tokenizer has one named "tool_use"
    const stc_chat_family *family; // or NULL
    STC_LIST(const char *) markers;
    bool is_own; // the tokenizer's
    char date[64];
};

// As stc_chat_encode. The request is as stc_chat_request_parse takes it. `scored` has a flag for
// each message, or is NULL for all of the assistant's.
STC_MUST_USE stc_status stc_chat_encode_request(const stc_chat *chat, stc_chat_request request,
                                                const bool *scored, stc_tokens *tokens,
                                                stc_tokens *labels);

// Whether a template reads a variable of this name.
bool stc_chat_reads(const stc_chat *chat, const char *variable);

// Whether a template has this word in it. One that does not has no use for such a key.
bool stc_chat_mentions(const stc_chat *chat, const char *word);

#endif
