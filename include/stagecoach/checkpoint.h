// Activation checkpointing: keep less from the forward pass, and compute it again for backward.
// It never changes a result.
#ifndef STAGECOACH_CHECKPOINT_H
#define STAGECOACH_CHECKPOINT_H

#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

// The ops recorded between these two calls are a region. Backward keeps only the region's inputs,
// and runs its ops again once the gradients of its results have arrived. Regions nest.
void stc_checkpoint_begin(stc_graph *graph);
void stc_checkpoint_end(stc_graph *graph);

// For which micro-batches a pipeline treats each whole stage as such a region.
typedef enum stc_recompute {
    STC_RECOMPUTE_AUTO,        // the first of the others that fits in memory
    STC_RECOMPUTE_NEVER,       // none
    STC_RECOMPUTE_EXCEPT_LAST, // all but those whose backward follows their forward at once
    STC_RECOMPUTE_ALWAYS,      // all
} stc_recompute;

// "auto", "never", "except-last" or "always". NULL for any other number.
const char *stc_recompute_name(stc_recompute recompute);

STC_END_DECLARATIONS

#endif
