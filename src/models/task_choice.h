// Which task a model is opened for, and the class of transformers that names it in a config.
#ifndef STC_MODELS_TASK_CHOICE_H
#define STC_MODELS_TASK_CHOICE_H

#include <stagecoach/ext/architecture.h>

// Sets the task of a model that has its family and its config. It refuses one that does not suit.
STC_MUST_USE stc_status stc_set_task(const char *source, const stc_language_model_options *options,
                                     stc_language_model *opened);

// Names the class of the model's family and task in its config.
void stc_write_class(stc_language_model *opened);

#endif
