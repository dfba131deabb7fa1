// The search for a cut and its gap, against trying every cut, on layers with random costs.
#include "support/expect.h"

#include "support/grid.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "device/meta.h"
#include "planner/cost/estimate.h"

#include <math.h>

enum { MOST_LAYERS = 120, MOST_STAGES = 12 };

// Each schedule, in each of three ways, with work stealing and without.
enum { PROBLEM_KINDS = 36, PROBLEMS = 3 * PROBLEM_KINDS };

static const int64_t ample_effort = 2000000000;

typedef struct problem {
    uint64_t seed;
    uint32_t draws;
    stc_trainer_options options;
    stc_batch_split split; // empty
    stc_layer_cost layer_costs[MOST_LAYERS];
    stc_planner planner;
    stc_scheduler scheduler;
    stc_schedule *schedule;
    stc_simulation simulation;
    stc_candidate candidate;
    stc_estimator estimator;
    stc_balance_kind balance;
    int cut[MOST_STAGES];
} problem;

static int draw(problem *p, int choices) {
    return (int)(stc_random_bits(p->seed, p->draws++) % (uint32_t)choices);
}

static stc_layer_cost draw_cost(problem *p) {
    double weights = 1e6 * (1 + draw(p, 50)), size = 1e9 * (1 + draw(p, 20));
    return (stc_layer_cost){
        .operations = {size, size * draw(p, 20) / 10, size * draw(p, 15) / 10},
        .own = {.stored = weights,
                .used = weights,
                .summed = draw(p, 8) ? weights : 0,
                .prepacked = weights},
        .saved_for_input = 1e6 * draw(p, 30),
        .saved_for_weight = 1e6 * draw(p, 30),
        .left_for_weight = 1e6 * draw(p, 30),
        .scratch = 1e6 * draw(p, 30),
        .passed_on = 1e6 * draw(p, 10),
    };
}

// Most repeat a block between two odd layers, some with another in their midst, and some are tied.
static void draw_layers(problem *p, int layers) {
    int period = draw(p, 4), odd = draw(p, 3 * layers);
    for (int i = 0; i < layers; i++)
        p->layer_costs[i] =
            period && i > period && i + 1 < layers ? p->layer_costs[i - period] : draw_cost(p);
    if (odd < layers)
        p->layer_costs[odd] = draw_cost(p);
    if (draw(p, 2))
        p->layer_costs[layers - 1].tied = p->layer_costs[0].own;
    p->planner.input.options = &p->options;
    p->planner.input.splits = &p->split;
    p->planner.layers = layers;
    p->planner.layer_costs = p->layer_costs;
}

static void draw_layout(problem *p, int ranks) {
    const stc_strategy strategies[] = {STC_SHARD_NONE, STC_SHARD_GRAD_OP, STC_SHARD_FULL};
    int replicas = 1 + draw(p, 2);
    p->candidate = (stc_candidate){.layout = {.degrees = {ranks, replicas, 1, 1, 1},
                                              .scheduler = &p->scheduler,
                                              .layers_per_stage = p->cut,
                                              .sharding = {.strategy = strategies[draw(p, 3)]},
                                              .recompute = STC_RECOMPUTE_NEVER + draw(p, 3),
                                              .offload = draw(p, 4) ? 0 : (unsigned)draw(p, 8),
                                              .prepack = draw(p, 2)}};
    p->options.optimizer = stc_adamw(0.01);
    p->planner.hardware = (stc_hardware){
        .backend = &stc_meta_backend,
        .world_size = ranks * replicas,
        .budget = {STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY},
        .rates = {.operations = 1e12,
                  .kernel_seconds = 1e-6,
                  .memory = 1e11,
                  .host_link = 1e10,
                  .link = 2e10,
                  .network = 2e9,
                  .latency = 1e-5,
                  .node_size = 2,
                  .processors = 1},
    };
}

static void start_afresh(problem *p) {
    p->candidate.layout.layers_per_stage = p->cut;
    for (int stage = 0, stages = p->schedule->stages; stage < stages; stage++)
        p->cut[stage] = (p->planner.layers + stage) / stages;
}

static void prepare(problem *p, int ranks, int micro_batches) {
    EXPECT_OK(stc_schedule_create(&p->scheduler, ranks, micro_batches, &p->schedule));
    EXPECT_OK(stc_simulation_prepare(p->schedule, &p->schedule->heap, &p->simulation));
    draw_layout(p, ranks);
}

static void start_estimator(problem *p) {
    EXPECT_OK(stc_estimator_start(&p->planner, &p->candidate, &p->simulation, &p->schedule->heap,
                                  &p->estimator));
}

// The ranks are threads, with a core for each or with too few.
static void steal_work(problem *p) {
    stc_degrees mesh = p->candidate.layout.degrees;
    p->candidate.layout.kernel_threads = 2;
    p->planner.speed_with_stealing = 1.1 + 0.1 * draw(p, 5);
    p->planner.hardware.world_size = 0;
    p->planner.hardware.rates.processors = draw(p, 4) ? mesh.ranks * mesh.replicas : 2;
}

// Each has 1,000 to 7,000 cuts. A third are balanced by memory, and a third have a limit that even
// stages only just keep to, or do not.
static void draw_problem(problem *p, int seed) {
    static const int layers_for[] = {[4] = 24, [5] = 18, [6] = 16, [8] = 15, [9] = 16};
    *p = (problem){.seed = (uint64_t)seed, .scheduler = *stc_scheduler_at(seed % 6)};
    int ranks = p->scheduler.stages_per_rank == 1 ? 4 + draw(p, 3) : 2 + draw(p, 3);
    if (p->scheduler.generate == stc_interleaved.generate && ranks < 4)
        p->scheduler.stages_per_rank += draw(p, 2);
    prepare(p, ranks, 1 + draw(p, 2 * ranks));
    draw_layers(p, layers_for[p->schedule->stages]);
    if (seed / 18 % 2)
        steal_work(p);
    start_estimator(p);
    start_afresh(p);
    p->balance = seed / 6 % 3 == 1 ? STC_BALANCE_MEMORY : STC_BALANCE_COST;
    if (seed / 6 % 3 == 2) {
        p->planner.hardware.budget.limit =
            llround(stc_estimate(&p->estimator, p->cut).worst_bytes * (85 + draw(p, 20)) / 100);
        start_estimator(p);
    }
}

typedef struct figures {
    double objective; // that the search makes least; infinite for a cut that must fit and does not
    double reported;  // that the gap is a share of
} figures;

static figures figures_of(problem *p) {
    stc_estimates e = stc_estimate(&p->estimator, p->cut);
    if (p->balance == STC_BALANCE_MEMORY)
        return (figures){e.worst_bytes, e.worst_bytes};
    return (figures){e.excess > 0 ? INFINITY : e.unshared_seconds, e.seconds};
}

static figures least_of_all(problem *p, int stage, int layers) {
    int later = p->schedule->stages - 1 - stage;
    figures least = {INFINITY, INFINITY};
    for (p->cut[stage] = later ? 1 : layers; p->cut[stage] <= layers - later; p->cut[stage]++) {
        figures f = later ? least_of_all(p, stage + 1, layers - p->cut[stage]) : figures_of(p);
        least = (figures){fmin(least.objective, f.objective), fmin(least.reported, f.reported)};
    }
    return least;
}

static figures search(problem *p, int64_t effort) {
    start_afresh(p);
    EXPECT_OK(stc_improve_cut(&p->planner, &p->simulation, p->balance, effort, &p->candidate));
    return figures_of(p);
}

Test(cut_search, no_cut_saves_more_than_the_gap_whatever_the_effort,
     .disabled = RACE_STRIDE > 1) { // it has one thread
    double gaps = 0;
    for (int seed = 0; seed < PROBLEMS; seed++) {
        problem p;
        draw_problem(&p, seed);
        double least = least_of_all(&p, 0, p.planner.layers).reported;
        const int64_t efforts[] = {0, 5000, ample_effort};
        for (int i = 0; i < STC_COUNT(efforts); i++) {
            double found = search(&p, efforts[i]).reported, gap = p.candidate.gap;
            cr_assert(gap >= 0 && found * (1 - gap) <= least * (1 + 1e-12),
                      "problem %d: %g and a gap of %g, but there is %g", seed, found, gap, least);
        }
        gaps += p.candidate.gap;
        stc_schedule_destroy(p.schedule);
    }
    cr_assert_lt(gaps / PROBLEMS, 0.4, "a gap of 1 is always true, and tells nothing");
}

Test(cut_search, it_fits_if_any_cut_does_and_is_mostly_within_a_hundredth_of_the_best,
     .disabled = RACE_STRIDE > 1) { // it has one thread
    int misses = 0;
    for (int seed = 0; seed < PROBLEMS; seed++) {
        problem p;
        draw_problem(&p, seed);
        double best = least_of_all(&p, 0, p.planner.layers).objective;
        double found = search(&p, ample_effort).objective;
        cr_expect(found <= 1.1 * best, "problem %d: %g, not %g", seed, found, best);
        misses += found > 1.01 * best;
        stc_schedule_destroy(p.schedule);
    }
    cr_assert_leq(misses, PROBLEMS / 20);
}

// The least that the heaviest stage can have, by dynamic programming.
static double least_heaviest(const problem *p, int stages) {
    int layers = p->planner.layers;
    double least[MOST_LAYERS + 1] = {0}; // by layers, over the stages so far
    for (int end = 1; end <= layers; end++)
        least[end] = INFINITY;
    for (int stage = 0; stage < stages; stage++) {
        for (int end = layers; end > 0; end--) {
            double sum = 0;
            for (int first = end - 1; first >= 0; first--) {
                sum += p->layer_costs[first].operations[0];
                least[end] = fmin(least[end], fmax(least[first], sum));
            }
        }
    }
    return least[layers];
}

// If a layer's phases are equal and nothing else costs, GPipe takes one micro-batch through all the
// layers and each other through the heaviest stage. That gives the best of 10^15 cuts.
Test(cut_search, among_too_many_cuts_to_try_it_finds_what_a_formula_says_is_best) {
    enum { MICRO_BATCHES = 7 };
    for (uint64_t seed = 0; seed < 4; seed++) {
        problem p = {.seed = seed, .scheduler = stc_gpipe, .balance = STC_BALANCE_COST};
        prepare(&p, MOST_STAGES, MICRO_BATCHES);
        p.candidate.layout.degrees.replicas = 1;
        p.candidate.layout.recompute = STC_RECOMPUTE_NEVER;
        p.planner.hardware.rates.latency = 0;
        double all = 0;
        for (int layer = 0; layer < MOST_LAYERS; layer++) {
            double size = 1e9 * (1 + draw(&p, 1000));
            p.layer_costs[layer] = (stc_layer_cost){.operations = {size, size, size}};
            all += size;
        }
        p.planner = (stc_planner){.input = {.options = &p.options, .splits = &p.split},
                                  .hardware = p.planner.hardware,
                                  .layers = MOST_LAYERS,
                                  .layer_costs = p.layer_costs};
        double best = 3 * (all + (MICRO_BATCHES - 1) * least_heaviest(&p, MOST_STAGES)) /
                      p.planner.hardware.rates.operations;
        stc_trainer_options asked = {0};
        EXPECT_OK(stc_cut_evenly(&p.planner, &asked, &p.candidate));
        EXPECT_OK(
            stc_improve_cut(&p.planner, &p.simulation, p.balance, ample_effort, &p.candidate));
        cr_assert_float_eq(p.candidate.estimates.seconds, best, 1e-8 * best);
        stc_heap_clear(&p.planner.heap);
        stc_schedule_destroy(p.schedule);
    }
}
