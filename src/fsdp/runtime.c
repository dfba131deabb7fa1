#include "fsdp/runtime.h"

#include "fsdp/prefetch.h"
#include "fsdp/reduce.h"
#include "fsdp/unshard.h"

stc_status stc_fsdp_start(stc_fsdp *fsdp) {
    const stc_parameter_storage *storage = fsdp->storage;
    stc_heap *heap = &fsdp->emitter->heap;
    fsdp->units =
        STC_NEW(heap, stc_fsdp_unit, (int64_t)storage->options.ranks * storage->units.count);
    fsdp->ranks = STC_NEW(heap, stc_fsdp_rank, storage->options.ranks);
    if (!fsdp->units || !fsdp->ranks)
        return stc_out_of_memory();
    for (int unit = 0; unit < storage->units.count; unit++) {
        for (int i = 0; i < storage->states[unit].weight_replicas.count; i++) {
            const stc_weight_replica *weights = &storage->states[unit].weight_replicas.items[i];
            *stc_fsdp_unit_at(fsdp, weights->rank, unit) =
                (stc_fsdp_unit){.unsharded = !weights->gathered,
                                .copied = weights->copied,
                                .weights = weights->whole};
            fsdp->ranks[weights->rank].needs_prepacking = true;
        }
    }
    return STC_OK;
}

// The unit of the layer's next argument, from `*next` on, that has this role and that the action
// touches; or -1.
static int next_unit(const stc_fsdp *fsdp, int position, stc_role role, int *next) {
    const stc_layer_signature *layer = &fsdp->signature->layers[stc_fsdp_layer_at(fsdp, position)];
    while (*next < layer->arguments.count) {
        const stc_layer_argument *argument = &layer->arguments.items[(*next)++];
        if (argument->role == role &&
            argument->use.touched & stc_fsdp_visit_at(fsdp, position)->phases)
            return fsdp->storage->slot_of[argument->index].unit;
    }
    return -1;
}

#define EACH_UNIT(fsdp, position, role)                                                            \
    for (int next = 0, unit; (unit = next_unit((fsdp), (position), (role), &next)) >= 0;)

void stc_fsdp_begin_action(stc_fsdp *fsdp, const stc_fsdp_action *action) {
    fsdp->action = *action;
    fsdp->position = 0;
    fsdp->execution_order.count = 0;
    fsdp->gathers = false;
    for (int position = 1; position <= action->visit_count; position++) {
        EACH_UNIT (fsdp, position, STC_ROLE_WEIGHT) {
            stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, action->rank, unit);
            if (!state->last_read) {
                STC_PUSH(&fsdp->emitter->heap, &fsdp->execution_order, unit);
                state->first_read = position;
                fsdp->gathers |= !state->unsharded && !state->copied;
            }
            state->last_read = position;
        }
        EACH_UNIT (fsdp, position, STC_ROLE_ACCUMULATOR)
            stc_fsdp_unit_at(fsdp, action->rank, unit)->last_accumulation = position;
    }
}

void stc_fsdp_before_layer(stc_fsdp *fsdp) {
    int rank = fsdp->action.rank, position = ++fsdp->position;
    stc_emitted_in_action(fsdp->emitter, rank, &fsdp->first_instruction);
    EACH_UNIT (fsdp, position, STC_ROLE_WEIGHT)
        stc_unshard(fsdp, rank, fsdp->action.about, unit);
    EACH_UNIT (fsdp, position, STC_ROLE_WEIGHT)
        stc_wait_for_unshard(fsdp, rank, unit);
    stc_prefetch_before_layer(fsdp);
    EACH_UNIT (fsdp, position, STC_ROLE_ACCUMULATOR)
        stc_prepare_gradient(fsdp, unit);
}

// The timeline shows layers only where it has all-gathers to hold them against.
static void add_layer_spans(stc_fsdp *fsdp) {
    int count = 0;
    stc_instruction *emitted = stc_emitted_in_action(fsdp->emitter, fsdp->action.rank, &count);
    for (int at = fsdp->first_instruction; fsdp->gathers && at < count; at++)
        if (emitted[at].opcode == STC_DO_RUN)
            stc_fsdp_add_span(fsdp, fsdp->action.rank, &emitted[at], STC_SPAN_LAYER, -1);
}

void stc_fsdp_after_layer(stc_fsdp *fsdp) {
    int position = fsdp->position;
    if (!stc_fsdp_recomputes_at(fsdp, position))
        add_layer_spans(fsdp);
    EACH_UNIT (fsdp, position, STC_ROLE_WEIGHT)
        if (stc_fsdp_unit_at(fsdp, fsdp->action.rank, unit)->last_read == position)
            fsdp->freed |= stc_reshard(fsdp, unit);
    if (stc_fsdp_recomputes_at(fsdp, position))
        return;
    if (fsdp->freed)
        stc_prefetch_after_reshard(fsdp);
    fsdp->freed = false;
    EACH_UNIT (fsdp, position, STC_ROLE_ACCUMULATOR)
        stc_reduce_gradient_if_complete(fsdp, unit);
}
