#include "train/state/resume_checks.h"

#include "io/saved/step.h"

#include <string.h>

static const char no_optimizer[] = "none";

const char *stc_saved_optimizer_name(const stc_trainer_options *options) {
    if (options->purpose != STC_TRAIN)
        return no_optimizer;
    return options->optimizer.kind == STC_ADAMW ? "adamw" : "sgd";
}

bool stc_resumes_optimizer(const stc_trainer_options *options) {
    return options->resume && options->purpose == STC_TRAIN && !options->fresh_optimizer &&
           strcmp(options->resume->manifest.optimizer, no_optimizer) != 0;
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
    const char *optimizer = stc_saved_optimizer_name(options);
    STC_REQUIRE(!stc_resumes_optimizer(options) || strcmp(manifest->optimizer, optimizer) == 0,
                "%s was trained with %s, not %s; to change the optimizer, set fresh_optimizer",
                path, manifest->optimizer, optimizer);
    return STC_OK;
}
