// The optimizer's step. Each unit's owner updates its shard, with the gradients scaled by the clip
// factor, and sends the shard of a tied unit to the other ranks that use it.
#ifndef STC_OPTIM_OPTIMIZER_STEP_H
#define STC_OPTIM_OPTIMIZER_STEP_H

#include "optim/update_lowering.h"

// The auxiliaries of one pipeline rank, or of all with -1.
STC_MUST_USE stc_status stc_compile_optimizer_step(stc_auxiliary_builder *builder,
                                                   const stc_parameter_storage *storage,

                                                   const stc_mesh *mesh, int rank);

// It leaves the gradients zero.
void stc_lower_optimizer_step(stc_update_lowering *update);

#endif
