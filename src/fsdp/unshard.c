#include "fsdp/unshard.h"

// When something that is kept of a unit's weights has to be made again.
static stc_condition staleness(const stc_unit *unit, bool trained) {
    return trained || unit->buffers ? STC_IF_STALE : STC_IF_WRITTEN;
}

void stc_unshard(stc_fsdp *fsdp, int rank, stc_instruction about, int unit) {
    stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, rank, unit);
    if (state->unsharded)
        return;
    const stc_unit *flat = &fsdp->storage->units.items[unit];
    const stc_weight_replica *weights = stc_find_weight_replica(fsdp->storage, unit, rank);
    bool kept = weights->whole.bytes;
    about.condition = kept ? staleness(flat, flat->trained) : STC_ALWAYS;
    stc_buffer_slice shard = stc_emit_fetch(fsdp->emitter, rank, about, weights->shard);
    state->unsharded = true;
    if (state->copied) {
        state->weights = shard;
        return;
    }
    state->weights =
        kept ? weights->whole
             : stc_emit_unit_allocation(fsdp->emitter, rank,
                                        stc_unit_bytes(flat, flat->used, flat->elements));
    state->all_gather = stc_fsdp_start_collective(fsdp, rank, about, STC_AUX_ALL_GATHER, unit,
                                                  shard, state->weights);
}

void stc_wait_for_unshard(stc_fsdp *fsdp, int rank, int unit) {
    stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, rank, unit);
    fsdp->ranks[rank].needs_prepacking |=
        state->all_gather.instruction && !state->weights.allocation;
    stc_emit_wait(fsdp->emitter, &state->all_gather);
}

// An allocation ends with the last instruction that names it, so there is nothing to emit.
bool stc_reshard(stc_fsdp *fsdp, int unit) {
    stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, fsdp->action.rank, unit);
    state->last_read = 0;
    state->unsharded = !state->weights.allocation;
    return !state->unsharded;
}

static stc_buffer_slice slot_weights(const stc_fsdp *fsdp, int rank, stc_slot_index index) {
    const stc_unit *unit = &fsdp->storage->units.items[index.unit];
    const stc_slot *slot = &unit->slots.items[index.slot];
    stc_buffer_slice weights = stc_fsdp_unit_at(fsdp, rank, index.unit)->weights;
    weights.offset += stc_unit_bytes(unit, unit->used, slot->first);
    weights.bytes = stc_unit_bytes(unit, unit->used, slot->count);
    weights.prepacked_offset =
        stc_find_weight_replica(fsdp->storage, index.unit, rank)->prepacked[index.slot];
    weights.prepacked = weights.prepacked_offset >= 0;
    return weights;
}

stc_buffer_slice stc_unsharded_weight(const stc_fsdp *fsdp, int parameter) {
    return slot_weights(fsdp, fsdp->action.rank, fsdp->storage->slot_of[parameter]);
}

static void prepack_unit(stc_fsdp *fsdp, int rank, stc_instruction about, int index) {
    const stc_unit *unit = &fsdp->storage->units.items[index];
    about.opcode = STC_DO_PREPACK;
    for (int slot = 0; slot < unit->slots.count; slot++) {
        stc_buffer_slice weights = slot_weights(fsdp, rank, (stc_slot_index){index, slot});
        if (!weights.prepacked)
            continue;
        about.subject = unit->slots.items[slot].parameter;
        about.condition = staleness(unit, unit->slots.items[slot].trained);
        stc_emit_argument(fsdp->emitter, rank, weights, false);
        stc_emit(fsdp->emitter, rank, about);
    }
}

void stc_prepack_weights(stc_fsdp *fsdp, int rank, stc_instruction about) {
    for (int unit = 0; fsdp->ranks[rank].needs_prepacking && unit < fsdp->storage->units.count;
         unit++) {
        stc_fsdp_unit *state = stc_fsdp_unit_at(fsdp, rank, unit);
        if (state->unsharded && !state->all_gather.instruction && !state->prepacked) {
            prepack_unit(fsdp, rank, about, unit);
            state->prepacked = true;
        }
    }
    fsdp->ranks[rank].needs_prepacking = false;
}

void stc_refresh_weights(stc_fsdp *fsdp, int rank, stc_instruction about) {
    for (int unit = 0; unit < fsdp->storage->units.count; unit++) {
        const stc_weight_replica *weights = stc_find_weight_replica(fsdp->storage, unit, rank);
        if (weights && weights->whole.bytes) {
            stc_unshard(fsdp, rank, about, unit);
            stc_wait_for_unshard(fsdp, rank, unit);
        }
    }
    stc_prepack_weights(fsdp, rank, about);
}
