// An adapter's task, and the head of it that the adapter trains whole. PEFT saves no labels, so
// ours lie in adapter_base.json.
#include "models/adapter/adapter.h"

#include "models/heads.h"

#include <stagecoach/classify.h>

#include <stdio.h>
#include <string.h>

static const stc_parameter_info *info_of(const stc_language_model *merged,
                                         const stc_adaptation *of) {
    return stc_model_parameter(merged->model,
                               stc_model_find_parameter(merged->model, of->name.text));
}

void stc_train_head(const stc_language_model *merged) {
    const stc_adapter *adapter = merged->adapter;
    for (stc_adaptation *each = adapter->adaptations; each < adapter->adaptations + adapter->count;
         each++) {
        const stc_parameter_info *info = info_of(merged, each);
        each->is_whole = each->is_trained =
            info->options.optional &&
            !(stc_is_of_base_model(merged, info->name) && stc_base_has(adapter, info));
    }
}

stc_status stc_check_head_is_whole(const stc_language_model *merged) {
    const stc_adapter *adapter = merged->adapter;
    for (const stc_adaptation *each = adapter->adaptations;
         each < adapter->adaptations + adapter->count; each++)
        if (!each->is_whole && !stc_base_has(adapter, info_of(merged, each)))
            return stc_fail(STC_INVALID, "neither has %s, which the task %s needs", each->name.text,
                            merged->task->name);
    return STC_OK;
}

// ---- The task ----

static bool is_of_type(const stc_task *task, const char *type) {
    return task->peft_task_type && strcmp(task->peft_task_type, type) == 0;
}

stc_status stc_adapter_task(const stc_adapter *adapter, const stc_task *asked,
                            const stc_task **out_task) {
    const char *type = stc_config_string(adapter->peft, "task_type", NULL);
    *out_task = asked;
    if (!type || (asked && is_of_type(asked, type)))
        return stc_config_status(adapter->peft);
    const stc_task *const *own = stc_tasks();
    while (*own && !is_of_type(*own, type))
        own++;
    if (!*own)
        stc_config_refuse(adapter->peft, "task_type", "no task of this version has that type");
    else if (asked)
        stc_config_refuse(adapter->peft, "task_type",
                          "the task is %s; for that, merge the adapter into its base first",
                          asked->name);
    *out_task = *own;
    return stc_config_status(adapter->peft);
}

// ---- Labels ----

// Copies a config's id2label, and gives how many there are.
static int copy_labels(stc_config *from, stc_config *labels) {
    int count = 0;
    for (;; count++) {
        stc_name key;
        snprintf(key.text, sizeof key.text, "id2label.%d", count);
        const char *name = stc_config_string(from, key.text, NULL);
        if (!name)
            return count;
        stc_config_set_string(labels, strchr(key.text, '.') + 1, name);
    }
}

// The outputs of the head in the adapter's file, or 0.
static int64_t count_outputs(const stc_adapter *adapter) {
    stc_type type;
    bool has_head = stc_peft_find_whole(adapter, "classifier.weight", &type) ||
                    stc_peft_find_whole(adapter, "score.weight", &type);
    return has_head && type.axes == 2 && type.shape[0] <= STC_MOST_LABELS ? type.shape[0] : 0;
}

stc_status stc_adapter_labels(const stc_adapter *adapter, stc_config **out_labels) {
    *out_labels = NULL;
    int64_t outputs = count_outputs(adapter);
    if (!outputs && !stc_config_has(adapter->record, "id2label"))
        return STC_OK;
    STC_TRY(stc_config_parse("id2label", "{}", out_labels));
    for (int index = copy_labels(adapter->record, *out_labels); index < outputs; index++) {
        stc_name name;
        snprintf(name.text, sizeof name.text, "LABEL_%d", index);
        stc_config_set_string(*out_labels, strchr(name.text, '_') + 1, name.text);
    }
    return STC_OK;
}

stc_status stc_write_labels(const stc_language_model *language_model, stc_config *record) {
    if (!language_model->task->class_suffix)
        return STC_OK;
    stc_config *labels = NULL;
    STC_TRY(stc_config_parse("id2label", "{}", &labels));
    if (copy_labels(language_model->config, labels))
        stc_config_set_object(record, "id2label", labels);
    stc_config_destroy(labels);
    return STC_OK;
}
