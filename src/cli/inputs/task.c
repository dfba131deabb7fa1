#include "cli/inputs/task.h"

#include "cli/inputs/data.h"
#include "cli/inputs/fingerprint.h"
#include "cli/inputs/source.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Asking ----

static char *without_spaces(char *name) {
    for (size_t length = strlen(name); length && strchr(" \t", name[length - 1]);)
        name[--length] = '\0';
    return name + strspn(name, " \t");
}

static stc_status split_labels(const char *list, task_request *request) {
    const char **labels = (const char **)calloc(strlen(list) + 1, sizeof *labels);
    request->classify.labels = labels;
    request->label_text = strdup(list);
    if (!labels || !request->label_text)
        return stc_out_of_memory();
    for (char *rest = request->label_text; rest;)
        labels[request->classify.label_count++] = without_spaces(strsep(&rest, ","));
    return STC_OK;
}

// NULL past the last.
static const char *label_at(stc_config *config, int index) {
    char key[32];
    snprintf(key, sizeof key, "id2label.%d", index);
    return stc_config_string(config, key, NULL);
}

static int count_labels(stc_config *config) {
    int count = 0;
    while (label_at(config, count))
        count++;
    return count;
}

// The step's head was trained for these, whatever the data has by now.
static stc_status take_saved_labels(const stc_saved *step, task_request *request) {
    const char *folder = stc_saved_attachments(step);
    stc_path path;
    STC_TRY(stc_path_join(
        folder, stc_path_holds(folder, STC_ADAPTER_BASE) ? STC_ADAPTER_BASE : "config.json",
        &path));
    STC_TRY(stc_config_read(path.text, &request->saved_config));
    int count = count_labels(request->saved_config);
    const char **labels = (const char **)calloc((size_t)count + 1, sizeof *labels);
    if (!labels)
        return stc_out_of_memory();
    for (int index = 0; index < count; index++)
        labels[index] = label_at(request->saved_config, index);
    request->classify = (stc_classify_options){labels, count, .only_if_fresh = true};
    return STC_OK;
}

stc_status task_ask(const settings *s, const stc_saved *resumed, task_request *request,
                    stc_language_model_options *options) {
    task_release(request);
    options->task = request->task = s->task ? stc_find_task(s->task) : NULL;
    request->dpo.beta = s->dpo_beta;
    options->task_options = s->task && strcmp(s->task, "dpo") == 0 ? &request->dpo : NULL;
    if (!s->task || strcmp(s->task, "classify") != 0)
        return STC_OK;
    request->classify = (stc_classify_options){
        .data = s->data.items, .data_count = s->data.count, .data_options = data_file_options(s)};
    options->task_options = &request->classify;
    if (s->labels)
        return split_labels(s->labels, request);
    return resumed ? take_saved_labels(resumed, request) : STC_OK;
}

void task_release(task_request *request) {
    free((void *)request->classify.labels);
    free(request->label_text);
    stc_config_destroy(request->saved_config);
    *request = (task_request){0};
}

stc_status task_fingerprint_source(const stc_group *world, const settings *s, const char *source,
                                   const stc_saved *saved, const stc_saved *resumed,
                                   uint64_t *out_digest) {
    stc_language_model_options options = {
        .saved = saved, .base = s->base_model, .unchecked_base = true};
    task_request request = {0};
    stc_language_model model = {0};
    stc_status status = task_ask(s, resumed, &request, &options);
    if (!status)
        status = source_open_model(world, source, options, &model);
    if (!status)
        status = fingerprint_model(&model, out_digest);
    stc_language_model_close(&model);
    task_release(&request);
    return status;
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
    bool would_score_a_fresh_head = s->only_scores && task->class_suffix && !own.source_has_head;
    s->task = would_score_a_fresh_head ? own.task->name : task->name;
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

stc_path task_describe(const stc_language_model *model) {
    enum { MOST_NAMED = 8 };
    stc_path words;
    int count = model->task->class_suffix ? count_labels(model->config) : 0;
    char *end = words.text, *limit = words.text + sizeof words.text;
    end += snprintf(end, (size_t)(limit - end), "%s", model->task->name);
    if (count)
        end += snprintf(end, (size_t)(limit - end), ", with %s head for %s",
                        model->source_has_head ? "its" : "a fresh",
                        count > 1 ? "the classes" : "the score");
    for (int index = 0; index < count && index < MOST_NAMED; index++) {
        const char *name = label_at(model->config, index);
        end += snprintf(end, (size_t)(limit - end), "%s %s", index ? "," : "",
                        strlen(name) < 128 ? name : "...");
    }
    if (count > MOST_NAMED)
        snprintf(end, (size_t)(limit - end), " and %d more", count - MOST_NAMED);
    return words;
}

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
