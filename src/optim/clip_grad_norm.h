// The global gradient norm, and the factor by which the optimizer's step clips the gradients:
//
//     1. The accumulators of tied units go to their owners.
//     2. Each owner adds them up, and sums the squares of its pieces of the gradients.
//     3. The ranks of a stage all-reduce their sums, and pipeline rank 0 gathers those.
//     4. It takes the norm and the clip factor, and sends them to the other ranks.
//
// The sums are exact, so the norm has the same bits in every layout.
#ifndef STC_OPTIM_CLIP_GRAD_NORM_H
#define STC_OPTIM_CLIP_GRAD_NORM_H

#include "optim/update_lowering.h"

// The auxiliaries of one pipeline rank, or of all with -1.
STC_MUST_USE stc_status stc_compile_grad_norm(stc_auxiliary_builder *builder,
                                              const stc_parameter_storage *storage,
                                              const stc_mesh *mesh, int rank);

// It leaves each unit's gradient in its first accumulator, and the others zero.
void stc_lower_grad_norm(stc_update_lowering *update);

#endif
