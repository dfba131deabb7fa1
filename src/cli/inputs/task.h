// --task: which one a command runs, the options that belong to it, and its words.
#ifndef STC_CLI_INPUTS_TASK_H
#define STC_CLI_INPUTS_TASK_H

#include "cli/options/options.h"

// What a model is opened with. It must outlive the model.
typedef struct task_request {
    const stc_task *task; // NULL for the model's own
} task_request;

// Asks for the task of `s`, if that has been resolved, and with its options.
void task_ask(const settings *s, task_request *out_request, stc_language_model_options *options);

// Resolves --task where the records or an option have a say, and otherwise leaves it to the model.
// `options` are those that the model will be opened with. It waits for no other rank.
STC_MUST_USE stc_status task_choose(const stc_group *world, settings *s,
                                    stc_language_model_options options);

// Makes the open model's task that of `s`, and refuses the options that it has no use for.
STC_MUST_USE stc_status task_adopt(const stc_language_model *model, settings *s);

// What the loss is a mean over, as "token".
const char *task_unit(const stc_task *task);

// The error of an evaluation that counted none of them.
stc_short_text task_format_no_targets(const stc_task *task);

// For the run's options. Twice the loss of guessing, where that is known.
double task_loss_limit(const stc_language_model *model);

#endif
