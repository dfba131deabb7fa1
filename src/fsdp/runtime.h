// FSDP's hooks around each layer. They run while a pass is lowered, so all that they decide is in
// the program before its first step:
//
//     before a layer   unshard its units, wait for them, prefetch, prepare their gradients
//     after it         reshard, prefetch, reduce the gradients that are complete
#ifndef STC_FSDP_RUNTIME_H
#define STC_FSDP_RUNTIME_H

#include "fsdp/state.h"

STC_MUST_USE stc_status stc_fsdp_start(stc_fsdp *fsdp);

void stc_fsdp_begin_action(stc_fsdp *fsdp, const stc_fsdp_action *action);

// Call these around each of the action's visits in turn.
void stc_fsdp_before_layer(stc_fsdp *fsdp);
void stc_fsdp_after_layer(stc_fsdp *fsdp);

#endif
