// Unsharding a unit's weights before layers read them, and resharding them afterwards. Weights that
// stay whole between passes are gathered again, and prepacked, only once they have changed.
#ifndef STC_FSDP_UNSHARD_H
#define STC_FSDP_UNSHARD_H

#include "fsdp/state.h"

// The first starts the all-gather or the copy, unless the unit is unsharded already.
void stc_unshard(stc_fsdp *fsdp, int rank, stc_instruction about, int unit);
void stc_wait_for_unshard(stc_fsdp *fsdp, int rank, int unit);

// Follows the last read in an action. Gives whether that frees the whole weights.
bool stc_reshard(stc_fsdp *fsdp, int unit);

// Where a parameter's weights are, for the current layer.
stc_buffer_slice stc_unsharded_weight(const stc_fsdp *fsdp, int parameter);

// Prepacks the weights that are unsharded. Call it where the rank would sit idle, and before a
// layer reads a prepacked weight.
void stc_prepack_weights(stc_fsdp *fsdp, int rank, stc_instruction about);

// Ends a rank's pass: all that stays unsharded or prepacked is then up to date.
void stc_refresh_weights(stc_fsdp *fsdp, int rank, stc_instruction about);

#endif
