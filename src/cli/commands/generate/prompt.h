// A typed text as tokens, and the tokens that end what follows it.
#ifndef STC_CLI_COMMANDS_GENERATE_PROMPT_H
#define STC_CLI_COMMANDS_GENERATE_PROMPT_H

#include "cli/inputs/engine.h"

// Zero is an empty one.
typedef struct prompt {
    stc_tokens ids;
    stc_tokens stops;
    stc_chat *chat;        // once a chat has been laid out
    const char *stop_text; // the end of a turn, if the tokenizer has no one token for it
} prompt;

stc_chat_options prompt_chat_options(const settings *s);

// Unless that has been done, opens the template, and adds the end of its turns to the stops.
STC_MUST_USE stc_status prompt_open_chat(prompt *p, const engine *e, const settings *s);

typedef struct prompt_text {
    const char *text;
    int64_t size;
    const char *system; // may be NULL
} prompt_text;

// Appends its ids, under --chat as a user's turn that awaits its reply.
STC_MUST_USE stc_status prompt_encode_text(prompt *p, const engine *e, const settings *s,
                                           prompt_text given);

// The same for the text of the option `flag`.
STC_MUST_USE stc_status prompt_encode(prompt *p, const engine *e, const settings *s,
                                      const char *flag);

// Adds the tokenizer's end-of-text token to the stops, and those that the model's files name.
STC_MUST_USE stc_status prompt_add_stops(prompt *p, const engine *e, const settings *s);

bool prompt_stops_at(const prompt *p, int32_t token);

void prompt_clear(prompt *p);

#endif
