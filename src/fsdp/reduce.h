// Accumulating a unit's gradients, and reducing them over the replicas: after each micro-batch
// where the shard layout says so, and otherwise after the stage's last backward of the pass.
#ifndef STC_FSDP_REDUCE_H
#define STC_FSDP_REDUCE_H

#include "fsdp/state.h"

// Around the current layer, for each unit whose gradients it adds to.
void stc_prepare_gradient(stc_fsdp *fsdp, int unit);
void stc_reduce_gradient_if_complete(stc_fsdp *fsdp, int unit);

// Where the current layer adds a parameter's gradient.
stc_buffer_slice stc_gradient_accumulator(const stc_fsdp *fsdp, int parameter);

// Unless synchronization is off, reduces whatever gradients are still whole or partial.
void stc_reduce_remaining_gradients(stc_fsdp *fsdp, int rank, stc_instruction about);

#endif
