#include "train/holding.h"

#include "base/integer.h"

int stc_first_owner(const stc_trainer *trainer, int unit) {
    const stc_home *home = &trainer->deployment.homes[unit];
    return trainer->options.replicas *
           (home->tallies.count ? home->tallies.items[0].rank : home->copies.items[0].rank);
}

stc_holding stc_holding_of(const stc_trainer *trainer, stc_state state, int unit, int rank) {
    const stc_deployment *d = &trainer->deployment;
    if (unit < 0 || unit >= d->units.count || rank < 0 || rank >= stc_all_ranks(trainer))
        return (stc_holding){.parts = 1};
    const stc_arrangement *a = &stc_unit_at(trainer, unit)->arrangement;
    const stc_home *home = &d->homes[unit];
    const stc_copy *copy = stc_find_copy(d, unit, rank / d->options.replicas);
    stc_holding h = {.index = stc_shard_of(a, rank % d->options.replicas), .parts = a->shards};
    if (copy && state == STC_WEIGHTS)
        h.place = copy->shard;
    else if (copy && (state == STC_FIRST_MOMENT || state == STC_SECOND_MOMENT) &&
             home->tallies.count && home->tallies.items[0].rank == copy->rank)
        h.place = home->states[state - STC_FIRST_MOMENT];
    return h;
}

stc_shard stc_narrow_holding(const stc_trainer *trainer, stc_state state, stc_parameter parameter,
                             stc_shard range, stc_holding *holding) {
    const stc_deployment *d = &trainer->deployment;
    const stc_unit *unit = stc_unit_at(trainer, d->addresses[parameter.id].unit);
    stc_overlap held =
        stc_seat_overlap(unit, stc_seat_of(d, parameter.id), holding->index, holding->parts);
    int64_t first = stc_max(range.first, held.in_parameter);
    int64_t count = stc_min(range.first + range.count, held.in_parameter + held.count) - first;
    stc_shard shard =
        holding->place.bytes && count > 0 ? (stc_shard){first, count} : (stc_shard){0};
    holding->place = stc_operand_slice(holding->place, stc_state_dtype(unit, state),
                                       held.in_part + first - held.in_parameter, shard.count);
    return shard;
}
