// Listing the candidates, and finding the one with the shortest estimate that fits.
#include "planner/search.h"

#include <stagecoach/plan.h>

#include "base/integer.h"
#include "checkpoint/policy.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

// Some 100 million units of effort take a second. The chosen candidate's cut may take about as long
// as four of its steps, within limits. The upper one halves for each candidate that has not fitted.
static const int64_t effort_for_each = 1000000;
static const double effort_for_a_second_of_step = 4e8, least_effort = 1e7, most_effort = 1.25e8;

// The simplest first. GPipe is never faster than 1F1B, and holds more.
static const stc_scheduler *const schedules[] = {&stc_one_forward_one_backward, &stc_zero_bubble,
                                                 &stc_interleaved, &stc_zero_bubble_v, &stc_v_half};

// Split backwards and short stages find less in the cache, which the estimate does not see.
// Where ranks steal work, so little is left of any bubble that less has to tip the balance.
static const double handicap_of_each_schedule = 0.01, handicap_with_stealing = 0.0025;

// Replicas take more memory, so threads become replicas only for a clear gain.
static const double handicap_of_replicas = 0.05;

// Selective recomputation comes before that of layers, even where a few of those would take less.
static const double handicap_of_layers_alone = 0.1;

// Lowering gives a refusal and its advice exact figures. That is not worth over 150 MB, in
// layers times micro-batches, once the estimate is further over or under than it could be wrong.
static const int64_t most_lowered_in_vain = 1 << 15;
static const double clear_margin = 0.25;

// From so many layers times micro-batches on, a step is first tried with few of the latter.
static const int64_t long_step = 1 << 12;

// A plan that is larger than its estimate is made again with more recomputation, so many times.
enum { MOST_CORRECTIONS = 4 };

// A way to recompute.
typedef struct way {
    stc_recompute recompute;
    bool selective;
    bool prefers_r;
} way;

typedef struct search {
    stc_planner *planner;
    const stc_trainer_options *asked;
    const way *ways; // of the candidates that are being listed
    int way_count;
    STC_LIST(stc_candidate) candidates;
    stc_status obstacle; // why the first that was left out is impossible
    int refined;
} search;

static bool is_open(const search *s) {
    return !s->asked->recompute && s->asked->purpose == STC_TRAIN;
}

static int64_t all_rounds(const search *s, const stc_candidate *c) {
    return stc_divide_up(s->planner->input.splits->count, c->layout.degrees.replicas);
}

// The planner's own schedules hold no more for a long step than for one that fills the pipeline a
// few times. So that one tells what fits, at a small part of the cost.
static int trial_rounds(const search *s, const stc_candidate *c) {
    int64_t rounds = all_rounds(s, c), few = 4 * stc_max(c->layout.degrees.ranks, 4);
    bool steady = false;
    for (int i = 0; i < STC_COUNT(schedules); i++)
        steady |= c->layout.scheduler->generate == schedules[i]->generate;
    bool is_long = rounds > 2 * few && rounds * s->planner->layers > long_step;
    return (int)(steady && is_long && s->asked->purpose == STC_TRAIN ? few
                                                                     : stc_min(rounds, INT_MAX));
}

static bool is_costly_to_lower(const search *s, const stc_candidate *c) {
    return (int64_t)trial_rounds(s, c) * s->planner->layers > most_lowered_in_vain;
}

static stc_status make_schedule(const search *s, const stc_candidate *c,
                                stc_schedule **out_schedule) {
    const stc_batch_split *example = s->planner->input.splits;
    int rounds = 0;
    STC_TRY(stc_count_rounds(example, c->layout.degrees.replicas, &rounds));
    if (s->asked->purpose != STC_TRAIN)
        return stc_schedule_forwards(c->layout.scheduler, c->layout.degrees.ranks, rounds,
                                     out_schedule);
    return stc_schedule_create(c->layout.scheduler, c->layout.degrees.ranks,
                               rounds - c->skipped_rounds, out_schedule);
}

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
// prepacking.
static void add_variations(search *s, stc_candidate c) {
    const stc_trainer_options *asked = s->asked;
    stc_strategy first = first_strategy(asked, c.layout.degrees.replicas);
    bool tries_full = !asked->sharding.strategy && first != STC_SHARD_FULL &&
                      (c.layout.degrees.replicas > 1 || asked->precision.parameters != STC_F32);
    bool tries_prepack =
        asked->purpose != STC_PREDICT && !s->planner->hardware.backend->accelerator;
    c.may_nest = true;
    c.may_keep = !asked->recompute;
    for (const way *w = s->ways; w < s->ways + s->way_count; w++) {
        if (w->prefers_r && c.layout.degrees.ranks == 1) // it never waits for a gradient
            continue;
        c.prefers_r = w->prefers_r;
        c.layout.recompute = w->recompute;
        c.layout.selective = w->selective;
        for (int lean = 0; lean <= tries_full; lean++) {
            for (int prepack = tries_prepack; prepack >= 0; prepack--) {
                c.layout.sharding.strategy = lean ? STC_SHARD_FULL : first;
                c.layout.prepack = prepack;
                c.number = s->candidates.count;
                STC_PUSH(&s->planner->heap, &s->candidates, c);
            }
        }
    }
}

static double handicapped_seconds(const stc_candidate *c) {
    return c->estimates.seconds * (1 + c->handicap + c->passed_over * handicap_of_layers_alone);
}

// Those that fit come first, the fastest ahead. Then the others, the leanest ahead.
static int by_merit(const void *left, const void *right) {
    const stc_candidate *a = left, *b = right;
    double x = handicapped_seconds(a), y = handicapped_seconds(b);
    if (a->estimates.excess != b->estimates.excess)
        return a->estimates.excess < b->estimates.excess ? -1 : 1;
    return x != y ? (x > y) - (x < y) : a->number - b->number;
}

static stc_status estimate_all(const search *s, stc_simulation *simulation, int first,
                               stc_candidate **out_best) {
    *out_best = &s->candidates.items[first];
    bool selective_fits = false;
    for (stc_candidate *c = *out_best; c < s->candidates.items + s->candidates.count; c++) {
        STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, 0, c));
        selective_fits |=
            c->layout.recompute == STC_RECOMPUTE_SELECTIVE && c->estimates.excess <= 0;
        c->passed_over = selective_fits && !c->layout.selective;
        *out_best = by_merit(c, *out_best) < 0 ? c : *out_best;
    }
    return STC_OK;
}

// The variations share one cut, which is improved for the best of them.
static stc_status weigh_variations(search *s, stc_simulation *simulation, stc_candidate *base) {
    int first = s->candidates.count;
    stc_candidate *best = NULL;
    add_variations(s, *base);
    STC_TRY(stc_heap_status(&s->planner->heap));
    STC_TRY(estimate_all(s, simulation, first, &best));
    if (s->planner->advising && best->estimates.excess <= 0) // any cut that fits will do
        return STC_OK;
    if (is_open(s) && s->ways->recompute == STC_RECOMPUTE_NEVER && best->estimates.excess > 1)
        return STC_OK; // recomputation will do better than any cut
    double seconds = best->estimates.unshared_seconds, bytes = best->estimates.smoothed_bytes;
    STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, effort_for_each, best));
    bool moved =
        seconds != best->estimates.unshared_seconds || bytes != best->estimates.smoothed_bytes;
    return moved ? estimate_all(s, simulation, first, &best) : STC_OK;
}

// It gives the candidate a cut of its own, and says what each stage recomputes.
static stc_status refine_cut(search *s, stc_simulation *simulation, stc_candidate *c) {
    stc_heap *heap = &s->planner->heap;
    int stages = simulation->schedule->stages;
    c->layout.layers_per_stage =
        stc_heap_copy(heap, c->layout.layers_per_stage, (size_t)stages * sizeof(int));
    c->layout.recomputation = STC_NEW(heap, stc_stage_recomputation, stages);
    c->estimated = STC_NEW(heap, stc_demand, c->layout.degrees.ranks);
    STC_TRY(stc_heap_status(heap));
    double worth = c->estimates.seconds * effort_for_a_second_of_step;
    double effort = fmax(fmin(worth, ldexp(most_effort, -s->refined++)), least_effort);
    return stc_improve_cut(s->planner, simulation, s->asked->balance,
                           s->planner->advising ? effort_for_each : llround(effort), c);
}

static stc_status with_simulation(search *s, stc_candidate *c,
                                  stc_status (*use)(search *, stc_simulation *, stc_candidate *)) {
    stc_schedule *schedule = NULL;
    stc_simulation simulation;
    STC_TRY(make_schedule(s, c, &schedule));
    stc_status status = stc_simulation_prepare(schedule, &schedule->heap, &simulation);
    if (!status)
        status = use(s, &simulation, c);
    stc_schedule_destroy(schedule);
    return status;
}

static stc_status add_candidates(search *s, stc_candidate base) {
    stc_trainer_options options = *s->asked;
    options.ranks = base.layout.degrees.ranks;
    options.replicas = base.layout.degrees.replicas;
    options.scheduler = base.layout.scheduler;
    STC_TRY(stc_layout_check(&options, s->planner->layers, 0, NULL));
    const stc_batch_split *example = s->planner->input.splits;
    if (example->count > 1) // advice tries smaller ones than were asked for
        options.micro_batch_rows = example->full->rows;
    if (options.purpose == STC_TRAIN)
        STC_TRY(stc_layout_check_schedule(&options, example->rows, NULL));

    base.layout.stages = stc_scheduler_stages(base.layout.scheduler, base.layout.degrees.ranks);
    base.layout.sharding = s->asked->sharding;
    base.layout.offload = s->asked->offload;
    STC_TRY(stc_sharding_resolve(&base.layout.sharding));
    STC_TRY(stc_cut_evenly(s->planner, s->asked, &base));
    int first = s->candidates.count;
    base.skipped_rounds = (int)(all_rounds(s, &base) - trial_rounds(s, &base));
    base.spare = s->planner->advising && is_costly_to_lower(s, &base) ? clear_margin : 0;
    STC_TRY(with_simulation(s, &base, weigh_variations));
    bool any_fits = false;
    for (int i = first; i < s->candidates.count; i++)
        any_fits |= s->candidates.items[i].estimates.excess <= 0;
    if (!any_fits || !base.skipped_rounds || s->planner->advising)
        return STC_OK;
    s->candidates.count = first;
    base.skipped_rounds = 0;
    return with_simulation(s, &base, weigh_variations);
}

// Each rank has to be a single thread of this process, on a core of its own.
static bool may_steal_work(const stc_hardware *hardware, stc_degrees mesh) {
    int ranks = mesh.ranks * mesh.replicas;
    return !hardware->world_size && !hardware->backend->accelerator && mesh.threads == 1 &&
           ranks > 1 && ranks <= hardware->machine.cores;
}

static stc_status list_candidates(search *s, const way *ways, int way_count) {
    s->ways = ways;
    s->way_count = way_count;
    if (ways->selective)
        STC_TRY(stc_use_selective_splits(s->planner));
    const stc_trainer_options *asked = s->asked;
    const stc_hardware *hardware = &s->planner->hardware;
    stc_mesh_list meshes;
    STC_TRY(stc_list_meshes(s->planner, asked, &meshes));
    for (const stc_degrees *mesh = meshes.items; mesh < meshes.items + meshes.count; mesh++) {
        bool chooses = !asked->scheduler && mesh->ranks > 1 && asked->purpose == STC_TRAIN;
        bool replicates = !hardware->world_size && mesh->replicas > 1;
        bool steals = may_steal_work(hardware, *mesh);
        double handicap = steals ? handicap_with_stealing : handicap_of_each_schedule;
        for (int i = 0; i < (chooses ? STC_COUNT(schedules) : 1); i++) {
            stc_candidate base = {
                .layout = {.degrees = *mesh,
                           .kernel_threads = mesh->threads + steals,
                           .scheduler = asked->scheduler ? asked->scheduler : schedules[i]},
                .handicap = i * handicap + replicates * handicap_of_replicas,
            };
            stc_status status = add_candidates(s, base);
            if (status && stc_status_code(status) != STC_INVALID)
                return status;
            stc_keep_first(&s->obstacle, status);
        }
    }
    if (!s->candidates.items)
        return stc_status_copy(s->obstacle);
    qsort(s->candidates.items, (size_t)s->candidates.count, sizeof(stc_candidate), by_merit);
    return STC_OK;
}

// Advice, and a candidate that skips rounds, may leave no plan that can be run.
static stc_status lower(search *s, const stc_candidate *c, stc_status *refusal) {
    if (s->planner->advising && is_costly_to_lower(s, c))
        return stc_lower_candidate(s->planner, c, 1, refusal);
    int trial = trial_rounds(s, c);
    if (trial < all_rounds(s, c)) {
        STC_TRY(stc_lower_candidate(s->planner, c, trial, refusal));
        if (*refusal || c->skipped_rounds)
            return STC_OK;
    }
    return stc_lower_candidate(s->planner, c, INT_MAX, refusal);
}

// Adds to the candidate's estimates what they lacked of the plan that was made for it.
static stc_status correct_estimates(search *s, stc_candidate *c) {
    stc_demand *unseen = STC_NEW(&s->planner->heap, stc_demand, c->layout.degrees.ranks);
    for (int rank = 0; unseen && rank < c->layout.degrees.ranks; rank++) {
        unseen[rank] = c->unseen ? c->unseen[rank] : (stc_demand){0};
        stc_add_demand(&unseen[rank], 1, s->planner->plan->demands[rank]);
        stc_add_demand(&unseen[rank], -1, c->estimated[rank]);
    }
    c->unseen = unseen;
    return stc_heap_status(&s->planner->heap);
}

// A candidate that recomputes just enough by its estimate is mostly a little too large.
static stc_status fit_recomputation(search *s, stc_candidate *c, stc_status *refusal) {
    stc_candidate tried = *c;
    for (int corrections = 0;; corrections++) {
        STC_TRY(with_simulation(s, &tried, refine_cut));
        STC_TRY(lower(s, &tried, refusal));
        if (!corrections)
            *c = tried;
        if (!*refusal || !stc_recomputes_layers(c->layout.recompute) ||
            tried.estimates.excess > 0 || corrections == MOST_CORRECTIONS)
            return STC_OK;
        STC_TRY(correct_estimates(s, &tried));
        tried.spare = corrections + 1 < MOST_CORRECTIONS ? tried.spare : 1;
    }
}

// Work stealing needs scratch memory, which no estimate sees and a run can do without.
static stc_status try_candidate(search *s, stc_candidate *c, stc_status *refusal) {
    for (;; c->layout.kernel_threads = c->layout.degrees.threads) {
        STC_TRY(fit_recomputation(s, c, refusal));
        if (!*refusal || !stc_steals_work(&c->layout))
            return STC_OK;
    }
}

// The fastest cut may go right up to the limit by its estimate, and so over it by its plan. Cuts
// that leave ever more to spare are tried then, and last the leanest.
static stc_status back_off(search *s, stc_candidate c, stc_status *refusal) {
    static const double spares[] = {0.05, 0.15, 1};
    if (s->asked->layers_per_stage || s->asked->balance == STC_BALANCE_MEMORY)
        return STC_OK;
    for (int i = 0; i < STC_COUNT(spares) && *refusal && c.estimates.excess <= 0; i++) {
        double refused_bytes = c.estimates.worst_bytes;
        c.spare = spares[i];
        STC_TRY(with_simulation(s, &c, refine_cut));
        if (c.estimates.worst_bytes < refused_bytes)
            STC_TRY(lower(s, &c, refusal));
    }
    return STC_OK;
}

static stc_status try_hard(search *s, stc_candidate *c, stc_status *refusal) {
    STC_TRY(try_candidate(s, c, refusal));
    return back_off(s, *c, refusal);
}

// `c` is the nearest to fitting, and by its estimate does not.
static stc_status try_nearest(search *s, stc_candidate c, stc_status *refusal) {
    if (c.estimates.excess >= clear_margin && is_costly_to_lower(s, &c)) {
        s->planner->plan->layout.degrees = c.layout.degrees; // advice starts from its mesh
        *refusal = stc_status_wrap(stc_report_shortfall(c.estimates.shortfall), "by an estimate");
        return STC_OK;
    }
    STC_TRY(try_hard(s, &c, refusal));
    if (*refusal || !c.skipped_rounds)
        return STC_OK;
    c.skipped_rounds = 0;
    return try_hard(s, &c, refusal);
}

// An estimate leaves some memory out. So once a plan has proved too large, only clearly leaner ones
// are worth making, and last the leanest of all.
static stc_status try_in_order(search *s, stc_status *refusal) {
    stc_candidate *leanest = s->candidates.items, *tried = NULL;
    for (stc_candidate *c = leanest; c < s->candidates.items + s->candidates.count; c++) {
        if (c->estimates.excess > 0)
            break;
        if (!tried || c->least_bytes <= 0.99 * tried->least_bytes) {
            STC_TRY(try_candidate(s, tried = c, refusal));
            if (!*refusal)
                return STC_OK;
        }
        leanest = c->least_bytes < leanest->least_bytes ? c : leanest;
    }
    if (tried && leanest != tried)
        STC_TRY(try_candidate(s, leanest, refusal));
    if (tried)
        return back_off(s, *leanest, refusal);
    if (!s->planner->advising)
        return try_nearest(s, *leanest, refusal);
    *refusal = stc_fail(STC_INVALID, "it does not fit");
    return STC_OK;
}

// Whether the first candidate fits, and none would be faster if it did too.
static bool memory_costs_no_time(const search *s) {
    const stc_candidate *first = s->candidates.items;
    for (int i = 0; i < s->candidates.count; i++)
        if (handicapped_seconds(&first[i]) < handicapped_seconds(first))
            return false;
    return first->estimates.excess <= 0;
}

// Most runs need no recomputation, and their search spends nothing on it. Advice names one mode, so
// it cannot combine two, and needs the selective one only to offer that.
static stc_status search_open(search *s, stc_status *refusal) {
    static const way never = {.recompute = STC_RECOMPUTE_NEVER};
    static const way ways[] = {
        {STC_RECOMPUTE_SELECTIVE, .selective = true},
        {.recompute = STC_RECOMPUTE_EXCEPT_LAST},
        {STC_RECOMPUTE_EXCEPT_LAST, .prefers_r = true},
        {STC_RECOMPUTE_EXCEPT_LAST, .selective = true},
        {STC_RECOMPUTE_EXCEPT_LAST, .selective = true, .prefers_r = true},
    };
    STC_TRY(list_candidates(s, &never, 1));
    if (memory_costs_no_time(s)) {
        STC_TRY(try_candidate(s, s->candidates.items, refusal));
        if (!*refusal)
            return STC_OK;
    }
    int first = s->planner->advising && !s->planner->input.options->recompute;
    int end = s->planner->advising ? 2 : STC_COUNT(ways);
    STC_TRY(list_candidates(s, ways + first, end - first));
    STC_TRY(try_in_order(s, refusal));

    // A better cut may have left no layer that needs it.
    stc_chosen_layout *chosen = &s->planner->plan->layout;
    bool any = *refusal != NULL;
    for (int stage = 0; !any && stage < chosen->stages; stage++)
        any = chosen->recomputation[stage].in_backward ||
              chosen->recomputation[stage].before_backward;
    if (!any)
        chosen->recompute = chosen->selective ? STC_RECOMPUTE_SELECTIVE : STC_RECOMPUTE_NEVER;
    return STC_OK;
}

static stc_status search_as_asked(search *s, stc_status *refusal) {
    stc_recompute mode = s->asked->recompute ? s->asked->recompute : STC_RECOMPUTE_NEVER;
    way asked = {mode,
                 .selective = mode == STC_RECOMPUTE_SELECTIVE && s->asked->purpose == STC_TRAIN};
    STC_TRY(list_candidates(s, &asked, 1));
    s->ways = NULL;
    return try_in_order(s, refusal);
}

stc_status stc_search(stc_planner *planner, const stc_trainer_options *asked,
                      stc_status *out_refusal) {
    search s = {.planner = planner, .asked = asked};
    *out_refusal = STC_OK;
    stc_status status = (is_open(&s) ? search_open : search_as_asked)(&s, out_refusal);
    stc_status_free(s.obstacle);
    if (status) {
        stc_status_free(*out_refusal);
        *out_refusal = STC_OK;
    }
    return status;
}
