#include "models/task_choice.h"

#include "models/families/architecture.h"

#include <stdio.h>
#include <string.h>

static bool suits(const stc_task *task, const stc_architecture *architecture) {
    return !task->backbones || (task->backbones & architecture->kind);
}

static bool names_class_of(stc_config *config, const stc_task *task) {
    const char *key = "architectures.0";
    return stc_config_kind_of(config, "architectures") == STC_CONFIG_ARRAY &&
           stc_config_kind_of(config, key) == STC_CONFIG_STRING &&
           stc_ends_with_any(stc_config_string(config, key, ""),
                             (const char *const[]){task->class_suffix, NULL});
}

static const stc_task *default_task(const stc_language_model *opened) {
    const stc_task *first = NULL;
    for (const stc_task *const *each = stc_tasks(); *each; each++) {
        if (names_class_of(opened->config, *each))
            return *each;
        if (!first && suits(*each, opened->architecture))
            first = *each;
    }
    return first;
}

static stc_status refuse_task(const char *source, const stc_language_model *opened) {
    char suited[128] = "";
    for (const stc_task *const *each = stc_tasks(); *each; each++) {
        size_t length = strlen(suited);
        if (suits(*each, opened->architecture))
            snprintf(suited + length, sizeof suited - length, "%s%s", length ? ", " : "",
                     (*each)->name);
    }
    return stc_fail(STC_INVALID, "%s is a %s model, which cannot take the task %s; it takes %s",
                    source, opened->family, opened->task->name, suited);
}

stc_status stc_set_task(const char *source, const stc_language_model_options *options,
                        stc_language_model *opened) {
    opened->task = options->task ? options->task : default_task(opened);
    opened->task_options = options->task_options;
    if (!opened->task || !opened->task->name || !opened->task->add_head)
        return stc_fail(STC_INVALID, "%s needs a task that has a name and add_head", source);
    opened->source_has_head = names_class_of(opened->config, opened->task);
    return suits(opened->task, opened->architecture) ? STC_OK : refuse_task(source, opened);
}

void stc_write_class(stc_language_model *opened) {
    const char *suffix = opened->task->class_suffix;
    char json[256];
    snprintf(json, sizeof json, "[\"%s%s\"]", opened->architecture->class_prefix,
             suffix ? suffix : opened->architecture->language_class);
    stc_config_set(opened->config, "architectures", json);
}
