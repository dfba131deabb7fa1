// An optimizer's rule and its settings.
#ifndef STC_OPTIM_OPTIMIZER_H
#define STC_OPTIM_OPTIMIZER_H

#include <stagecoach/ext/optimizer.h>

#include "ops/update/optimizer.h"

enum { STC_MOST_UPDATE_INPUTS = STC_UPDATE_STATE + STC_MAX_OPTIMIZER_STATES };

STC_MUST_USE stc_status stc_optimizer_check(const stc_optimizer *optimizer);

// Whether it was left at zero, so that an update would change nothing.
bool stc_optimizer_is_missing(const stc_optimizer *optimizer);

// SGD and AdamW have rules too, with a fused op in place of a step.
const stc_optimizer_rule *stc_rule_of(const stc_optimizer *optimizer);

// It updates a segment of the flat shards in place. NULL if the rule has a step.
const stc_op *stc_fused_op_of(const stc_optimizer *optimizer);

// How many tensors of state it keeps for each parameter, each of the parameter's type.
int stc_optimizer_states(const stc_optimizer *optimizer);

// The optimizer of the parameters in a group, which counts from 1: its own, or else `fallback`.
const stc_optimizer *stc_optimizer_of_group(const stc_optimizer *fallback,
                                            const stc_optimizer_group *groups, int group);

// The rule with its constants, as "sgd with momentum 0.9".
typedef struct stc_optimizer_text {
    char text[512];
} stc_optimizer_text;

stc_optimizer_text stc_optimizer_describe(const stc_optimizer *optimizer);

#endif
