#include "freeze.h"

#include <stagecoach/file.h>

#include <fnmatch.h>
#include <string.h>

static bool matches(const char *glob, const char *name, const char *optional_prefix) {
    size_t length = optional_prefix ? strlen(optional_prefix) : 0;
    bool prefixed = length && strncmp(name, optional_prefix, length) == 0;
    return fnmatch(glob, name, 0) == 0 || (prefixed && fnmatch(glob, name + length, 0) == 0);
}

// The next parameter that a glob matches. Absent past the last.
static stc_parameter next_match(const stc_model *model, const char *glob, const char *prefix,
                                stc_parameter after) {
    for (stc_parameter each = {after.id + 1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (!info->options.transient && matches(glob, info->name, prefix))
            return each;
    }
    return (stc_parameter){0};
}

static stc_status explain_no_match(const stc_model *model, const char *glob, const char *prefix) {
    static const char *const wider[][2] = {{"", ".*"}, {"*", "*"}};
    for (int index = 0; index < STC_COUNT(wider); index++) {
        stc_path other;
        STC_TRY(stc_path_format(&other, "%s%s%s", wider[index][0], glob, wider[index][1]));
        if (next_match(model, other.text, prefix, (stc_parameter){0}).id)
            return stc_fail(STC_INVALID,
                            "cannot freeze '%s', which matches no parameter; did you mean '%s'?",
                            glob, other.text);
    }
    stc_parameter first = next_match(model, "*", NULL, (stc_parameter){0});
    stc_parameter inner = next_match(model, "*.0.*", NULL, (stc_parameter){0});
    return stc_fail(STC_INVALID,
                    "cannot freeze '%s', which matches no parameter; they have names such as %s "
                    "and %s, and a tied head goes by its embedding's",
                    glob, stc_model_parameter(model, first)->name,
                    stc_model_parameter(model, inner.id ? inner : first)->name);
}

stc_status stc_freeze_matching(stc_model *model, const char *glob, const char *prefix) {
    stc_parameter each = next_match(model, glob, prefix, (stc_parameter){0});
    if (!each.id)
        return explain_no_match(model, glob, prefix);
    for (; each.id; each = next_match(model, glob, prefix, each))
        stc_model_freeze(model,
                         stc_model_find_parameter(model, stc_model_parameter(model, each)->name));
    return stc_model_status(model);
}

static stc_storage_format format_of_dtype(stc_dtype dtype) {
    return dtype == STC_BF16  ? STC_STORAGE_BF16
           : dtype == STC_F16 ? STC_STORAGE_F16
                              : STC_STORAGE_DECLARED;
}

// The key was torch_dtype before transformers 4.56.
static stc_storage_format format_in_config(stc_config *config) {
    const char *key = stc_config_has(config, "dtype") ? "dtype" : "torch_dtype";
    const char *name = stc_config_string(config, key, "");
    return strcmp(name, "bfloat16") == 0  ? STC_STORAGE_BF16
           : strcmp(name, "float16") == 0 ? STC_STORAGE_F16
                                          : STC_STORAGE_DECLARED;
}

stc_status stc_store_frozen_as_source(stc_language_model *language_model, const stc_saved *step) {
    stc_model *model = language_model->model;
    const stc_safetensors *file = language_model->file;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (!info->options.frozen || info->options.buffer || info->options.storage)
            continue;
        stc_storage_format format = step   ? stc_saved_storage(step, info->name)
                                    : file ? format_of_dtype(stc_safetensors_form(file, info).dtype)
                                           : format_in_config(language_model->config);
        stc_model_set_storage(model, stc_model_find_parameter(model, info->name), format);
    }
    STC_TRY(stc_config_status(language_model->config));
    return stc_model_status(model);
}
