#include "train/state/shard_location.h"

#include "base/integer.h"

int stc_first_owner(const stc_trainer *trainer, int unit) {
    const stc_unit_state *stored = &trainer->placement.storage.states[unit];
    return trainer->options.replicas * (stored->accumulators.count
                                            ? stored->accumulators.items[0].rank
                                            : stored->weight_replicas.items[0].rank);
}

stc_shard_location stc_locate_shard(const stc_trainer *trainer, stc_state state, int unit,
                                    int rank) {
    const stc_parameter_storage *d = &trainer->placement.storage;
    if (unit < 0 || unit >= d->units.count || rank < 0 || rank >= stc_all_ranks(trainer))
        return (stc_shard_location){.parts = 1};
    const stc_shard_layout *a = &stc_unit_at(trainer, unit)->shard_layout;
    const stc_unit_state *stored = &d->states[unit];
    const stc_weight_replica *copy = stc_find_weight_replica(d, unit, rank / d->options.replicas);
    stc_shard_location h = {.index = stc_shard_of(a, rank % d->options.replicas),
                            .parts = a->shards};
    if (copy && state == STC_WEIGHTS)
        h.place = copy->shard;
    else if (copy && (state == STC_FIRST_MOMENT || state == STC_SECOND_MOMENT) &&
             stored->accumulators.count && stored->accumulators.items[0].rank == copy->rank)
        h.place = stored->optimizer_states[state - STC_FIRST_MOMENT];
    return h;
}

stc_shard stc_narrow_location(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                              stc_shard range, stc_shard_location *location) {
    const stc_parameter_storage *d = &trainer->placement.storage;
    const stc_unit *unit = stc_unit_at(trainer, d->slot_of[parameter.id].unit);
    stc_overlap held =
        stc_slot_overlap(unit, stc_slot_of(d, parameter.id), location->index, location->parts);
    int64_t first = stc_max(range.first, held.in_parameter);
    int64_t count = stc_min(range.first + range.count, held.in_parameter + held.count) - first;
    stc_shard shard =
        location->place.bytes && count > 0 ? (stc_shard){first, count} : (stc_shard){0};
    location->place = stc_slice_elements(location->place, stc_state_dtype(unit, state),
                                         held.in_part + first - held.in_parameter, shard.count);
    return shard;
}
