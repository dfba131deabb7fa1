// Which of a stage's micro-batches are checkpointed.
#ifndef STC_CHECKPOINT_POLICY_H
#define STC_CHECKPOINT_POLICY_H

#include <stagecoach/checkpoint.h>

// `backward_is_next` says that the rank runs this micro-batch's backward right after its forward.
// Dropping its activations would then free nothing that anything else could use.
bool stc_recompute_applies(stc_recompute recompute, bool backward_is_next);

#endif
