// A task is what a language model learns: the batch's tensors, how a record becomes a row of them,
// and a head with its loss and metrics. It is one constant descriptor, and the built-in ones use
// this same struct. Give one to stc_language_model_open.
#ifndef STAGECOACH_TASK_H
#define STAGECOACH_TASK_H

#include <stagecoach/backbone.h>
#include <stagecoach/dataset.h>

STC_BEGIN_DECLARATIONS

struct stc_language_model;

typedef struct stc_task {
    const char *name;
    unsigned backbones; // the stc_backbone_kind bits that it suits; all

    // Its context is the stc_language_model. NULL for a language model's rows.
    const stc_record_format *format;
    bool padding_free; // its head gives the same loss where those rows lie end to end

    // What a row is called, as "pair", if the loss is a mean over rows. NULL for the mean
    // cross-entropy of tokens, which has a perplexity.
    const char *unit;

    // The dropout rates of the config and of an adapter are not used, unless the options replace
    // them. The config keeps its own for the export.
    bool without_dropout;

    // The command's default rates for loaded weights, and for an adapter; language modeling's.
    double fine_tuning_rate, adapter_rate;

    // How transformers' classes with this head end, as "ForSequenceClassification". NULL for the
    // class of the family's language model.
    const char *class_suffix;
    const char *peft_task_type; // of an adapter; none, and PEFT is given the class
    const char *dropout_key;    // in the config, of a rate that only its head has; none

    // Runs once, on the config as its source has it, and writes there what `add_head` and an export
    // need. It may be NULL.
    stc_status (*configure)(struct stc_language_model *language_model);

    // Appends the layers that follow the backbone to the language model's `model`, with their
    // parameters. Those that are `optional` start fresh if the source lacks them, and are trained
    // whole under LoRA. It runs again whenever the model is built again, as for an adapter.
    void (*add_head)(struct stc_language_model *language_model);
} stc_task;

// The built-in tasks, and then NULL.
const stc_task *const *stc_tasks(void);

// NULL if no built-in task has that name.
const stc_task *stc_find_task(const char *name);

// The task for some files of data, and a model that was opened with none and needs no weights. One
// whose source has a task's own head keeps that task. Otherwise it is a task that suits the
// backbone, is no kind of backbone's default and takes the keys of one of the first 100 records, or
// else the model's own. The earlier record wins, and then the later task. With a NULL model it is
// such a task for any backbone, or NULL. The options choose the files, and may be NULL. After a
// failure, the task is as for no files.
STC_MUST_USE stc_status stc_choose_task(const struct stc_language_model *language_model,
                                        const char *const *paths, int path_count,
                                        const stc_dataset_options *options,
                                        const stc_task **out_task);

// For a data set's `other_task`: the name of the built-in task that best takes a record's keys,
// unless that is the model's. The model may be NULL.
const char *stc_other_task(const stc_record *record, const void *language_model);

// For `add_head`: declares the parameters of the model's own language head, which are loaded with
// the backbone's.
stc_language_head stc_add_language_head(struct stc_language_model *language_model);

// The token that a batch is padded with in transformers: the config's, or else the tokenizer's, or
// else its end of text. STC_NO_TOKEN if there is none.
int32_t stc_padding_token(const struct stc_language_model *language_model,
                          const stc_tokenizer *tokenizer);

STC_END_DECLARATIONS

#endif
