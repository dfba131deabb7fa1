#include "fsdp/prefetch.h"

#include "fsdp/unshard.h"

// A unit that is already on its way counts toward the limit. All-gathers and plain copies from host
// memory have a limit each, as they take different paths.
static void prefetch(stc_fsdp *fsdp) {
    int gathers = fsdp->storage->options.sharding.prefetch_limit, copies = gathers;
    for (int i = 0; i < fsdp->execution_order.count; i++) {
        int unit = fsdp->execution_order.items[i];
        const stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, fsdp->action.rank, unit);
        int *allowed = state->copied ? &copies : &gathers;
        bool arrived = state->copied ? state->first_read <= fsdp->position
                                     : state->unsharded && !state->all_gather.instruction;
        if (*allowed <= 0 || state->last_read <= fsdp->position || arrived)
            continue;
        stc_unshard(fsdp, fsdp->action.rank, fsdp->action.about, unit);
        --*allowed;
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
