// What a new trainer takes from a saved step, apart from the tensors, which fill.c reads.
#include "train/trainer.h"

#include "io/saved/step.h"
#include "model/model.h"

#include <math.h>
#include <string.h>

static const char no_optimizer[] = "none";

const char *stc_saved_optimizer_name(const stc_trainer *trainer) {
    if (trainer->options.purpose != STC_TRAIN)
        return no_optimizer;
    return trainer->options.optimizer.kind == STC_ADAMW ? "adamw" : "sgd";
}

bool stc_resumes_optimizer(const stc_trainer *trainer) {
    const stc_trainer_options *options = &trainer->options;
    return options->resume && options->purpose == STC_TRAIN && !options->fresh_optimizer &&
           strcmp(options->resume->manifest.optimizer, no_optimizer) != 0;
}

stc_status stc_resume_options(stc_trainer *trainer) {
    stc_trainer_options *options = &trainer->options;
    if (!options->resume)
        return STC_OK;
    const stc_manifest *m = &options->resume->manifest;
    const char *path = stc_saved_path(options->resume);
    STC_TRY(stc_saved_bind(options->resume, trainer->model, &options->weights));
    for (int index = 0; index < m->parameters.count; index++)
        STC_REQUIRE(stc_model_find_parameter(trainer->model, m->parameters.items[index].name).id,
                    "%s has a parameter '%s' that the model lacks; to take only the weights that "
                    "the model has, use stc_saved_bind",
                    path, m->parameters.items[index].name);
    STC_REQUIRE(m->variant < options->variants,
                "%s was in variant %d, but the trainer has variants 0 to %d", path, m->variant,
                options->variants - 1);
    options->first_step = m->step + 1;
    if (!stc_resumes_optimizer(trainer))
        return STC_OK;
    STC_REQUIRE(strcmp(m->optimizer, stc_saved_optimizer_name(trainer)) == 0,
                "%s was trained with %s, not %s; to change the optimizer, set fresh_optimizer",
                path, m->optimizer, stc_saved_optimizer_name(trainer));
    options->optimizer.learning_rate = m->learning_rate;
    return STC_OK;
}

void stc_resume_records(stc_trainer *trainer) {
    const stc_saved *saved = trainer->options.resume;
    if (!saved)
        return;
    const stc_manifest *m = &saved->manifest;
    const stc_precision *precision = &trainer->options.precision;
    trainer->variant = m->variant;
    if (precision->parameters == STC_F16 && m->loss_scale > 0) {
        trainer->loss_scale = m->loss_scale;
        trainer->good_steps = (int)fmin(m->good_steps, precision->growth_steps - 1);
    }
    for (int index = 0; index < m->scalars.count; index++) {
        int own = stc_model_find_scalar(trainer->model, m->scalars.items[index].name);
        if (own >= 0)
            trainer->named_scalars[own] = m->scalars.items[index].value;
    }
    // A parameter that is no longer trained loses its moments, and so the count that goes with
    // them.
    for (int id = 1; id <= trainer->model->parameters.count; id++) {
        const stc_saved_parameter *found =
            stc_saved_lookup(saved, trainer->model->parameters.items[id - 1].name, 0);
        trainer->parameters[id].frozen = found && found->frozen;
        if (found && stc_resumes_optimizer(trainer) &&
            stc_slot_of(&trainer->placement.storage, id)->trained)
            trainer->parameters[id].updates = found->updates;
    }
}
