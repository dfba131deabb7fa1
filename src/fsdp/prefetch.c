#include "fsdp/prefetch.h"

#include "fsdp/unshard.h"

// An all-gather that is already in flight counts toward the limit.
static void prefetch(stc_fsdp *fsdp) {
    int allowed = fsdp->storage->options.sharding.prefetch_limit;
    for (int i = 0; allowed > 0 && i < fsdp->execution_order.count; i++) {
        int unit = fsdp->execution_order.items[i];
        const stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, fsdp->action.rank, unit);
        if (state->last_read <= fsdp->position ||
            (state->unsharded && !state->all_gather.instruction))
            continue;
        stc_unshard(fsdp, fsdp->action.rank, fsdp->action.about, unit);
        allowed--;
    }
}

void stc_prefetch_before_layer(stc_fsdp *fsdp) {
    const stc_sharding *sharding = &fsdp->storage->options.sharding;
    if (fsdp->action.direction > 0 ? !sharding->no_forward_prefetch
                                   : sharding->backward_prefetch == STC_PREFETCH_BEFORE)
        prefetch(fsdp);
}

void stc_prefetch_after_reshard(stc_fsdp *fsdp) {
    const stc_sharding *sharding = &fsdp->storage->options.sharding;
    if (fsdp->action.direction < 0 && sharding->backward_prefetch == STC_PREFETCH_AFTER)
        prefetch(fsdp);
}
