// Listing the candidates, with their estimates and cuts.
#include "planner/search/candidates.h"

#include <stagecoach/plan.h>

#include "base/integer.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Some 100 million units of effort take a second. The chosen candidate's cut may take about as long
// as four of its steps, within limits. That halves for each further candidate that is tried.
static const double effort_for_a_second_of_step = 4e8, least_effort = 1e7, most_effort = 1.25e8;

// The simplest first. GPipe is never faster than 1F1B, and holds more.
static const stc_scheduler *const schedules[] = {&stc_one_forward_one_backward, &stc_zero_bubble,
                                                 &stc_interleaved, &stc_zero_bubble_v, &stc_v_half};

// Split backwards and short stages find less in the cache, which the estimate does not see.
// Where ranks steal work, so little is left of any bubble that less has to tip the balance.
static const double handicap_of_each_schedule = 0.01, handicap_with_stealing = 0.0025;

// Replicas take more memory, so threads become replicas only for a clear gain.
static const double handicap_of_replicas = 0.05;

// Lowering gives a refusal and its advice exact figures. That is not worth the time for more layers
// times micro-batches, once the estimate is further over or under than it could be wrong.
static const int64_t most_lowered_in_vain = 1 << 15;

// From so many layers times micro-batches on, a step is first tried with few of the latter.
static const int64_t long_step = 1 << 12;

bool stc_recompute_is_open(const stc_search_state *s) {
    return !s->asked->recompute && s->asked->purpose == STC_TRAIN;
}

int64_t stc_all_rounds(const stc_search_state *s, const stc_candidate *c) {
    return stc_divide_up(s->planner->input.splits->count, c->layout.degrees.replicas);
}

// The planner's own schedules hold no more for a long step than for one that fills the pipeline a
// few times. So that one tells what fits, at a small part of the cost.
int stc_trial_rounds(const stc_search_state *s, const stc_candidate *c) {
    int64_t rounds = stc_all_rounds(s, c),
            few = (s->planner->surveying ? 2 : 4) * stc_max(c->layout.degrees.ranks, 4);
    bool steady = false;
    for (int i = 0; i < STC_COUNT(schedules); i++)
        steady |= c->layout.scheduler->generate == schedules[i]->generate;
    bool is_long = rounds > 2 * few && rounds * s->planner->layers > long_step;
    return (int)(steady && is_long && s->asked->purpose == STC_TRAIN ? few
                                                                     : stc_min(rounds, INT_MAX));
}

bool stc_is_costly_to_lower(const stc_search_state *s, const stc_candidate *c) {
    return (int64_t)stc_trial_rounds(s, c) * s->planner->layers > most_lowered_in_vain;
}

bool stc_is_costly_to_lower_whole(const stc_search_state *s, const stc_candidate *c) {
    return stc_all_rounds(s, c) * s->planner->layers > most_lowered_in_vain;
}

static stc_status make_schedule(const stc_search_state *s, const stc_candidate *c,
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

// It is rounded, so that the order of a sum does not decide between candidates that are as fast.
double stc_handicapped_seconds(const stc_candidate *c) {
    return (float)(c->estimates.seconds * (1 + c->handicap));
}

int stc_by_merit(const void *left, const void *right) {
    const stc_candidate *a = left, *b = right;
    double x = stc_handicapped_seconds(a), y = stc_handicapped_seconds(b);
    if (a->estimates.excess != b->estimates.excess)
        return a->estimates.excess < b->estimates.excess ? -1 : 1;
    return x != y ? (x > y) - (x < y) : a->number - b->number;
}

static stc_status refine_cut(stc_search_state *s, stc_simulation *simulation, stc_candidate *c) {
    stc_heap *heap = &s->planner->heap;
    int stages = simulation->schedule->stages;
    c->layout.layers_per_stage =
        stc_heap_copy(heap, c->layout.layers_per_stage, (size_t)stages * sizeof(int));
    c->layout.recomputation = STC_NEW(heap, stc_stage_recomputation, stages);
    c->estimated = STC_NEW(heap, stc_demand, c->layout.degrees.ranks);
    STC_TRY(stc_heap_status(heap));
    if (s->planner->advising || c->unseen) // a correction starts from a cut that has been refined
        return stc_improve_cut(s->planner, simulation, s->asked->balance, STC_EFFORT_FOR_EACH, c);
    double worth = c->estimates.seconds * effort_for_a_second_of_step;
    double effort = fmax(ldexp(fmax(fmin(worth, most_effort), least_effort), -s->refined++),
                         (double)STC_EFFORT_FOR_EACH);
    return stc_improve_cut(s->planner, simulation, s->asked->balance, llround(effort), c);
}

static stc_status with_simulation(stc_search_state *s, stc_candidate *c,
                                  stc_status (*use)(stc_search_state *, stc_simulation *,
                                                    stc_candidate *)) {
    stc_schedule *schedule = NULL;
    stc_simulation simulation;
    STC_TRY(make_schedule(s, c, &schedule));
    stc_status status = stc_simulation_prepare(schedule, &schedule->heap, &simulation);
    if (!status)
        status = use(s, &simulation, c);
    stc_schedule_destroy(schedule);
    return status;
}

// A mesh's schedules have few counts of stages, and each is listed for several ways.
static stc_status cut_evenly(stc_search_state *s, stc_candidate *c) {
    const stc_candidate *known = s->even_cuts.items, *end = known + s->even_cuts.count;
    while (known < end &&
           (known->layout.stages != c->layout.stages ||
            memcmp(&known->layout.degrees, &c->layout.degrees, sizeof(stc_degrees)) != 0))
        known++;
    if (known == end) {
        STC_TRY(stc_cut_evenly(s->planner, s->asked, c));
        if (!STC_PUSH(&s->planner->heap, &s->even_cuts, *c))
            return stc_out_of_memory();
        known = &s->even_cuts.items[s->even_cuts.count - 1];
    }
    c->cut_is_fixed = known->cut_is_fixed;
    c->layout.layers_per_stage = stc_heap_copy(&s->planner->heap, known->layout.layers_per_stage,
                                               (size_t)c->layout.stages * sizeof(int));
    return stc_heap_status(&s->planner->heap);
}

static stc_status add_candidates(stc_search_state *s, stc_candidate base) {
    stc_trainer_options options = *s->asked;
    options.ranks = base.layout.degrees.ranks;
    options.replicas = base.layout.degrees.replicas;
    options.context_parallel = base.layout.degrees.cp;
    options.scheduler = base.layout.scheduler;
    STC_TRY(stc_layout_check(&options, s->planner->layers, 0, NULL));
    const stc_batch_split *example = s->planner->input.splits;
    if (example->count > 1) // advice tries smaller ones than were asked for
        options.micro_batch_rows = example->micro_batch_rows;
    if (options.purpose == STC_TRAIN)
        STC_TRY(stc_layout_check_schedule(&options, example->rows, NULL));

    base.layout.stages = stc_scheduler_stages(base.layout.scheduler, base.layout.degrees.ranks);
    base.layout.sharding = s->asked->sharding;
    base.layout.offload = s->asked->offload;
    STC_TRY(stc_sharding_resolve(&base.layout.sharding));
    STC_TRY(cut_evenly(s, &base));
    int first = s->candidates.count;
    base.skipped_rounds = (int)(stc_all_rounds(s, &base) - stc_trial_rounds(s, &base));
    base.spare = s->planner->advising && stc_is_costly_to_lower(s, &base) ? STC_CLEAR_MARGIN : 0;
    STC_TRY(with_simulation(s, &base, stc_weigh_variations));
    double fastest = INFINITY, to_beat = s->planner->seconds_to_beat;
    for (int i = first; i < s->candidates.count; i++)
        if (s->candidates.items[i].estimates.excess <= 0)
            fastest = fmin(fastest, s->candidates.items[i].estimates.seconds);
    if (s->planner->surveying && !isinf(fastest) && (to_beat == 0 || fastest < to_beat))
        s->planner->seconds_to_beat = fastest;
    if (isinf(fastest) || !base.skipped_rounds || s->planner->advising || s->planner->surveying)
        return STC_OK;
    bool is_beaten = to_beat > 0 && fastest > to_beat;
    int end = s->candidates.count;
    s->candidates.count = first;
    for (int i = first; is_beaten && i < end; i++) // those that do not fit tell what memory costs
        if (s->candidates.items[i].estimates.excess > 0)
            s->candidates.items[s->candidates.count++] = s->candidates.items[i];
    if (is_beaten)
        return STC_OK;
    base.skipped_rounds = 0;
    return with_simulation(s, &base, stc_weigh_variations);
}

// Each rank has to be a single thread of this process, on a core of its own.
static bool may_steal_work(const stc_hardware *hardware, stc_degrees mesh) {
    int ranks = stc_world_size(mesh);
    return !hardware->world_size && !hardware->backend->accelerator && mesh.threads == 1 &&
           ranks > 1 && ranks <= hardware->machine.cores;
}

stc_status stc_refine_cut(stc_search_state *s, stc_candidate *c) {
    return with_simulation(s, c, refine_cut);
}

void stc_sort_candidates(stc_search_state *s) {
    qsort(s->candidates.items, (size_t)s->candidates.count, sizeof(stc_candidate), stc_by_merit);
}

stc_status stc_list_candidates(stc_search_state *s, const stc_recompute_way *ways, int way_count) {
    s->ways = ways;
    s->way_count = way_count;
    for (int i = 0; i < way_count; i++)
        if (ways[i].selective)
            STC_TRY(stc_use_selective_splits(s->planner));
    const stc_trainer_options *asked = s->asked;
    const stc_hardware *hardware = &s->planner->hardware;
    stc_mesh_list meshes;
    STC_TRY(stc_list_meshes(s->planner, asked, &meshes));
    for (const stc_degrees *mesh = meshes.items; mesh < meshes.items + meshes.count; mesh++) {
        double to_beat = s->planner->seconds_to_beat;
        if (to_beat > 0 && stc_least_step_seconds(s->planner, *mesh) > to_beat)
            continue;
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
    if (!s->candidates.count)
        return s->planner->seconds_to_beat > 0 ? STC_OK : stc_status_copy(s->obstacle);
    stc_sort_candidates(s);
    return STC_OK;
}
