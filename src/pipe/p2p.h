// Sending activations and gradients between stages. When an action has made something for another
// rank, its SEND and that rank's RECEIVE are both appended at once. So every rank's transfers are
// in one global order, which is what rules out deadlock, and a RECEIVE comes just before the action
// that its rank is expected to be busy with:
//
//     rank 0   ──── F1 ────┤ SEND
//     rank 1      RECEIVE ├──── B0 ────┤ WAIT ├──── F1
#ifndef STC_PIPE_P2P_H
#define STC_PIPE_P2P_H

#include "pipe/lowering_context.h"

// For the buffers of a kind that reach the action's stage from other ranks, or leave it for them.
void stc_wait_for_receives(stc_lowering_context *context, stc_buffer_kind kind);
void stc_send_outputs(stc_lowering_context *context, stc_buffer_kind kind);

// The first waits only for those that the rank posted a few actions ago.
void stc_wait_for_old_sends(stc_lowering_context *context);
void stc_wait_for_all_sends(stc_lowering_context *context);

#endif
