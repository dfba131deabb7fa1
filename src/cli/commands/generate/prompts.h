// The prompts that `generate` is given, as the model will see them: one that is typed, or a file.
#ifndef STC_CLI_COMMANDS_GENERATE_PROMPTS_H
#define STC_CLI_COMMANDS_GENERATE_PROMPTS_H

#include "cli/commands/generate/prompt.h"

#include <stagecoach/ext/architecture.h>

// Zero is an empty list.
typedef struct prompts {
    prompt current;       // which also has what ends a text
    stc_tokens ids, ends; // of all, one after another
    json_t *texts;        // of each; null for a list of turns
    int64_t longest;
    int64_t overlong; // those of which the model sees only a part
} prompts;

// An encoder takes the prompt, and the new tokens then begin a text of their own.
static inline bool has_encoder(const engine *e) {
    return e->language_model.architecture->kind == STC_ENCODER_DECODER;
}

// Takes --prompt or --prompts. A file that starts with a list of turns implies --chat.
STC_MUST_USE stc_status prompts_read(prompts *p, const engine *e, settings *s);

stc_token_run prompts_at(const prompts *p, int64_t index);

void prompts_warn_of_overlong(const prompts *p, const engine *e, const settings *s);

void prompts_clear(prompts *p);

#endif
