#include "optim/unit_update.h"

#include "fsdp/collectives.h"

void stc_declare_update_inputs(stc_auxiliary_builder *builder, const stc_parameter_storage *storage,
                               const stc_unit *unit, int64_t elements, stc_value *out_inputs) {
    out_inputs[STC_UPDATE_SETTINGS] = stc_settings_input(builder, storage);
    out_inputs[STC_UPDATE_GRAD_NORM] = stc_grad_norm_input(builder);
    for (int i = STC_UPDATE_WEIGHT; i < stc_update_inputs_of(unit); i++)
        out_inputs[i] = stc_auxiliary_input(builder, STC_TYPE(stc_update_dtype(unit, i), elements));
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

stc_unit_update stc_begin_unit_update(stc_update_lowering *update, int unit) {
    const stc_parameter_storage *storage = update->storage;
    int owner = stc_unit_owner(storage, unit);
    stc_unit_update begun = {
        .unit = unit,
        .stored = {[STC_UPDATE_SETTINGS] = stc_settings_slice(storage),
                   [STC_UPDATE_GRAD_NORM] = stc_grad_norm_slice(),
                   [STC_UPDATE_WEIGHT] = stc_find_weight_replica(storage, unit, owner)->shard,
                   [STC_UPDATE_GRADIENT] = gradient_of_shard(update, unit)}};
    for (int i = 0; i < STC_MAX_OPTIMIZER_STATES; i++)
        begun.stored[STC_UPDATE_STATE + i] = storage->states[unit].optimizer_states[i];
    for (int i = 0; i < STC_MOST_UPDATE_INPUTS; i++)
        begun.on_device[i] = stc_emit_fetch(update->emitter, owner, stc_in_update, begun.stored[i]);
    return begun;
}

void stc_end_unit_update(stc_update_lowering *update, const stc_unit_update *unit) {
    const stc_unit *flat = &update->storage->units.items[unit->unit];
    const stc_unit_state *state = &update->storage->states[unit->unit];
    int owner = stc_unit_owner(update->storage, unit->unit);
    for (int i = 0; i < STC_MOST_UPDATE_INPUTS; i++)
        stc_update_write_back(update, owner, unit->on_device[i], unit->stored[i]);
    if (!stc_fused_op_of(flat->optimizer.settings) &&
        !stc_unit_has_collective(flat, STC_AUX_GATHER_GRADIENT))
        stc_emit_clear(update->emitter, owner, stc_in_update, unit->stored[STC_UPDATE_GRADIENT]);

    for (int i = 0; i < state->weight_replicas.count; i++) {
        const stc_weight_replica *other = &state->weight_replicas.items[i];
        if (other->rank != owner)
            stc_update_transfer(update, owner, unit->on_device[STC_UPDATE_WEIGHT], other->rank,
                                other->shard);
    }
}
