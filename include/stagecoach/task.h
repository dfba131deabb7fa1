// A task is what a language model learns: the batch's tensors, how a record becomes a row of them,
// and a head with its loss and metrics. It is one constant descriptor, and the built-in ones use
// this same struct. Give one to stc_language_model_open.
#ifndef STAGECOACH_TASK_H
#define STAGECOACH_TASK_H

#include <stagecoach/backbone.h>
#include <stagecoach/records.h>

STC_BEGIN_DECLARATIONS

struct stc_language_model;

typedef struct stc_task {
    const char *name;
    unsigned backbones; // the stc_backbone_kind bits that it suits; all

    // Its context is the stc_language_model. NULL for a language model's rows.
    const stc_record_format *format;

    // How transformers' classes with this head end, as "ForSequenceClassification". NULL for the
    // class of the family's language model.
    const char *class_suffix;
    const char *peft_task_type; // of an adapter; none, and PEFT is given the class

    // Runs once, on the config as its source has it, and writes there what `add_head` and an export
    // need. Errors stay in the config. It may be NULL.
    void (*configure)(struct stc_language_model *language_model);

    // Appends the layers that follow the backbone to the language model's `model`, with their
    // parameters. Those that are `optional` start fresh if the source lacks them, and are trained
    // whole under LoRA. It runs again whenever the model is built again, as for an adapter.
    void (*add_head)(struct stc_language_model *language_model);
} stc_task;

// The built-in tasks, and then NULL.
const stc_task *const *stc_tasks(void);

// NULL if no built-in task has that name.
const stc_task *stc_find_task(const char *name);

// For `add_head`: declares the parameters of the model's own language head, which are loaded with
// the backbone's.
stc_language_head stc_add_language_head(struct stc_language_model *language_model);

STC_END_DECLARATIONS

#endif
