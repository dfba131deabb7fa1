#include "train/state/resume_checks.h"

#include "io/saved/step.h"
#include "model/model.h"
#include "optim/optimizer.h"

#include <stdio.h>
#include <string.h>

static const char no_optimizer[] = "none";

const char *stc_saved_optimizer_name(const stc_trainer_options *options) {
    if (options->purpose != STC_TRAIN)
        return no_optimizer;
    return stc_rule_of(&options->optimizer)->name;
}

bool stc_resumes_optimizer(const stc_trainer_options *options) {
    return options->resume && options->purpose == STC_TRAIN && !options->fresh_optimizer &&
           strcmp(options->resume->manifest.optimizer, no_optimizer) != 0;
}

static stc_optimizer_text list_states(const char *const *names) {
    stc_optimizer_text list = {"none"};
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES && names[i]; i++) {
        size_t used = i ? strlen(list.text) : 0;
        snprintf(list.text + used, sizeof list.text - used, "%s'%.64s'", i ? ", " : "", names[i]);
    }
    return list;
}

// A parameter that the step has never trained can go on with any optimizer.
static stc_status check_optimizer_of(const stc_parameter_info *info,
                                     const stc_trainer_options *options) {
    const stc_saved_parameter *saved = stc_saved_lookup(options->resume, info->name, 0);
    if (!saved || info->options.frozen ||
        (!saved->updates && !saved->slices[STC_FIRST_MOMENT].count))
        return STC_OK;
    const char *before = saved->optimizer ? saved->optimizer : options->resume->manifest.optimizer;
    const stc_optimizer_rule *rule = stc_rule_of(
        stc_optimizer_of_group(&options->optimizer, options->groups, info->options.group));
    STC_REQUIRE(strcmp(before, rule->name) == 0, "%s trained '%s' with %s, not %s",
                stc_saved_path(options->resume), info->name, before, rule->name);
    stc_optimizer_text had = list_states(saved->state_names), has = list_states(rule->states);
    STC_REQUIRE(!rule->step || !stc_type_elements(info->type) || strcmp(had.text, has.text) == 0,
                "%s was trained with a %s whose states were %s, not %s",
                stc_saved_path(options->resume), before, had.text, has.text);
    return STC_OK;
}

stc_status stc_check_same_optimizers(const stc_model *model, const stc_trainer_options *options) {
    if (!stc_resumes_optimizer(options))
        return STC_OK;
    const char *before = options->resume->manifest.optimizer;
    const char *now = stc_saved_optimizer_name(options);
    STC_REQUIRE(strcmp(before, now) == 0, "%s was trained with %s, not %s",
                stc_saved_path(options->resume), before, now);
    for (int i = 0; i < model->parameters.count; i++)
        STC_TRY(check_optimizer_of(&model->parameters.items[i], options));
    return STC_OK;
}

stc_status stc_check_resume(const stc_model *model, const stc_trainer_options *options) {
    const stc_manifest *manifest = &options->resume->manifest;
    const char *path = stc_saved_path(options->resume);
    STC_TRY(stc_saved_bind(options->resume, model, &(stc_weight_source){0}));
    for (int index = 0; index < manifest->parameters.count; index++)
        STC_REQUIRE(stc_model_find_parameter(model, manifest->parameters.items[index].name).id,
                    "%s has a parameter '%s' that the model lacks; to take only the weights that "
                    "the model has, use stc_saved_bind",
                    path, manifest->parameters.items[index].name);
    STC_REQUIRE(manifest->variant < options->variants,
                "%s was in variant %d, but the trainer has variants 0 to %d", path,
                manifest->variant, options->variants - 1);
    stc_status other = stc_check_same_optimizers(model, options);
    if (stc_status_code(other) != STC_INVALID)
        return other;
    stc_status status = stc_fail(STC_INVALID, "%s; to change the optimizer, set fresh_optimizer",
                                 stc_status_message(other));
    stc_status_free(other);
    return status;
}
