#include "train/state/train_state.h"

#include "base/integer.h"
#include "io/saved/step.h"
#include "model/model.h"
#include "train/state/resume_checks.h"

// A trainer that does not train need not be told of the groups that its model names.
static stc_status init_groups(const stc_model *model, const stc_trainer_options *options,
                              stc_heap *heap, stc_parameter_groups *out_groups) {
    if (options->purpose == STC_TRAIN || options->group_count)
        return stc_parameter_groups_init(model, &options->optimizer, options->groups,
                                         options->group_count, heap, out_groups);
    int count = 0;
    for (int i = 0; i < model->parameters.count; i++)
        count = (int)stc_max(count, model->parameters.items[i].options.group);
    const stc_optimizer_group *idle = STC_NEW(heap, stc_optimizer_group, count);
    STC_TRY(stc_heap_status(heap));
    return stc_parameter_groups_init(model, &options->optimizer, idle, count, heap, out_groups);
}

stc_status stc_train_state_init(const stc_model *model, const stc_trainer_options *options,
                                stc_heap *heap, stc_train_state *out_state) {
    *out_state = (stc_train_state){.model = model,
                                   .optimizer_name = stc_saved_optimizer_name(options),
                                   .step = options->first_step,
                                   .named_scalars = STC_NEW(heap, double, model->scalars.count),
                                   .loss_scaler = stc_loss_scaler_of(&options->precision)};
    for (int i = 0; out_state->named_scalars && i < model->scalars.count; i++)
        out_state->named_scalars[i] = model->scalars.items[i].initial;
    STC_TRY(stc_frozen_weights_init(model, options, heap, &out_state->frozen));
    return init_groups(model, options, heap, &out_state->parameters);
}

void stc_train_state_restore(stc_train_state *state, const stc_saved *saved, bool with_optimizer) {
    const stc_manifest *manifest = &saved->manifest;
    state->step = manifest->step + 1;
    state->variant = manifest->variant;
    stc_loss_scaler_restore(&state->loss_scaler, manifest->loss_scale, manifest->good_steps);
    for (int index = 0; index < manifest->scalars.count; index++) {
        int own = stc_model_find_scalar(state->model, manifest->scalars.items[index].name);
        if (own >= 0)
            state->named_scalars[own] = manifest->scalars.items[index].value;
    }
    if (with_optimizer)
        state->parameters.optimizer.learning_rate = manifest->learning_rate;
    for (int id = 1; id <= state->model->parameters.count; id++) {
        const stc_saved_parameter *found =
            stc_saved_lookup(saved, state->model->parameters.items[id - 1].name, 0);
        if (found)
            state->parameters.progress[id] = (stc_parameter_progress){
                .updates = with_optimizer ? found->updates : 0, .frozen = found->frozen};
    }
}

void stc_train_state_forget_untrained(stc_train_state *state,
                                      const stc_parameter_storage *storage) {
    for (int id = 1; id <= state->model->parameters.count; id++)
        if (!stc_slot_of(storage, id)->trained)
            state->parameters.progress[id].updates = 0;
}

void stc_train_state_describe(const stc_train_state *state, stc_manifest *manifest) {
    manifest->step = state->step - 1;
    manifest->optimizer = state->optimizer_name;
    manifest->learning_rate = state->parameters.optimizer.learning_rate;
    manifest->loss_scale = state->loss_scaler.enabled ? state->loss_scaler.scale : 0;
    manifest->good_steps = state->loss_scaler.good_steps;
    manifest->variant = state->variant;
    for (int i = 0; i < state->model->scalars.count; i++)
        STC_PUSH(&manifest->heap, &manifest->scalars,
                 (stc_saved_scalar){state->model->scalars.items[i].name, state->named_scalars[i]});
}
