// What the host keeps of the optimizer: its settings, those of each group of parameters, and how
// far each parameter has come.
#ifndef STC_OPTIM_PARAMETER_GROUPS_H
#define STC_OPTIM_PARAMETER_GROUPS_H

#include "model/signature.h"
#include "optim/optimizer.h"

typedef struct stc_parameter_progress {
    int64_t updates;
    bool frozen;
    bool has_gradient; // in this step
} stc_parameter_progress;

typedef struct stc_parameter_groups {
    const stc_model *model;
    stc_optimizer optimizer;
    const stc_optimizer_group *groups; // by number, less 1
    int group_count;
    stc_parameter_progress *progress; // by parameter id
} stc_parameter_groups;

// The trainer's optimizer, the groups, and that the model names no other group.
STC_MUST_USE stc_status stc_check_optimizers(const stc_model *model, const stc_optimizer *optimizer,
                                             const stc_optimizer_group *groups, int group_count);

// Checks the optimizer and the groups, and copies them. The result lives in `heap`, and borrows the
// model.
STC_MUST_USE stc_status stc_parameter_groups_init(const stc_model *model,
                                                  const stc_optimizer *optimizer,
                                                  const stc_optimizer_group *groups,
                                                  int group_count, stc_heap *heap,
                                                  stc_parameter_groups *out_groups);

STC_MUST_USE stc_status stc_set_learning_rate(stc_parameter_groups *groups, double learning_rate);

// A parameter that is in no group decays as the optimizer says if it is a matrix, and otherwise not
// at all.
stc_optimizer_group stc_group_of_parameter(const stc_parameter_groups *groups,
                                           stc_parameter parameter);

// Its group's own, or else the trainer's. Only the trainer's has the rate and the clip.
const stc_optimizer *stc_optimizer_of_parameter(const stc_parameter_groups *groups,
                                                stc_parameter parameter);

// Marks the parameters to which a pass with this signature gives a gradient.
void stc_mark_gradients(stc_parameter_groups *groups, const stc_model_signature *signature);
void stc_unmark_gradients(stc_parameter_groups *groups);

// The settings of the next update, by parameter id. It leaves alone a parameter that is frozen or
// has no gradient, and if it is `skipped`, all.
void stc_write_update_settings(const stc_parameter_groups *groups, double loss_scale, bool skipped,
                               stc_update_settings *out_settings);

// Follows an update that has changed the weights.
void stc_count_update(stc_parameter_groups *groups);

#endif
