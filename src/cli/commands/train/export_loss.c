// The held-out loss of model/, where --export-dtype has rounded its weights.
#include "cli/commands/train/training.h"
#include "cli/options/layout.h"

#include <math.h>
#include <stdlib.h>

enum { SLICE_ELEMENTS = 1 << 20 };

static stc_status round_parameter(stc_trainer *trainer, stc_parameter parameter, stc_dtype dtype,
                                  float *slice) {
    const stc_parameter_info *info = stc_model_parameter(stc_trainer_model(trainer), parameter);
    if (info->type.dtype != STC_F32 || info->options.transient)
        return STC_OK;
    stc_tensor narrow = {STC_SCALAR(dtype), &(float){0}};
    int64_t elements = stc_type_elements(info->type);
    for (int64_t first = 0; first < elements; first += SLICE_ELEMENTS) {
        int64_t count = elements - first < SLICE_ELEMENTS ? elements - first : SLICE_ELEMENTS;
        STC_TRY(stc_trainer_read(trainer, STC_WEIGHTS, parameter, first, count, slice));
        for (int64_t index = 0; index < count; index++) {
            stc_tensor_set(&narrow, 0, slice[index]);
            slice[index] = (float)stc_tensor_get(&narrow, 0);
        }
        STC_TRY(stc_trainer_write(trainer, STC_WEIGHTS, parameter, first, count, slice));
    }
    return STC_OK;
}

static stc_status round_weights(const engine *e, stc_dtype dtype) {
    const stc_model *model = stc_trainer_model(e->trainer);
    float *slice = malloc(SLICE_ELEMENTS * sizeof *slice);
    stc_status status = stc_group_settle(e->world, slice ? STC_OK : stc_out_of_memory());
    for (stc_parameter each = {1}; slice && !status && stc_model_parameter(model, each); each.id++)
        if (!e->language_model.lora_rank || !stc_model_parameter(model, each)->options.frozen)
            status = round_parameter(e->trainer, each, dtype, slice);
    free(slice);
    return status;
}

stc_status training_evaluate_export(training *t) {
    const char *name = t->settings->export_dtype;
    t->export_val_loss = NAN;
    if (layout_dtype(name) == STC_F32 || !t->held_out.dataset || !t->state->finished ||
        !t->has_written_model)
        return STC_OK;
    stc_evaluation evaluation =
        batches_as_evaluation(&t->held_out, t->engine.trainer, t->engine.world);
    evaluation.deadline = t->state->deadline;
    evaluation.on_progress = training_show_progress;
    evaluation.context = t;
    stc_evaluation_result result;
    STC_TRY(round_weights(&t->engine, layout_dtype(name)));
    STC_TRY(stc_status_wrap(stc_evaluation_run(t->engine.trainer, &evaluation, &result),
                            "--val-data in --export-dtype %s", name));
    progress_clear(&t->evaluation_progress);
    if (!result.interrupted)
        t->export_val_loss = result.loss;
    return STC_OK;
}
