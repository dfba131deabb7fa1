// What an engine's tokenizer and its weights must agree on: the meaning of each id.
#ifndef STC_CLI_INPUTS_VOCABULARY_H
#define STC_CLI_INPUTS_VOCABULARY_H

#include "cli/inputs/engine.h"

// Refuses a --tokenizer that gives any id to another token than the model's `own` does.
STC_MUST_USE stc_status vocabulary_check(const engine *e, const settings *s,
                                         const stc_tokenizer *own);

// Makes each of --add-tokens and each marker of --chat-template one token, in the engine's
// tokenizer and in its model, if it has one. `own` is the tokenizer that the weights were trained
// with, where
// --tokenizer has replaced it, and may be NULL. An engine that resumes, or keeps its tokens, takes
// only the markers that the weights know.
STC_MUST_USE stc_status vocabulary_add_tokens(engine *e, const settings *s,
                                              const stc_tokenizer *own);

// For an engine that trains on chats. Refuses a template whose end of a turn is several tokens,
// since the export would never stop. A resumed run has the tokens that it had, and gets a warning.
STC_MUST_USE stc_status vocabulary_check_end_of_turn(const engine *e, const settings *s);

#endif
