// The built-in tasks. Each is one entry of the table in tasks.c.
#ifndef STC_TASKS_TASKS_H
#define STC_TASKS_TASKS_H

#include <stagecoach/language_model.h>

extern const stc_task stc_causal_task, stc_masked_task, stc_seq2seq_task, stc_classify_task,
    stc_dpo_task;

// Adds the language head, with the mean cross-entropy of STC_TARGETS.
void stc_add_language_modeling_head(stc_language_model *language_model);

#endif
