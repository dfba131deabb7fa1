// --task: which one a command runs, the options that belong to it, and its words.
#ifndef STC_CLI_INPUTS_TASK_H
#define STC_CLI_INPUTS_TASK_H

#include "cli/options/options.h"

// What a model is opened with. Zero is an empty one. Release it after the model is closed.
typedef struct task_request {
    const stc_task *task; // NULL for the model's own
    stc_classify_options classify;
    char *label_text;         // that its labels point into,
    stc_config *saved_config; // or this
    stc_dpo_options dpo;
} task_request;

// Asks for the task of `s`, if that has been resolved, and with its options. A fresh head gets the
// labels of the step that is resumed, unless that is NULL.
STC_MUST_USE stc_status task_ask(const settings *s, const stc_saved *resumed, task_request *request,
                                 stc_language_model_options *options);
void task_release(task_request *request);

// Opens a source for the task of `s`, only to take its fingerprint.
STC_MUST_USE stc_status task_fingerprint_source(const stc_group *world, const settings *s,
                                                const char *source, const stc_saved *saved,
                                                const stc_saved *resumed, uint64_t *out_digest);

// Resolves --task where the records or an option have a say, and otherwise leaves it to the model.
// `options` are those that the model will be opened with. It waits for no other rank.
STC_MUST_USE stc_status task_choose(const stc_group *world, settings *s,
                                    stc_language_model_options options);

// Makes the open model's task that of `s`, and refuses the options that it has no use for.
STC_MUST_USE stc_status task_adopt(const stc_language_model *model, settings *s);

// Its name, and of a classifier the head and its labels.
stc_path task_describe(const stc_language_model *model);

// What the loss is a mean over, as "token".
const char *task_unit(const stc_task *task);

// The error of an evaluation that counted none of them.
stc_short_text task_format_no_targets(const stc_task *task);

// For the run's options. Twice the loss of guessing, where that is known.
double task_loss_limit(const stc_language_model *model);

#endif
