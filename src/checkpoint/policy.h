// For which micro-batches a stage runs layers forward again before their backward.
#ifndef STC_CHECKPOINT_POLICY_H
#define STC_CHECKPOINT_POLICY_H

#include <stagecoach/checkpoint.h>

// Whether a mode runs whole layers again.
static inline bool stc_recomputes_layers(stc_recompute recompute) {
    return recompute == STC_RECOMPUTE_EXCEPT_LAST || recompute == STC_RECOMPUTE_ALWAYS;
}

// NEVER, EXCEPT_LAST or ALWAYS, for the `before_backward` of a stage that has `layers` layers.
stc_recompute stc_mode_before_backward(stc_recompute recompute, stc_stage_recomputation stage,
                                       int layers, bool is_last_stage);

// `backward_is_next` says that the rank runs this micro-batch's backward right after its forward.
// Dropping its last layers' activations would then free nothing that anything else could use.
bool stc_recompute_applies(stc_recompute recompute, bool backward_is_next);

#endif
