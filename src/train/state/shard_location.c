#include "train/state/shard_location.h"

#include "ops/storage/format.h"

stc_holder stc_holder_of(const stc_parameter_storage *storage, int rank) {
    stc_mesh_sizes mesh = stc_storage_mesh(storage);
    stc_coordinates at = stc_coordinates_of(mesh, rank);
    return (stc_holder){at.pp, at.dp * mesh.cp + at.cp, at.tp};
}

int stc_rank_of_holder(const stc_parameter_storage *storage, stc_holder holder) {
    stc_mesh_sizes mesh = stc_storage_mesh(storage);
    return stc_rank_at(mesh, (stc_coordinates){holder.pp, holder.replica / mesh.cp,
                                               holder.replica % mesh.cp, holder.tp});
}

int stc_tp_parts(const stc_parameter_storage *storage, int id) {
    bool placed = stc_info_of_parameter(storage, id)->options.placement.mesh_axis;
    return placed ? stc_storage_mesh(storage).tp : 1;
}

stc_shard stc_local_range(const stc_parameter_storage *storage, int id, int rank, stc_shard whole) {
    const stc_parameter_info *info = stc_info_of_parameter(storage, id);
    stc_partitioning partitioning = storage->options.compiled.partitioning;
    int tp = stc_holder_of(storage, rank).tp;
    int64_t first = stc_local_index(info, partitioning, tp, whole.first);
    return (stc_shard){first,
                       stc_local_index(info, partitioning, tp, whole.first + whole.count) - first};
}

stc_shard stc_first_run(const stc_parameter_storage *storage, int id, int rank, stc_shard range) {
    stc_global_run run = stc_global_run_at(
        stc_info_of_parameter(storage, id), storage->options.compiled.partitioning,
        stc_holder_of(storage, rank).tp, range.first, range.first + range.count);
    return (stc_shard){run.first, run.count};
}

int stc_first_owner(const stc_parameter_storage *storage, int unit) {
    const stc_unit_state *stored = &storage->states[unit];
    return stored->accumulators.count ? stc_unit_owner(storage, unit)
                                      : stored->weight_replicas.items[0].rank;
}

stc_shard_location stc_locate_shard(const stc_parameter_storage *storage, stc_state state, int unit,
                                    int rank) {
    if (unit < 0 || unit >= storage->units.count || rank < 0 ||
        rank >= stc_storage_world_size(storage))
        return (stc_shard_location){.parts = 1};
    stc_holder holder = stc_holder_of(storage, rank);
    const stc_shard_layout *layout = &storage->units.items[unit].shard_layout;
    const stc_unit_state *stored = &storage->states[unit];
    const stc_weight_replica *weights = stc_find_weight_replica(storage, unit, holder.pp);
    stc_shard_location location = {.index = stc_shard_of(layout, holder.replica),
                                   .parts = layout->shards};
    if (weights && state == STC_WEIGHTS)
        location.slice = weights->shard;
    else if (weights && state >= STC_FIRST_MOMENT && state <= STC_FOURTH_STATE &&
             stored->accumulators.count && stc_unit_owner(storage, unit) == weights->rank)
        location.slice = stored->optimizer_states[state - STC_FIRST_MOMENT];
    return location;
}

stc_shard stc_narrow_location(const stc_parameter_storage *storage, stc_state state, int id,
                              stc_shard range, stc_shard_location *location) {
    const stc_unit *unit = stc_unit_of_parameter(storage, id);
    stc_overlap held =
        stc_slot_overlap(unit, stc_slot_of(storage, id), location->index, location->parts);
    int64_t first = stc_max(range.first, held.in_parameter);
    int64_t count = stc_min(range.first + range.count, held.in_parameter + held.count) - first;
    stc_shard shard =
        location->slice.bytes && count > 0 ? (stc_shard){first, count} : (stc_shard){0};
    int64_t in_part = held.in_part + first - held.in_parameter;
    int64_t skipped =
        in_part % stc_storage_traits_of(stc_state_format(unit, state))->block_elements;
    stc_dtype dtype = stc_state_dtype(unit, state);
    location->slice.offset += shard.count ? stc_unit_bytes(unit, dtype, in_part - skipped) : 0;
    location->slice.bytes = shard.count ? stc_unit_bytes(unit, dtype, skipped + shard.count) : 0;
    return shard;
}

stc_shard stc_locate_range(const stc_parameter_storage *storage, stc_state state, int id,
                           stc_shard range, int rank, stc_buffer_slice *out_slice) {
    stc_shard_location location = stc_locate_shard(storage, state, storage->slot_of[id].unit, rank);
    stc_shard shard = stc_narrow_location(storage, state, id, range, &location);
    *out_slice = location.slice;
    return shard;
}
