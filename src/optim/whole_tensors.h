// The step of a rule that takes whole tensors. The ranks that each hold a part of a parameter, by
// sharding or along tp, are its holders. One of them, its root, gathers the weight, the gradient
// and the states, takes the step, and scatters the results. The holders take turns as roots, so a
// round has a parameter for each, and all work at once:
//
//     holder 0    gather A, B ─ step A ─ scatter A, B │ gather C, D ─ step C ─ scatter C, D
//     holder 1    gather A, B ─ step B ─ scatter A, B │ gather C, D ─ step D ─ scatter C, D
//
// All run the same instructions, and the step is an empty executable on all but the root. A root
// has the very tensors that a rank would have alone, so no layout changes a bit.
#ifndef STC_OPTIM_WHOLE_TENSORS_H
#define STC_OPTIM_WHOLE_TENSORS_H

#include "optim/rounds.h"
#include "optim/update_lowering.h"

// The auxiliaries of one pipeline rank. Those of all, with -1, are a root's.
STC_MUST_USE stc_status stc_compile_whole_tensor_steps(stc_auxiliary_builder *builder,
                                                       const stc_parameter_storage *storage,
                                                       const stc_mesh *mesh, int rank);

void stc_lower_whole_tensor_steps(stc_update_lowering *update);

#endif
