// An optimizer step, as ops in a graph.
#ifndef STC_OPTIM_OPTIMIZER_H
#define STC_OPTIM_OPTIMIZER_H

#include <stagecoach/optimizer.h>

#include "ops/update/optimizer.h"

STC_MUST_USE stc_status stc_optimizer_check(const stc_optimizer *optimizer);

// Whether it was left at zero, so that an update would change nothing.
bool stc_optimizer_is_missing(const stc_optimizer *optimizer);

// How many tensors of state it keeps for each parameter, each of the parameter's type.
int stc_optimizer_states(const stc_optimizer *optimizer);

// The settings of a parameter's update number `update`, counted from 1. Skipped steps do not count.
stc_update_settings stc_optimizer_settings(const stc_optimizer *optimizer,
                                           stc_optimizer_group group, int64_t update);

// Records the update of one segment. `inputs` are in the order of the ops'.
void stc_optimizer_record(stc_graph *graph, const stc_optimizer *optimizer, stc_segment segment,
                          const stc_value *inputs);

#endif
