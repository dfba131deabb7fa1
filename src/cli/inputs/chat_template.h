// --chat-template: the name of one of the library's templates, or a file. A file becomes the
// tokenizer's own template, and so is saved wherever that is.
#ifndef STC_CLI_INPUTS_CHAT_TEMPLATE_H
#define STC_CLI_INPUTS_CHAT_TEMPLATE_H

#include "cli/inputs/engine.h"

bool chat_template_is_file(const settings *s);

// As stc_chat_options takes it: NULL for the tokenizer's own.
const char *chat_template_name(const settings *s);

// For an engine that has just opened its tokenizer. A resumed run has the file in its step.
STC_MUST_USE stc_status chat_template_read(engine *e, const settings *s);

// Of a tokenizer's template, or 0 if it has none.
uint64_t chat_template_digest(const stc_tokenizer *tokenizer);

#endif
