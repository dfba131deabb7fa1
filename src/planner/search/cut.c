// Cutting the layers into stages. Even stages are only a start: a schedule's first and last stages
// wait more than the others, its early ones hold more, and a rank may have several.
#include "planner/cost/estimate.h"

#include <stagecoach/random.h>

#include "pipe/balance.h"

#include <math.h>
#include <string.h>

// A move must gain this share, which is more than rounding does.
static const double least_gain = 1e-8;

// A restart begins so many random moves away from the last local minimum.
enum { MOVES_OF_A_RESTART = 3, MOST_FAILED_RESTARTS = 12 };

// A run that is within this share of fitting may be refused for want of a better cut, so the search
// gets so many times its effort.
static const double near_miss = 0.03;
enum { EFFORT_FOR_A_NEAR_MISS = 4 };

static double bytes_of(const stc_layer_cost *cost) {
    return cost->own.stored + cost->tied.stored + 3 * cost->own.summed + cost->tied.summed +
           cost->saved_for_input + cost->saved_for_weight;
}

stc_status stc_cut_evenly(stc_planner *planner, const stc_trainer_options *asked,
                          stc_candidate *candidate) {
    int stages = stc_scheduler_stages(candidate->layout.scheduler, candidate->layout.degrees.ranks);
    double *costs = STC_NEW(&planner->heap, double, planner->layers);
    candidate->layout.layers_per_stage = STC_NEW(&planner->heap, int, stages);
    candidate->cut_is_fixed = asked->layers_per_stage || stages == 1 || stages == planner->layers;
    if (!costs || !candidate->layout.layers_per_stage)
        return stc_out_of_memory();
    if (asked->layers_per_stage) {
        memcpy(candidate->layout.layers_per_stage, asked->layers_per_stage,
               (size_t)stages * sizeof(int));
        return STC_OK;
    }
    for (int layer = 0; layer < planner->layers; layer++) {
        costs[layer] = stc_micro_batch_seconds(planner, layer, candidate->layout.degrees);
        if (asked->balance == STC_BALANCE_MEMORY)
            costs[layer] = bytes_of(&planner->layer_costs[layer]);
    }
    return stc_balance(costs, planner->layers, stages, candidate->layout.layers_per_stage);
}

// ---- Local search ----

// A cut that fits beats any that does not. Otherwise the lower value wins.
typedef struct score {
    bool too_large;
    double value;
} score;

typedef struct local_search {
    stc_estimator *estimator;
    stc_candidate *best; // has the best cut so far, and its estimates
    bool by_memory;
    bool is_constrained; // some cut did not fit
    int stages;
    int64_t effort; // that it may spend
    int64_t spent;
    uint32_t draws;
    int *minimum; // the cut that restarts begin from
    score lowest; // its score
    int *trial;
} local_search;

static bool beats(score a, score b) {
    return a.too_large != b.too_large ? b.too_large : a.value < (1 - least_gain) * b.value;
}

// Time is taken as if no processor were shared, or one rank could get nearly all the layers. Among
// cuts with the same worst rank, the other ranks' memory decides, since it may be underestimated.
static score score_of(const local_search *s, const stc_estimates *e) {
    double tie_break = 1 + 1e-4 * e->smoothed_bytes / fmax(e->worst_bytes, 1);
    if (s->by_memory)
        return (score){false, e->worst_bytes * tie_break};
    if (e->excess > 0)
        return (score){true, (1 + e->excess) * tie_break};
    return (score){false, e->unshared_seconds};
}

static bool has_effort_left(const local_search *s) {
    double excess = s->best->estimates.excess;
    return s->spent < s->effort * (excess > 0 && excess < near_miss ? EFFORT_FOR_A_NEAR_MISS : 1);
}

static void copy_cut(const local_search *s, int *to, const int *from) {
    memcpy(to, from, (size_t)s->stages * sizeof *to);
}

// Keeps the cut if it is the best so far. The score that it returns guides the search, so its
// memory is smoothed: to relieve one of two worst ranks must count as a gain.
static score try_cut(local_search *s, const int *cut) {
    stc_estimates e = stc_estimate(s->estimator, cut);
    s->spent += stc_estimate_effort(s->estimator);
    score own = score_of(s, &e);
    if (beats(own, score_of(s, &s->best->estimates))) {
        s->best->estimates = e;
        copy_cut(s, s->best->layout.layers_per_stage, cut);
    }
    s->is_constrained |= own.too_large;
    if (own.too_large && e.shortfall.rank < 0) // in memory that the ranks share
        own.value = e.shortfall.needed;
    else if (own.too_large || s->by_memory)
        own.value = e.smoothed_bytes;
    return own;
}

// Takes layers from one stage and gives as many to another, which shifts the stages between.
static bool move_layers(int *cut, int from, int to, int count) {
    if (cut[from] <= count)
        return false;
    cut[from] -= count;
    cut[to] += count;
    return true;
}

// Moves layers in the trial cut, between the nearest stages first, for as long as that helps. Where
// two kinds of layer alternate, to move two at once leaves the stages between as they were.
static score descend(local_search *s) {
    int *cut = s->trial;
    score current = try_cut(s, cut);
    for (int distance = 1; distance < s->stages; distance++) {
        bool improved = false;
        for (int move = 0; move < 4 * (s->stages - distance) && has_effort_left(s); move++) {
            int from = move / 4 + move % 2 * distance, to = move / 4 + !(move % 2) * distance;
            int count = 1 + move / 2 % 2;
            if (!move_layers(cut, from, to, count))
                continue;
            score moved = try_cut(s, cut);
            if (beats(moved, current)) {
                current = moved;
                improved = true;
            } else {
                move_layers(cut, to, from, count);
            }
        }
        distance = improved ? 0 : distance;
    }
    return current;
}

// The seed is fixed, so every run and every rank draws the same.
static int draw(local_search *s, int choices) {
    return (int)(stc_random_bits(0, s->draws++) % (uint32_t)choices);
}

static void move_at_random(local_search *s, int *cut) {
    int from = draw(s, s->stages);
    int to = (from + 1 + draw(s, s->stages - 1)) % s->stages;
    move_layers(cut, from, to, 1 + draw(s, 2));
}

// Descends from the trial cut, and returns whether that ends below the last minimum.
static bool finds_lower_minimum(local_search *s) {
    score found = descend(s);
    if (!beats(found, s->lowest))
        return false;
    s->lowest = found;
    copy_cut(s, s->minimum, s->trial);
    return true;
}

// Late stages hold their activations for the shortest time. So where a rank has several stages,
// the leanest cut may have nearly all layers in each rank's last, too far from even for a descent.
static void fill_late_stages(const local_search *s, int *cut) {
    int ranks = s->best->layout.degrees.ranks, early = s->stages - ranks;
    int rest = s->estimator->planner->layers - early;
    for (int stage = 0; stage < s->stages; stage++)
        cut[stage] = stage < early ? 1 : (rest + stage - early) / ranks;
}

// Descends from the best cut, and then restarts until many restarts in a row have failed. Time
// alone, with one stage on each rank, gains too little from restarts.
static void search(local_search *s, bool by_memory, int64_t effort) {
    bool several_stages = s->stages > s->best->layout.degrees.ranks;
    s->by_memory = by_memory;
    s->effort = effort;
    s->spent = 0;
    s->lowest = (score){true, INFINITY};
    copy_cut(s, s->trial, s->best->layout.layers_per_stage);
    finds_lower_minimum(s);
    if (several_stages && (by_memory || s->lowest.too_large)) {
        fill_late_stages(s, s->trial);
        finds_lower_minimum(s);
    }
    int most_failures = several_stages || by_memory || s->is_constrained ? MOST_FAILED_RESTARTS : 0;
    for (int failures = 0; failures < most_failures && has_effort_left(s);) {
        copy_cut(s, s->trial, s->minimum);
        for (int move = 0; move < MOVES_OF_A_RESTART; move++)
            move_at_random(s, s->trial);
        failures = finds_lower_minimum(s) ? 0 : failures + 1;
    }
}

static double gap_of(const stc_estimator *e, stc_balance_kind balance, const stc_estimates *found) {
    bool memory = balance == STC_BALANCE_MEMORY;
    double least = memory ? stc_least_bytes(e) : stc_least_seconds(e);
    double value = memory ? found->worst_bytes : found->seconds;
    return least < value ? 1 - least / value : 0;
}

static stc_status search_cuts(stc_estimator *e, stc_balance_kind balance, int64_t effort,
                              stc_heap *heap, stc_candidate *c) {
    if (c->cut_is_fixed || effort <= 0)
        return STC_OK;
    int stages = e->simulation->schedule->stages;
    local_search s = {.estimator = e,
                      .best = c,
                      .stages = stages,
                      .minimum = STC_NEW(heap, int, stages),
                      .trial = STC_NEW(heap, int, stages)};
    if (!s.minimum || !s.trial)
        return stc_out_of_memory();
    search(&s, balance == STC_BALANCE_MEMORY, effort);
    // If nothing fits in shared memory, take the cut whose worst rank holds the least.
    if (!s.by_memory && c->estimates.excess > 0 && c->estimates.shortfall.rank < 0)
        search(&s, true, effort / 2);
    return STC_OK;
}

static void record_choices(stc_estimator *e, stc_candidate *c) {
    stc_estimate(e, c->layout.layers_per_stage);
    for (int stage = 0; stage < e->simulation->schedule->stages; stage++)
        c->layout.recomputation[stage] = e->stages[stage].recomputation;
    memcpy(c->estimated, e->demands, (size_t)c->layout.degrees.ranks * sizeof *c->estimated);
}

// Recomputing some layers of each stage leaves the stages about as even as recomputing all does, so
// the cut is first sought for all.
static stc_status improve_cut(stc_estimator *e, stc_balance_kind balance, int64_t effort,
                              stc_heap *heap, stc_candidate *c) {
    c->estimates = stc_estimate(e, c->layout.layers_per_stage);
    bool will_keep_more =
        c->layout.recomputation && e->kept && c->may_keep && c->estimates.excess <= 0;
    STC_TRY(search_cuts(e, balance, will_keep_more ? effort / 4 : effort, heap, c));
    if (stc_try_nesting(e, c))
        STC_TRY(search_cuts(e, balance, effort / 2, heap, c));
    bool keeps_more = stc_keep_what_fits(e, c, false);
    if (c->layout.recomputation) { // the cut is to be final
        STC_TRY(search_cuts(e, balance, keeps_more ? effort / 2 : 0, heap, c));
        stc_keep_what_fits(e, c, true);
        record_choices(e, c);
    }
    c->gap = c->cut_is_fixed ? 0 : gap_of(e, balance, &c->estimates);
    return STC_OK;
}

stc_status stc_improve_cut(const stc_planner *planner, stc_simulation *simulation,
                           stc_balance_kind balance, int64_t effort, stc_candidate *candidate) {
    stc_heap heap = {0};
    stc_estimator e;
    stc_status status = stc_estimator_start(planner, candidate, simulation, &heap, &e);
    if (!status)
        status = improve_cut(&e, balance, effort, &heap, candidate);
    stc_heap_clear(&heap);
    return status;
}
