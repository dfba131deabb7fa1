#include "optim/parameter_groups.h"

#include "model/model.h"

static stc_status check_groups(const stc_model *model, const stc_optimizer_group *groups,
                               int group_count) {
    STC_REQUIRE(groups || !group_count, "group_count is %d, but there is no list", group_count);
    for (int i = 0; i < group_count; i++) {
        stc_optimizer as_group = stc_sgd(groups[i].rate_factor);
        as_group.weight_decay = groups[i].weight_decay;
        STC_TRY(stc_status_wrap(stc_optimizer_check(&as_group), "group %d", i + 1));
    }
    for (int i = 0; i < model->parameters.count; i++) {
        const stc_parameter_info *info = &model->parameters.items[i];
        STC_REQUIRE(info->options.group <= group_count,
                    "parameter '%s' is in group %d, but the trainer has %d", info->name,
                    info->options.group, group_count);
    }
    return STC_OK;
}

stc_status stc_parameter_groups_init(const stc_model *model, const stc_optimizer *optimizer,
                                     const stc_optimizer_group *groups, int group_count,
                                     stc_heap *heap, stc_parameter_groups *out_groups) {
    STC_TRY(stc_optimizer_check(optimizer));
    STC_TRY(check_groups(model, groups, group_count));
    *out_groups = (stc_parameter_groups){
        .model = model,
        .optimizer = *optimizer,
        .groups = stc_heap_copy(heap, groups, (size_t)group_count * sizeof *groups),
        .group_count = group_count,
        .progress = STC_NEW(heap, stc_parameter_progress, model->parameters.count + 1),
    };
    return stc_heap_status(heap);
}

stc_status stc_set_learning_rate(stc_parameter_groups *groups, double learning_rate) {
    stc_optimizer changed = groups->optimizer;
    changed.learning_rate = learning_rate;
    changed.chosen = true;
    STC_TRY(stc_optimizer_check(&changed));
    groups->optimizer = changed;
    return STC_OK;
}

stc_optimizer_group stc_group_of_parameter(const stc_parameter_groups *groups,
                                           stc_parameter parameter) {
    const stc_parameter_info *info = stc_model_parameter(groups->model, parameter);
    if (info && info->options.group)
        return groups->groups[info->options.group - 1];
    return (stc_optimizer_group){
        .rate_factor = 1,
        .weight_decay = info && info->type.axes >= 2 ? groups->optimizer.weight_decay : 0};
}

void stc_mark_gradients(stc_parameter_groups *groups, const stc_model_signature *signature) {
    for (const stc_layer_signature *layer = signature->layers;
         layer < signature->layers + signature->layer_count; layer++)
        for (int i = 0; i < layer->arguments.count; i++)
            if (layer->arguments.items[i].role == STC_ROLE_ACCUMULATOR)
                groups->progress[layer->arguments.items[i].index].has_gradient = true;
}

void stc_unmark_gradients(stc_parameter_groups *groups) {
    for (int id = 1; id <= groups->model->parameters.count; id++)
        groups->progress[id].has_gradient = false;
}

static bool is_idle(const stc_parameter_progress *progress) {
    return progress->frozen || !progress->has_gradient;
}

void stc_write_update_settings(const stc_parameter_groups *groups, double loss_scale, bool skipped,
                               stc_update_settings *out_settings) {
    for (int id = 0; id <= groups->model->parameters.count; id++) {
        const stc_parameter_progress *progress = &groups->progress[id];
        out_settings[id] = stc_optimizer_settings(
            &groups->optimizer, stc_group_of_parameter(groups, (stc_parameter){id}),
            progress->updates + 1);
        out_settings[id].idle = skipped || is_idle(progress);
        out_settings[id].loss_scale = loss_scale;
    }
}

void stc_count_update(stc_parameter_groups *groups) {
    for (int id = 1; id <= groups->model->parameters.count; id++)
        groups->progress[id].updates += !is_idle(&groups->progress[id]);
}
