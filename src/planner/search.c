// Listing the candidates, and finding the one with the shortest estimate that fits.
#include "planner/search.h"

#include <stagecoach/plan.h>

#include "base/integer.h"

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

// Lowering gives a refusal and its advice exact figures. That is not worth over 150 MB, in
// layers times micro-batches, once the estimate is further over or under than it could be wrong.
static const int64_t most_lowered_in_vain = 1 << 15;
static const double clear_margin = 0.25;

// From so many layers times micro-batches on, a step is first tried with few of the latter.
static const int64_t long_step = 1 << 12;

typedef struct search {
    stc_planner *planner;
    const stc_trainer_options *asked;
    STC_LIST(stc_candidate) candidates;
    stc_status obstacle; // why the first that was left out is impossible
    int refined;
} search;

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
    stc_recompute last = asked->recompute              ? asked->recompute
                         : asked->purpose == STC_TRAIN ? STC_RECOMPUTE_ALWAYS
                                                       : STC_RECOMPUTE_NEVER;
    for (c.layout.recompute = asked->recompute ? last : STC_RECOMPUTE_NEVER;
         c.layout.recompute <= last; c.layout.recompute++) {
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

// Those that fit come first, the fastest ahead. Then the others, the leanest ahead.
static int by_merit(const void *left, const void *right) {
    const stc_candidate *a = left, *b = right;
    double x = a->estimates.seconds * (1 + a->handicap),
           y = b->estimates.seconds * (1 + b->handicap);
    if (a->estimates.excess != b->estimates.excess)
        return a->estimates.excess < b->estimates.excess ? -1 : 1;
    return x != y ? (x > y) - (x < y) : a->number - b->number;
}

static stc_status estimate_all(const search *s, stc_simulation *simulation, int first,
                               stc_candidate **out_best) {
    *out_best = &s->candidates.items[first];
    for (stc_candidate *c = *out_best; c < s->candidates.items + s->candidates.count; c++) {
        STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, 0, c));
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
    double seconds = best->estimates.unshared_seconds, bytes = best->estimates.smoothed_bytes;
    STC_TRY(stc_improve_cut(s->planner, simulation, s->asked->balance, effort_for_each, best));
    bool moved =
        seconds != best->estimates.unshared_seconds || bytes != best->estimates.smoothed_bytes;
    return moved ? estimate_all(s, simulation, first, &best) : STC_OK;
}

// It gives the candidate a cut of its own.
static stc_status refine_cut(search *s, stc_simulation *simulation, stc_candidate *c) {
    c->layout.layers_per_stage = stc_heap_copy(&s->planner->heap, c->layout.layers_per_stage,
                                               (size_t)simulation->schedule->stages * sizeof(int));
    if (!c->layout.layers_per_stage)
        return stc_out_of_memory();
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

static stc_status list_candidates(search *s) {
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
    return s->candidates.count ? STC_OK : stc_status_copy(s->obstacle);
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

// Work stealing needs scratch memory, which no estimate sees and a run can do without.
static stc_status try_candidate(search *s, stc_candidate *c, stc_status *refusal) {
    for (;; c->layout.kernel_threads = c->layout.degrees.threads) {
        STC_TRY(with_simulation(s, c, refine_cut));
        STC_TRY(lower(s, c, refusal));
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
        if (!tried || c->estimates.worst_bytes <= 0.99 * tried->estimates.worst_bytes) {
            STC_TRY(try_candidate(s, tried = c, refusal));
            if (!*refusal)
                return STC_OK;
        }
        leanest = c->estimates.worst_bytes < leanest->estimates.worst_bytes ? c : leanest;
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

stc_status stc_search(stc_planner *planner, const stc_trainer_options *asked,
                      stc_status *out_refusal) {
    search s = {.planner = planner, .asked = asked};
    *out_refusal = STC_OK;
    stc_status status = list_candidates(&s);
    stc_status_free(s.obstacle);
    if (status || !s.candidates.items)
        return status;
    qsort(s.candidates.items, (size_t)s.candidates.count, sizeof(stc_candidate), by_merit);
    status = try_in_order(&s, out_refusal);
    if (status) {
        stc_status_free(*out_refusal);
        *out_refusal = STC_OK;
    }
    return status;
}
