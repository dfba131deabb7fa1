#include "optim/optimizer_step.h"

#include "fsdp/collectives.h"

enum { MOST_ARGUMENTS = STC_UPDATE_STATE + STC_MAX_OPTIMIZER_STATES };

static void record_step(stc_auxiliary_builder *b, const stc_parameter_storage *storage,
                        const stc_optimizer *optimizer, const stc_unit *unit, int replica) {
    const stc_shard_layout *layout = &unit->shard_layout;
    stc_value inputs[MOST_ARGUMENTS];
    inputs[STC_UPDATE_SETTINGS] = stc_settings_input(b, storage);
    inputs[STC_UPDATE_GRAD_NORM] = stc_grad_norm_input(b);
    for (int i = STC_UPDATE_WEIGHT; i < STC_UPDATE_STATE + stc_optimizer_states(optimizer); i++) {
        stc_dtype dtype = i == STC_UPDATE_WEIGHT ? unit->stored : unit->summed;
        inputs[i] = stc_auxiliary_input(b, STC_TYPE(dtype, unit->elements / layout->shards));
    }
    for (int i = 0; i < unit->slots.count; i++) {
        const stc_slot *slot = &unit->slots.items[i];
        stc_segment segment =
            stc_segment_of(unit, slot, stc_shard_of(layout, replica), layout->shards);
        if (slot->trained)
            stc_optimizer_record(b->graph, optimizer, segment, inputs);
    }
}

stc_status stc_compile_optimizer_step(stc_auxiliary_builder *builder,
                                      const stc_parameter_storage *storage,
                                      const stc_optimizer *optimizer, const stc_mesh *mesh,
                                      int rank) {
    for (int unit = 0; unit < storage->units.count; unit++) {
        if (!stc_rank_trains_unit(storage, rank, unit))
            continue;
        STC_TRY(stc_auxiliary_begin(builder, STC_AUX_OPTIMIZER_STEP, unit));
        record_step(builder, storage, optimizer, &storage->units.items[unit],
                    stc_group_rank(mesh->replicas));
        STC_TRY(stc_auxiliary_compile(builder));
    }
    return STC_OK;
}

// Where several replicas hold one shard, each has summed only a piece of its gradient.
static stc_buffer_slice gradient_of_shard(stc_update_lowering *update, int index) {
    const stc_unit *unit = &update->storage->units.items[index];
    stc_buffer_slice piece = update->storage->states[index].accumulators.items[0].total;
    if (!stc_unit_has_collective(unit, STC_AUX_GATHER_GRADIENT))
        return piece;
    int owner = stc_unit_owner(update->storage, index);
    int pieces = unit->shard_layout.replicas / unit->shard_layout.shards;
    stc_buffer_slice gradient =
        stc_emit_unit_allocation(update->emitter, owner, piece.bytes * pieces);
    stc_emit_call(update->emitter, owner, stc_in_update,
                  stc_auxiliary_id(STC_AUX_GATHER_GRADIENT, index),
                  (stc_buffer_slice[]){piece, gradient});
    stc_emit_clear(update->emitter, owner, stc_in_update, piece);
    return gradient;
}

static void step_unit(stc_update_lowering *update, int unit) {
    const stc_parameter_storage *storage = update->storage;
    const stc_unit_state *state = &storage->states[unit];
    int owner = stc_unit_owner(storage, unit);
    stc_buffer_slice stored[MOST_ARGUMENTS] = {
        [STC_UPDATE_SETTINGS] = stc_settings_slice(storage),
        [STC_UPDATE_GRAD_NORM] = stc_grad_norm_slice(),
        [STC_UPDATE_WEIGHT] = stc_find_weight_replica(storage, unit, owner)->shard,
        [STC_UPDATE_GRADIENT] = gradient_of_shard(update, unit),
    };
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES; i++)
        stored[STC_UPDATE_STATE + i] = state->optimizer_states[i];

    stc_buffer_slice on_device[MOST_ARGUMENTS];
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        on_device[i] = stc_emit_fetch(update->emitter, owner, stc_in_update, stored[i]);
    stc_emit_call(update->emitter, owner, stc_in_update,
                  stc_auxiliary_id(STC_AUX_OPTIMIZER_STEP, unit), on_device);
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        stc_update_write_back(update, owner, on_device[i], stored[i]);

    for (int i = 0; i < state->weight_replicas.count; i++) {
        const stc_weight_replica *other = &state->weight_replicas.items[i];
        if (other->rank != owner)
            stc_update_transfer(update, owner, on_device[STC_UPDATE_WEIGHT], other->rank,
                                other->shard);
    }
}

void stc_lower_optimizer_step(stc_update_lowering *update) {
    // Other ranks are waiting for the tied units, so they come first.
    stc_for_trained_units(update, true, step_unit);
    stc_for_trained_units(update, false, step_unit);
    stc_update_wait_for_transfers(update);
}
