#include "optim/clip_grad_norm.h"

#include "collectives/ops/request.h"
#include "graph/sum.h"

// A stage's ranks add up their sums along these groups in turn, which other collectives use anyway.
enum { TENSOR, SHARDS, ACROSS, SUMMING_GROUPS };

static bool sums_along(const stc_parameter_storage *storage, int group) {
    const stc_shard_layout *layout = &storage->shard_layout;
    return group == TENSOR   ? stc_storage_mesh(storage).tp > 1
           : group == SHARDS ? layout->shards > 1
                             : layout->replicas > layout->shards;
}

// Of the ranks that have the same gradient, only the first counts it.
static bool is_counted(const stc_parameter_info *info, const stc_mesh *mesh) {
    return (info->options.placement.mesh_axis || !mesh->tensor->rank) &&
           (!info->options.ignored || !mesh->context->rank);
}

static void record_sum_squares(stc_auxiliary_builder *b, const stc_parameter_storage *storage,
                               int index, const stc_mesh *mesh) {
    const stc_compiled_model_options *compiled = &storage->options.compiled;
    const stc_unit *unit = &storage->units.items[index];
    const stc_shard_layout *layout = &unit->shard_layout;
    stc_type piece = STC_TYPE(unit->summed, unit->elements / layout->replicas);
    stc_value settings = stc_settings_input(b, storage);
    stc_value sum = stc_sums_input(b, 1);
    stc_value total = stc_auxiliary_input(b, piece);
    for (int i = 1; i < storage->states[index].accumulators.count; i++)
        stc_accumulate(b->graph, total, stc_auxiliary_input(b, piece));
    for (int i = 0; i < unit->slots.count; i++) {
        const stc_slot *slot = &unit->slots.items[i];
        stc_segment segment = stc_segment_of(unit, slot, stc_piece_of(layout, mesh->replicas->rank),
                                             layout->replicas);
        const stc_parameter_info *info =
            stc_model_parameter(compiled->model, (stc_parameter){slot->parameter});
        segment.count = is_counted(info, mesh) ? segment.count : 0;

        // The blocks of a parameter that tp divides would change with the degree.
        bool by_element = compiled->partitioning.slices > 1 && info->options.placement.mesh_axis;
        if (slot->trained)
            STC_APPLY(b->graph, by_element ? &stc_op_add_each_square : &stc_op_add_squares,
                      &segment, settings, sum, total);
    }
}

stc_status stc_compile_grad_norm(stc_auxiliary_builder *builder,
                                 const stc_parameter_storage *storage, const stc_mesh *mesh,
                                 int rank) {
    stc_group *groups[] = {
        [TENSOR] = mesh->tensor, [SHARDS] = mesh->shards, [ACROSS] = mesh->across};
    for (int group = 0; group < SUMMING_GROUPS; group++) {
        if (!sums_along(storage, group))
            continue;
        STC_TRY(stc_auxiliary_begin(builder, STC_AUX_ALL_REDUCE_SUM, group));
        stc_value sum = stc_sums_input(builder, 1);
        stc_auxiliary_result(builder, stc_all_reduce_integers(builder->graph, groups[group], sum));
        STC_TRY(stc_auxiliary_compile(builder));
    }

    STC_TRY(stc_auxiliary_begin(builder, STC_AUX_GRAD_NORM, 0));
    stc_value settings = stc_settings_input(builder, storage);
    stc_value sums = stc_sums_input(builder, storage->options.ranks);
    stc_auxiliary_result(builder,
                         STC_APPLY(builder->graph, &stc_op_grad_norm, NULL, settings, sums));
    STC_TRY(stc_auxiliary_compile(builder));

    for (int unit = 0; unit < storage->units.count; unit++) {
        if (!stc_rank_trains_unit(storage, rank, unit))
            continue;
        STC_TRY(stc_auxiliary_begin(builder, STC_AUX_SUM_SQUARES, unit));
        record_sum_squares(builder, storage, unit, mesh);
        STC_TRY(stc_auxiliary_compile(builder));
    }
    return STC_OK;
}

static void sum_squares(stc_update_lowering *update, int unit) {
    const stc_parameter_storage *storage = update->storage;
    const stc_accumulator *accumulators = storage->states[unit].accumulators.items;
    int count = storage->states[unit].accumulators.count, owner = stc_unit_owner(storage, unit);
    stc_buffer_slice *arguments = STC_NEW(&update->emitter->heap, stc_buffer_slice, 2 + count);
    if (!arguments)
        return;
    arguments[0] = stc_settings_slice(storage);
    arguments[1] = stc_sums_slice(storage, 0, 1);
    stc_buffer_slice *totals = &arguments[2];
    for (int i = 0; i < count; i++) {
        totals[i] = accumulators[i].total;
        if (accumulators[i].rank != owner) {
            totals[i] = stc_emit_unit_allocation(update->emitter, owner, totals[i].bytes);
            stc_update_transfer(update, accumulators[i].rank, accumulators[i].total, owner,
                                totals[i]);
        }
    }
    stc_update_wait_for_transfers(update);
    stc_emit_call(update->emitter, owner, stc_in_update,
                  stc_auxiliary_id(STC_AUX_SUM_SQUARES, unit), arguments);
    for (int i = 1; i < count; i++)
        stc_emit_clear(update->emitter, accumulators[i].rank, stc_in_update, accumulators[i].total);
}

void stc_lower_grad_norm(stc_update_lowering *update) {
    const stc_parameter_storage *storage = update->storage;
    int ranks = storage->options.ranks;
    stc_buffer_slice sum = stc_sums_slice(storage, 0, 1), norm = stc_grad_norm_slice();

    // Tied units have other ranks to wait for, so they come last.
    stc_for_trained_units(update, false, sum_squares);
    stc_for_trained_units(update, true, sum_squares);
    for (int group = 0; group < SUMMING_GROUPS; group++)
        for (int rank = 0; sums_along(storage, group) && rank < ranks; rank++)
            stc_emit_call(update->emitter, rank, stc_in_update,
                          stc_auxiliary_id(STC_AUX_ALL_REDUCE_SUM, group),
                          (stc_buffer_slice[]){sum, sum});
    for (int rank = 1; rank < ranks; rank++)
        stc_update_transfer(update, rank, sum, 0, stc_sums_slice(storage, rank, 1));
    stc_update_wait_for_transfers(update);

    stc_buffer_slice arguments[] = {stc_settings_slice(storage), stc_sums_slice(storage, 0, ranks),
                                    norm};
    stc_emit_call(update->emitter, 0, stc_in_update, stc_auxiliary_id(STC_AUX_GRAD_NORM, 0),
                  arguments);
    for (int rank = 1; rank < ranks; rank++)
        stc_update_transfer(update, 0, norm, rank, norm);
    stc_update_wait_for_transfers(update);
}
