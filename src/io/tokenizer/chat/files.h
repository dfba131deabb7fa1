// What a tokenizer's files give to a chat.
#ifndef STC_IO_TOKENIZER_CHAT_FILES_H
#define STC_IO_TOKENIZER_CHAT_FILES_H

#include "io/tokenizer/tokenizer.h"

#define STC_NAMED_TEMPLATES_FOLDER "additional_chat_templates"

// Moves the templates in the folder's additional_chat_templates into the config's list of named
// ones, which transformers reads too, so that they are saved with it. `*config` may be NULL.
STC_MUST_USE stc_status stc_gather_chat_templates(stc_tokenizer *tokenizer, const char *folder,
                                                  json_t **config);

// Adds the special tokens to `variables`, under the names that templates know them by. The template
// named "tool_use" is copied into the heap, or is NULL.
STC_MUST_USE stc_status stc_read_chat_settings(const stc_tokenizer *tokenizer, stc_heap *heap,
                                               json_t *variables, const char **out_for_tools);

#endif
