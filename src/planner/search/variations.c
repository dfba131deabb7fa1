// The candidates of one mesh and schedule: its ways to recompute, to shard and to prepack.
#include "planner/search/candidates.h"

#include "base/integer.h"

#include <math.h>

// Hybrid sharding holds more than full, and reduces once more.
static const double handicap_of_hybrid = 0.005;
enum { MOST_SHARD_SIZES = 3 };

// Prepacked weights are another copy of the model, which pays only for short micro-batches.
static const double handicap_of_prepacking = 0.015;

// A survey seeks no cut for a candidate that needs more than this share beyond the memory.
static const double near_fitting = 0.1;

// Without replicas `none` and `grad-op` differ only in their units, and offloading needs small
// ones.
static stc_strategy first_strategy(const stc_trainer_options *asked, int replicas) {
    if (asked->sharding.strategy)
        return asked->sharding.strategy;
    if (asked->offload & STC_OFFLOAD_PARAMETERS)
        return STC_SHARD_FULL;
    return replicas > 1 || asked->offload & STC_OFFLOAD_OPTIMIZER ? STC_SHARD_GRAD_OP
                                                                  : STC_SHARD_NONE;
}

// Adds the ways to trade time for memory. Prediction mostly has too few rows to gain from
// prepacking. A profile does not time it, so the choice that was made from shapes stands.
static void add_variations(stc_search_state *s, stc_candidate c) {
    const stc_trainer_options *asked = s->asked;
    int sharing = stc_sharding_ranks(c.layout.degrees);
    stc_strategy first = first_strategy(asked, sharing);
    bool tries_full = !asked->sharding.strategy && first != STC_SHARD_FULL &&
                      (sharing > 1 || asked->precision.parameters != STC_F32);
    const stc_profile *profile = s->planner->input.profile;
    bool tries_prepack =
        profile ? profile->layout.prepack
                : asked->purpose != STC_PREDICT && !s->planner->hardware.backend->accelerator;
    const double handicap = c.handicap;
    c.may_keep = !asked->recompute;
    for (const stc_recompute_way *w = s->ways; w < s->ways + s->way_count; w++) {
        // One rank never waits for a gradient.
        if (w->prefers_r && (c.layout.degrees.ranks == 1 || s->planner->surveying))
            continue;
        c.prefers_r = w->prefers_r;
        c.layout.recompute = w->recompute;
        c.layout.selective = w->selective;
        for (int lean = 0; lean <= tries_full; lean++) {
            for (int prepack = tries_prepack; prepack >= 0; prepack--) {
                c.layout.sharding.strategy = lean ? STC_SHARD_FULL : first;
                c.layout.prepack = prepack;
                c.handicap = handicap + (prepack && !profile) * handicap_of_prepacking;
                c.number = s->candidates.count;
                STC_PUSH(&s->planner->heap, &s->candidates, c);
            }
        }
    }
}

static stc_status estimate_all(const stc_search_state *s, stc_simulation *simulation, int first,
                               stc_candidate **out_best) {
    *out_best = &s->candidates.items[first];
    for (stc_candidate *c = *out_best; c < s->candidates.items + s->candidates.count; c++) {
        STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, 0, c));
        *out_best = stc_by_merit(c, *out_best) < 0 ? c : *out_best;
    }
    return STC_OK;
}

// The sizes of hybrid sharding that are the planner's to try, after 0 and until 0. The first is the
// largest whose groups stay in a node.
static int next_shard_size(const stc_search_state *s, stc_degrees mesh, int last) {
    const stc_hardware *hardware = &s->planner->hardware;
    if (s->asked->sharding.strategy || !hardware->world_size || !hardware->rates.node_size ||
        s->planner->advising)
        return 0;
    int ranks = stc_sharding_ranks(mesh), size = last + 1;
    if (!last)
        size = (int)stc_common_divisor(stc_max(hardware->rates.node_size / mesh.tp, 1), ranks);
    while (size < ranks && (size == 1 || ranks % size != 0))
        size++;
    return size < ranks && ranks * mesh.tp > hardware->rates.node_size ? size : 0;
}

// Where full sharding fits and crosses the network at each use, adds its best variation with
// smaller shard groups.
static void add_hybrids(stc_search_state *s, int first) {
    stc_candidate c = {0};
    for (const stc_candidate *each = s->candidates.items + first;
         each < s->candidates.items + s->candidates.count; each++)
        if (each->layout.sharding.strategy == STC_SHARD_FULL && each->estimates.excess <= 0 &&
            (!c.layout.stages || stc_by_merit(each, &c) < 0))
            c = *each;
    c.layout.sharding.strategy = STC_SHARD_HYBRID;
    c.handicap += handicap_of_hybrid;
    for (int added = 0; c.layout.stages && added < MOST_SHARD_SIZES; added++) {
        c.layout.sharding.shard_size =
            next_shard_size(s, c.layout.degrees, c.layout.sharding.shard_size);
        if (!c.layout.sharding.shard_size)
            return;
        c.number = s->candidates.count;
        STC_PUSH(&s->planner->heap, &s->candidates, c);
    }
}

// Drops the variations whose sharding is too slow even with even stages and no recomputation. Full
// sharding stays if hybrid may do better in its place.
static stc_status drop_hopeless(stc_search_state *s, stc_simulation *simulation, int first) {
    double to_beat = s->planner->seconds_to_beat, least[STC_SHARD_HYBRID + 1] = {0};
    int end = s->candidates.count;
    s->candidates.count = first;
    for (int i = first; i < end; i++) {
        stc_candidate c = s->candidates.items[i], plain = c;
        double *seconds = &least[c.layout.sharding.strategy];
        if (to_beat > 0 && *seconds == 0) {
            plain.layout.recompute = STC_RECOMPUTE_NEVER;
            plain.layout.selective = false;
            plain.layout.offload &= ~(unsigned)STC_OFFLOAD_ACTIVATIONS;
            STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, 0, &plain));
            *seconds = plain.estimates.evened_seconds;
            if (*seconds > to_beat && c.layout.sharding.strategy == STC_SHARD_FULL &&
                next_shard_size(s, plain.layout.degrees, 0)) {
                plain.layout.sharding.strategy = STC_SHARD_HYBRID;
                plain.layout.sharding.shard_size = next_shard_size(s, plain.layout.degrees, 0);
                STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, 0, &plain));
                *seconds = fmin(*seconds, plain.estimates.evened_seconds);
            }
        }
        if (*seconds <= to_beat)
            s->candidates.items[s->candidates.count++] = c;
    }
    return STC_OK;
}

static bool is_worth_a_better_cut(const stc_search_state *s, const stc_candidate *best) {
    const stc_planner *planner = s->planner;
    double excess = best->estimates.excess, to_beat = planner->seconds_to_beat;
    if (planner->advising && excess <= 0) // any cut that fits will do
        return false;
    if (planner->surveying)
        return excess < near_fitting && (to_beat == 0 || best->estimates.evened_seconds < to_beat);
    // Recomputation will do better than any cut.
    return !stc_recompute_is_open(s) || s->ways->recompute != STC_RECOMPUTE_NEVER || excess <= 1;
}

stc_status stc_weigh_variations(stc_search_state *s, stc_simulation *simulation,
                                stc_candidate *base) {
    int first = s->candidates.count;
    stc_candidate *best = NULL;
    add_variations(s, *base);
    STC_TRY(stc_heap_status(&s->planner->heap));
    STC_TRY(drop_hopeless(s, simulation, first));
    if (s->candidates.count == first)
        return STC_OK;
    STC_TRY(estimate_all(s, simulation, first, &best));
    double seconds = best->estimates.unshared_seconds, bytes = best->estimates.smoothed_bytes;
    if (is_worth_a_better_cut(s, best))
        STC_TRY(
            stc_improve_cut(s->planner, simulation, s->asked->balance, STC_EFFORT_FOR_EACH, best));
    bool moved =
        seconds != best->estimates.unshared_seconds || bytes != best->estimates.smoothed_bytes;
    if (moved && !s->planner->surveying)
        STC_TRY(estimate_all(s, simulation, first, &best));
    int first_hybrid = s->candidates.count;
    add_hybrids(s, first);
    STC_TRY(stc_heap_status(&s->planner->heap));
    return estimate_all(s, simulation, first_hybrid, &best);
}
