// An optimizer step, as ops in a graph.
#ifndef STC_OPTIM_OPTIMIZER_H
#define STC_OPTIM_OPTIMIZER_H

#include <stagecoach/optimizer.h>

#include "ops/update.h"

enum { STC_MAX_STATES = 2 };

STC_MUST_USE stc_status stc_optimizer_check(const stc_optimizer *optimizer);

// How many tensors of state it keeps for each parameter, each of the parameter's type.
int stc_optimizer_states(const stc_optimizer *optimizer);

// The settings of update number `update`, counted from 1. Skipped steps do not count.
stc_update_settings stc_optimizer_settings(const stc_optimizer *optimizer, int64_t update);

typedef struct stc_update_operands {
    stc_value settings;
    stc_value verdict;
    stc_value weight;
    stc_value gradient;
    stc_value states[STC_MAX_STATES];
} stc_update_operands;

// Records the update of one parameter.
void stc_optimizer_record(stc_graph *graph, const stc_optimizer *optimizer,
                          const stc_update_operands *operands);

#endif
