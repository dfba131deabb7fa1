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

// What a trainer computes again. Under EXCEPT_LAST and ALWAYS a layer keeps nothing from its
// forward, and the layers run again a few at a time, as their backward comes. A mode is left out
// where it would hold more than NEVER, and stc_layout says what remains.
typedef enum stc_recompute {
    STC_RECOMPUTE_AUTO,        // no more than it takes to fit in memory
    STC_RECOMPUTE_NEVER,       // nothing
    STC_RECOMPUTE_EXCEPT_LAST, // all but the last layers of a forward whose backward comes next
    STC_RECOMPUTE_ALWAYS,      // those too, in each stage but the model's last
    STC_RECOMPUTE_SELECTIVE,   // within each layer, the ops that free the most for their cost
} stc_recompute;

// Which of a stage's layers run forward again. A layer that both counts cover runs three times.
typedef struct stc_stage_recomputation {
    int in_backward; // its first so many, each run of them just before that run's backward
    int run_length;  // counted from the last of those, so the first run may be shorter

    // Its last so many, together, while the stage waits for its gradient.
    int before_backward;
} stc_stage_recomputation;

// "auto", "never", "except-last", "always" or "selective". NULL for any other number.
const char *stc_recompute_name(stc_recompute recompute);

STC_END_DECLARATIONS

#endif
