// The heads that a file of weights has, beside the one that the model's task needs.
#ifndef STC_MODELS_HEADS_H
#define STC_MODELS_HEADS_H

#include <stagecoach/language_model.h>

// Fails if the open file at `path` lacks the language head that the task needs, and names the one
// that it has.
STC_MUST_USE stc_status stc_check_language_head(const stc_language_model *opened, const char *path);

// For a task that has a class of its own: fails unless the file has that head just if its config
// says so.
STC_MUST_USE stc_status stc_check_task_head(const stc_language_model *opened, const char *path);

// Whether a stored tensor belongs to the family's language head.
bool stc_is_of_language_head(const stc_language_model *opened, const char *name);

// Whether a parameter of the task's head is one that the family's base model has too, as BERT's
// pooler.
bool stc_is_of_base_model(const stc_language_model *opened, const char *name);

#endif
