// What a stage's forward does with the activations that its backward needs.
#ifndef STC_CHECKPOINT_POLICY_H
#define STC_CHECKPOINT_POLICY_H

#include <stagecoach/checkpoint.h>

typedef enum stc_checkpoint_policy {
    STC_POLICY_SAVE,      // they stay on the device
    STC_POLICY_OFFLOAD,   // they wait in host memory
    STC_POLICY_RECOMPUTE, // only the stage's inputs stay, and its forward runs again
} stc_checkpoint_policy;

// `backward_is_next` says that the rank runs this micro-batch's backward right after its forward.
// Dropping its activations would then free nothing that anything else could use.
bool stc_recompute_applies(stc_recompute recompute, bool backward_is_next);

// `offload` has the bits of stc_offload. A stage with no backward has nothing to recompute.
stc_checkpoint_policy stc_choose_checkpoint_policy(stc_recompute recompute, unsigned offload,
                                                   bool has_backward, bool backward_is_next);

#endif
