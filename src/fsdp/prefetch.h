// Prefetching starts the all-gathers of an action's next units, up to the sharding's limit, so that
// they run beside the current layer. Under `full`, with prefetch before the gradient, a backward
// over units c, b and a comes to:
//
//     all-gathers        c ──▶ b ─────▶ a ─────▶
//     compute                  ├─ c ─┤  ├─ b ─┤  ├─ a ─┤
//     reduce-scatters                c ───────▶ b ─────▶ a ──▶
#ifndef STC_FSDP_PREFETCH_H
#define STC_FSDP_PREFETCH_H

#include "fsdp/state.h"

// Forward prefetch, and backward prefetch before the gradient. The layer's own units have arrived.
void stc_prefetch_before_layer(stc_fsdp *fsdp);

// Backward prefetch after the gradient, into the memory that resharding has just freed.
void stc_prefetch_after_reshard(stc_fsdp *fsdp);

#endif
