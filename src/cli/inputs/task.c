#include "cli/inputs/task.h"

#include "cli/inputs/data.h"
#include "cli/inputs/source.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void task_ask(const settings *s, task_request *out_request, stc_language_model_options *options) {
    *out_request = (task_request){.task = s->task ? stc_find_task(s->task) : NULL};
    options->task = out_request->task;
    options->task_options = NULL;
}

// ---- Choosing ----

// Opening the data tells of whatever is wrong with it, in its turn.
static stc_status choose_for(const stc_language_model *model, const settings *s,
                             const stc_task **out_task) {
    stc_dataset_options files = data_file_options(s);
    stc_status status = stc_choose_task(model, s->data.items, s->data.count, &files, out_task);
    return stc_status_ignore(stc_status_ignore(status, STC_INVALID), STC_IO_FAILED);
}

// The first that was given, and belongs to a task other than `name`, which may be NULL.
static const option *option_of_other_task(const settings *s, const char *name) {
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (s->given[index] && each->task && (!name || strcmp(each->task, name) != 0))
            return each;
    }
    return NULL;
}

// The model is opened without its weights, since those may lack the head of its own task.
stc_status task_choose(const stc_group *world, settings *s, stc_language_model_options options) {
    const stc_task *task = NULL;
    if (s->task)
        return STC_OK;
    STC_TRY(choose_for(NULL, s, &task));
    if (!task && !option_of_other_task(s, NULL))
        return STC_OK;
    stc_language_model own = {0};
    stc_language_model_options shapes = {
        .without_weights = true, .base = options.base, .unchecked_base = true};
    STC_TRY(source_open_model(world, s->model, shapes, &own));
    stc_status status = choose_for(&own, s, &task);
    s->task = task->name;
    stc_language_model_close(&own);
    return status;
}

stc_status task_adopt(const stc_language_model *model, settings *s) {
    s->task = model->task->name;
    const option *idle = option_of_other_task(s, s->task);
    if (idle)
        return stc_fail(STC_INVALID, "--%s belongs to --task %s, but the task is %s; leave it out",
                        idle->name, idle->task, s->task);
    if (s->pack && model->task->format)
        return stc_fail(STC_INVALID,
                        "--pack joins records, but the task %s has one in each row; leave it out",
                        s->task);
    return STC_OK;
}

// ---- Words and limits ----

const char *task_unit(const stc_task *task) {
    return task->unit ? task->unit : "token";
}

stc_short_text task_format_no_targets(const stc_task *task) {
    stc_short_text words;
    snprintf(words.text, sizeof words.text, "no %s was scored%s", task_unit(task),
             task->format ? "" : ", since all are special ones");
    return words;
}

double task_loss_limit(const stc_language_model *model) {
    return model->task->unit ? 0 : 2 * log(fmax(2, (double)model->vocabulary));
}
