// The heads of other tasks that a file of weights may have.
#ifndef STC_MODELS_HEADS_H
#define STC_MODELS_HEADS_H

#include <stagecoach/language_model.h>

// Fails if the open file at `path` lacks the language model's head, and names the one that it has.
STC_MUST_USE stc_status stc_check_head(const stc_language_model *opened, const char *path);

#endif
