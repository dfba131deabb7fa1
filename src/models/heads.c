#include "models/heads.h"

#include "models/families/architecture.h"

#include <stdio.h>
#include <string.h>

// As transformers names them, in every family.
static const struct {
    const char *tensor, *task;
} heads[] = {
    {"classifier.weight", "classification"},
    {"score.weight", "classification"},
    {"qa_outputs.weight", "question answering"},
    {"multiple_choice_head.summary.weight", "multiple choice"},
    {"cls.seq_relationship.weight", "next-sentence prediction"},
};

static stc_status refuse(const stc_language_model *opened, const char *path, const char *has) {
    stc_path config_path;
    stc_config *config = NULL; // as it lies, since the model's names our own class
    STC_TRY(stc_path_join(opened->folder.text, "config.json", &config_path));
    STC_TRY(stc_config_read(config_path.text, &config));
    stc_status status =
        stc_fail(STC_INVALID,
                 "%s is a %.80s with %s, and lacks the head that predicts %s tokens (%s); give the "
                 "language model that it was made from",
                 path, stc_config_string(config, "architectures.0", "model"), has,
                 opened->masked ? "masked" : "next", opened->architecture->head);
    stc_config_destroy(config);
    return status;
}

// A head that is tied to the embedding is no parameter, so any file of the family has it.
stc_status stc_check_language_head(const stc_language_model *opened, const char *path) {
    const char *head = opened->architecture->head;
    if (!stc_model_find_parameter(opened->model, head).id ||
        stc_safetensors_find(opened->file, head, NULL))
        return STC_OK;
    for (int index = 0; index < STC_COUNT(heads); index++) {
        if (!stc_safetensors_find(opened->file, heads[index].tensor, NULL))
            continue;
        char has[128];
        snprintf(has, sizeof has, "a head for %s (%s)", heads[index].task, heads[index].tensor);
        return refuse(opened, path, has);
    }
    return refuse(opened, path, "no head");
}

bool stc_is_of_language_head(const stc_language_model *opened, const char *name) {
    const char *head = opened->architecture->head;
    return strncmp(name, head, strcspn(head, ".") + 1) == 0;
}

bool stc_is_of_base_model(const stc_language_model *opened, const char *name) {
    const char *prefix = opened->architecture->optional_prefix;
    return prefix && strncmp(name, prefix, strlen(prefix)) == 0;
}

stc_status stc_check_task_head(const stc_language_model *opened, const char *path) {
    const char *class = stc_config_string(opened->config, "architectures.0", "");
    for (stc_parameter each = {1}; stc_model_parameter(opened->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(opened->model, each);
        if (!info->options.optional || stc_is_of_base_model(opened, info->name) ||
            stc_safetensors_find(opened->file, info->name, NULL) == opened->source_has_head)
            continue;
        if (opened->source_has_head)
            return stc_fail(STC_INVALID,
                            "%s has no tensor %s, though its config says that it is a %s; check "
                            "that the weights belong to it",
                            path, info->name, class);
        return stc_fail(STC_INVALID,
                        "%s has a head (%s), but its config does not say that it is a %s; if it is "
                        "one, put that in its \"architectures\", and otherwise give the model that "
                        "it was made from",
                        path, info->name, class);
    }
    return STC_OK;
}
