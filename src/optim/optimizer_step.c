#include "optim/optimizer_step.h"

#include "base/integer.h"
#include "optim/rule_step.h"
#include "optim/unit_update.h"
#include "optim/whole_tensors.h"

// An elementwise rule takes a parameter in pieces, so that its values need little memory.
enum { LEAST_PIECE = 1 << 16, MOST_PIECES = 16 };

static int64_t shard_elements(const stc_unit *unit) {
    return unit->elements / unit->shard_layout.shards;
}

static stc_segment own_segment(const stc_unit *unit, const stc_slot *slot, const stc_mesh *mesh) {
    const stc_shard_layout *layout = &unit->shard_layout;
    return stc_segment_of(unit, slot, stc_shard_of(layout, stc_group_rank(mesh->replicas)),
                          layout->shards);
}

static stc_status compile_fused(stc_auxiliary_builder *b, const stc_parameter_storage *storage,
                                int index, const stc_mesh *mesh) {
    const stc_unit *unit = &storage->units.items[index];
    stc_value inputs[STC_MOST_UPDATE_INPUTS];
    STC_TRY(stc_auxiliary_begin(b, STC_AUX_OPTIMIZER_STEP, index));
    stc_declare_update_inputs(b, storage, unit, shard_elements(unit), inputs);
    for (int i = 0; i < unit->slots.count; i++) {
        stc_segment segment = own_segment(unit, &unit->slots.items[i], mesh);
        if (unit->slots.items[i].trained)
            stc_apply(b->graph, stc_fused_op_of(unit->optimizer.settings), &segment, inputs,
                      stc_update_inputs_of(unit), NULL);
    }
    return stc_auxiliary_compile(b);
}

// A rule need not make 0 of 0, so it must not reach the padding of a tp rank's part.
static stc_segment without_padding(const stc_parameter_storage *storage, const stc_unit *unit,
                                   const stc_slot *slot, const stc_mesh *mesh) {
    const stc_parameter_info *info = stc_info_of_slot(storage, slot);
    stc_slot real = *slot;
    real.count = stc_local_index(info, storage->options.compiled.partitioning,
                                 stc_group_rank(mesh->tensor), stc_type_elements(info->type));
    return own_segment(unit, &real, mesh);
}

// Every rank's pieces have one size, so that all need the same scratch. The last may reach beyond
// the segment, and what it makes of those elements is dropped.
static void record_piece(stc_graph *graph, const stc_unit *unit, stc_segment stored, int64_t size,
                         const stc_value *inputs) {
    int64_t first = stc_min(stored.first, shard_elements(unit) - size);
    stc_value piece[STC_MOST_UPDATE_INPUTS];
    for (int i = 0; i < stc_update_inputs_of(unit); i++)
        piece[i] = i < STC_UPDATE_WEIGHT ? inputs[i] : stc_slice(graph, inputs[i], 0, first, size);
    stc_record_rule(graph, unit->optimizer.settings, stored.parameter, piece);
    stc_store_rule_results(graph, unit->optimizer.settings, stored, inputs, piece,
                           stored.first - first);
}

// For lowering, it is that of a rank with as much of the parameter as any can have.
static stc_status compile_elementwise(stc_auxiliary_builder *b,
                                      const stc_parameter_storage *storage, const stc_unit *unit,
                                      const stc_slot *slot, const stc_mesh *mesh,
                                      bool for_lowering) {
    int64_t most = stc_min(slot->count, shard_elements(unit));
    int64_t pieces = stc_max(stc_min(most / LEAST_PIECE, MOST_PIECES), 1);
    int64_t size = stc_round_up(stc_divide_up(most, pieces), STC_NORM_BLOCK);
    stc_segment own = for_lowering ? (stc_segment){slot->parameter, 0, most}
                                   : without_padding(storage, unit, slot, mesh);
    stc_value inputs[STC_MOST_UPDATE_INPUTS];
    STC_TRY(stc_auxiliary_begin(b, STC_AUX_RULE_STEP, slot->parameter - 1));
    stc_declare_update_inputs(b, storage, unit, shard_elements(unit), inputs);
    for (int64_t done = 0; done < own.count; done += size)
        record_piece(
            b->graph, unit,
            (stc_segment){own.parameter, own.first + done, stc_min(size, own.count - done)}, size,
            inputs);
    STC_TRY(
        stc_rule_status(b->graph, unit->optimizer.settings, stc_info_of_slot(storage, slot)->name));
    return stc_auxiliary_compile(b);
}

stc_status stc_compile_optimizer_step(stc_auxiliary_builder *builder,
                                      const stc_parameter_storage *storage, const stc_mesh *mesh,
                                      int rank) {
    for (int index = 0; index < storage->units.count; index++) {
        const stc_unit *unit = &storage->units.items[index];
        if (!stc_rank_trains_unit(storage, rank, index) || stc_takes_whole_tensors(unit))
            continue;
        bool fused = stc_fused_op_of(unit->optimizer.settings);
        if (fused)
            STC_TRY(compile_fused(builder, storage, index, mesh));
        for (int i = 0; !fused && i < unit->slots.count; i++)
            if (unit->slots.items[i].trained)
                STC_TRY(compile_elementwise(builder, storage, unit, &unit->slots.items[i], mesh,
                                            rank < 0));
    }
    return stc_compile_whole_tensor_steps(builder, storage, mesh, rank);
}

static void step_unit(stc_update_lowering *update, int index) {
    const stc_unit *unit = &update->storage->units.items[index];
    if (stc_takes_whole_tensors(unit))
        return;
    int owner = stc_unit_owner(update->storage, index);
    bool fused = stc_fused_op_of(unit->optimizer.settings);
    stc_unit_update begun = stc_begin_unit_update(update, index);
    if (fused)
        stc_emit_call(update->emitter, owner, stc_in_update,
                      stc_auxiliary_id(STC_AUX_OPTIMIZER_STEP, index), begun.on_device);
    for (int i = 0; !fused && i < unit->slots.count; i++)
        if (unit->slots.items[i].trained)
            stc_emit_call(update->emitter, owner, stc_in_update,
                          stc_auxiliary_id(STC_AUX_RULE_STEP, unit->slots.items[i].parameter - 1),
                          begun.on_device);
    stc_end_unit_update(update, &begun);
}

void stc_lower_optimizer_step(stc_update_lowering *update) {
    // Other ranks are waiting for the tied units, so they come first.
    stc_for_trained_units(update, true, step_unit);
    stc_lower_whole_tensor_steps(update);
    stc_for_trained_units(update, false, step_unit);
    stc_update_wait_for_transfers(update);
}
