// Prompts that are continued side by side, a token at a time.
#ifndef STC_CLI_COMMANDS_GENERATE_BATCH_H
#define STC_CLI_COMMANDS_GENERATE_BATCH_H

#include "cli/commands/generate/prompts.h"
#include "cli/commands/generate/reply.h"

typedef struct continuation {
    stc_tokens ids; // the prompt's, and then the new ones
    int64_t prompt_length;
    int64_t fed;  // of the ids
    uint64_t key; // of its draws
    stc_decoder *decoder;
    reply reply;
    bool ended; // by a token or a text that stops it
} continuation;

// Zero but for what it borrows is a closed one.
typedef struct batch {
    const settings *settings;
    const engine *engine;
    const prompts *prompts;
    stc_generation *generation;
    continuation *rows;  // --batch-size of them
    stc_token_run *runs; // one for each row
    int64_t count;       // of the rows that have a prompt
} batch;

// Makes its generation, for the caller to start.
STC_MUST_USE stc_status batch_open(batch *b);

// Gives the rows the prompts from `first` on.
STC_MUST_USE stc_status batch_fill(batch *b, int64_t first);

bool batch_has_ended(const batch *b);

// Every rank calls it, and gets the same tokens. Each row that has not ended gains one, and its
// reply the characters that are then whole.
STC_MUST_USE stc_status batch_add_tokens(batch *b);

// Gives the replies what is left of their text.
STC_MUST_USE stc_status batch_finish(batch *b);

void batch_close(batch *b);

#endif
