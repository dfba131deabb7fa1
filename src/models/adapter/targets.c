// Which layers take LoRA.
#include "models/adapter/adapter.h"

#include <fnmatch.h>
#include <string.h>

bool stc_takes_lora(const stc_architecture *architecture, const stc_parameter_info *info) {
    const char *pooler = architecture->pooler;
    return stc_is_block_matrix(architecture, info) ||
           (pooler && info->type.axes == 2 &&
            strcmp(stc_module_of(info->name).text, pooler) == 0) ||
           (strcmp(info->name, architecture->head) == 0 &&
            !stc_ends_with_any(info->name, architecture->token_suffixes));
}

bool stc_has_ending(const char *name, const char *ending) {
    size_t length = strlen(name), tail = strlen(ending);
    return length >= tail && strcmp(name + length - tail, ending) == 0 &&
           (length == tail || name[length - tail - 1] == '.');
}

static bool matches_an_ending(const char *glob, const char *name) {
    for (const char *ending = name;; ending++) {
        if (fnmatch(glob, ending, 0) == 0)
            return true;
        ending = strchr(ending, '.');
        if (!ending)
            return false;
    }
}

static bool matches(const char *glob, const char *weight) {
    return matches_an_ending(glob, weight) || matches_an_ending(glob, stc_module_of(weight).text);
}

static stc_status check_glob(const stc_language_model *merged, const char *glob) {
    const char *first = NULL, *last = NULL;
    for (stc_parameter each = {1}; stc_model_parameter(merged->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(merged->model, each);
        if (!stc_takes_lora(merged->adapter->architecture, info) ||
            !stc_adaptation_of(merged->adapter, info->name))
            continue;
        if (matches(glob, info->name))
            return STC_OK;
        first = first ? first : info->name;
        last = info->name;
    }
    return stc_fail(STC_INVALID,
                    "the LoRA target '%s' matches no linear layer that can take LoRA; those are "
                    "named from %s to %s. Each target is one glob over a name or its last parts, "
                    "and with no targets every linear layer of the blocks is adapted",
                    glob, first ? stc_module_of(first).text : "none",
                    last ? stc_module_of(last).text : "none");
}

static bool is_target(const stc_architecture *architecture, const stc_parameter_info *info,
                      const stc_language_model_options *options) {
    for (int index = 0; index < options->lora_target_count; index++)
        if (stc_takes_lora(architecture, info) && matches(options->lora_targets[index], info->name))
            return true;
    return !options->lora_target_count && stc_is_block_matrix(architecture, info);
}

stc_status stc_choose_targets(stc_language_model *merged,
                              const stc_language_model_options *options) {
    stc_adapter *adapter = merged->adapter;
    if (adapter->peft && !options->lora_target_count)
        return STC_OK;
    for (int index = 0; index < options->lora_target_count; index++)
        STC_TRY(check_glob(merged, options->lora_targets[index]));
    for (stc_adaptation *each = adapter->adaptations; each < adapter->adaptations + adapter->count;
         each++) {
        stc_parameter weight = stc_model_find_parameter(merged->model, each->name.text);
        bool wanted =
            !each->is_trained &&
            is_target(adapter->architecture, stc_model_parameter(merged->model, weight), options);
        if (adapter->peft && wanted != each->has_lora)
            return stc_fail(STC_INVALID,
                            "the adapter has %s for %s, which the LoRA targets %s; an adapter "
                            "keeps its layers, so for others merge it into its base first",
                            wanted ? "nothing" : "LoRA", stc_module_of(each->name.text).text,
                            wanted ? "name" : "leave out");
        each->has_lora = wanted;
    }
    return STC_OK;
}
