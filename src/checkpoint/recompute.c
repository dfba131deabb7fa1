#include "checkpoint/recompute.h"

stc_status stc_checkpointing_start(stc_checkpointing *checkpointing, int micro_batches,
                                   stc_heap *heap) {
    checkpointing->policies =
        STC_NEW(heap, stc_checkpoint_policy, (int64_t)micro_batches * checkpointing->stages);
    return checkpointing->policies ? STC_OK : stc_out_of_memory();
}

static stc_checkpoint_policy *policy_at(const stc_checkpointing *c, const stc_instruction *about) {
    return &c->policies[(int64_t)about->micro_batch * c->stages + about->stage];
}

void stc_checkpoint_forward(stc_checkpointing *checkpointing, stc_instruction *forward,
                            bool has_backward, bool backward_is_next) {
    stc_checkpoint_policy policy = stc_choose_checkpoint_policy(
        checkpointing->recompute, checkpointing->offload, has_backward, backward_is_next);
    *policy_at(checkpointing, forward) = policy;
    forward->checkpointing = policy == STC_POLICY_RECOMPUTE;
}

stc_checkpoint_policy stc_checkpoint_policy_of(const stc_checkpointing *checkpointing,
                                               const stc_instruction *about) {
    return *policy_at(checkpointing, about);
}
