#include "train/state/shard_location.h"

#include "base/integer.h"
#include "ops/storage/format.h"

int stc_first_owner(const stc_parameter_storage *storage, int unit) {
    const stc_unit_state *stored = &storage->states[unit];
    return storage->options.replicas * (stored->accumulators.count
                                            ? stc_unit_owner(storage, unit)
                                            : stored->weight_replicas.items[0].rank);
}

stc_shard_location stc_locate_shard(const stc_parameter_storage *storage, stc_state state, int unit,
                                    int rank) {
    if (unit < 0 || unit >= storage->units.count || rank < 0 ||
        rank >= stc_storage_world_size(storage))
        return (stc_shard_location){.parts = 1};
    int replicas = storage->options.replicas;
    const stc_shard_layout *layout = &storage->units.items[unit].shard_layout;
    const stc_unit_state *stored = &storage->states[unit];
    const stc_weight_replica *weights = stc_find_weight_replica(storage, unit, rank / replicas);
    stc_shard_location location = {.index = stc_shard_of(layout, rank % replicas),
                                   .parts = layout->shards};
    if (weights && state == STC_WEIGHTS)
        location.slice = weights->shard;
    else if (weights && (state == STC_FIRST_MOMENT || state == STC_SECOND_MOMENT) &&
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
