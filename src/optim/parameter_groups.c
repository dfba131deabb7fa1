#include "optim/parameter_groups.h"

#include "model/model.h"

#include <math.h>

static stc_status check_own_optimizer(const stc_optimizer_group *group,
                                      const stc_optimizer *trainers) {
    const stc_optimizer *own = &group->optimizer;
    STC_TRY(stc_optimizer_check(own));
    STC_REQUIRE(own->learning_rate == 0 ||
                    own->learning_rate == trainers->learning_rate * group->rate_factor,
                "its rate is the trainer's times its rate_factor, so give its optimizer the rate "
                "0, not %g",
                own->learning_rate);
    STC_REQUIRE(stc_optimizer_is_missing(own) || group->rate_factor > 0,
                "it has an optimizer but a rate_factor of 0, so it would learn nothing; 1 gives it "
                "the trainer's rate");
    STC_REQUIRE(own->weight_decay == 0 || own->weight_decay == group->weight_decay,
                "its optimizer has a weight decay of %g; set the group's instead",
                own->weight_decay);
    STC_REQUIRE(own->clip == 0 || own->clip == trainers->clip,
                "its optimizer has a clip of %g, but all gradients are clipped together; set the "
                "trainer's instead",
                own->clip);
    return STC_OK;
}

stc_status stc_check_optimizers(const stc_model *model, const stc_optimizer *optimizer,
                                const stc_optimizer_group *groups, int group_count) {
    STC_TRY(stc_optimizer_check(optimizer));
    STC_REQUIRE(groups || !group_count, "group_count is %d, but there is no list", group_count);
    for (int i = 0; i < group_count; i++) {
        stc_optimizer as_group = stc_sgd(groups[i].rate_factor);
        as_group.weight_decay = groups[i].weight_decay;
        STC_TRY(stc_status_wrap(stc_optimizer_check(&as_group), "group %d", i + 1));
        STC_TRY(stc_status_wrap(check_own_optimizer(&groups[i], optimizer), "group %d", i + 1));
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
    STC_TRY(stc_check_optimizers(model, optimizer, groups, group_count));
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

const stc_optimizer *stc_optimizer_of_parameter(const stc_parameter_groups *groups,
                                                stc_parameter parameter) {
    const stc_parameter_info *info = stc_model_parameter(groups->model, parameter);
    return stc_optimizer_of_group(&groups->optimizer, groups->groups,
                                  info ? info->options.group : 0);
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

static stc_update_settings settings_of(const stc_parameter_groups *groups, int id) {
    const stc_optimizer *own = stc_optimizer_of_parameter(groups, (stc_parameter){id});
    stc_optimizer_group group = stc_group_of_parameter(groups, (stc_parameter){id});
    double number = (double)(groups->progress[id].updates + 1);
    return (stc_update_settings){
        .learning_rate = groups->optimizer.learning_rate * group.rate_factor,
        .weight_decay = group.weight_decay,
        .clip = groups->optimizer.clip,
        .momentum = own->momentum,
        .betas = {own->betas[0], own->betas[1]},
        .epsilon = own->epsilon,
        .corrections = {1 - pow(own->betas[0], number), 1 - pow(own->betas[1], number)},
        .number = number,
    };
}

void stc_write_update_settings(const stc_parameter_groups *groups, double loss_scale, bool skipped,
                               stc_update_settings *out_settings) {
    for (int id = 0; id <= groups->model->parameters.count; id++) {
        out_settings[id] = settings_of(groups, id);
        out_settings[id].idle = skipped || is_idle(&groups->progress[id]);
        out_settings[id].loss_scale = loss_scale;
    }
}

void stc_count_update(stc_parameter_groups *groups) {
    for (int id = 1; id <= groups->model->parameters.count; id++)
        groups->progress[id].updates += !is_idle(&groups->progress[id]);
}
