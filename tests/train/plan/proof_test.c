// The search for the best cut, against trying every cut, on layers with random prices.
#include "support/expect.h"

#include "support/grid.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "device/meta.h"
#include "train/plan/estimate.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_LAYERS = 120, MOST_STAGES = 12 };

// Each schedule, in each of three ways.
enum { PUZZLES_IN_A_ROUND = 18 };

static const int64_t ample_effort = 2000000000;

typedef struct puzzle {
    uint64_t seed;
    uint32_t draws;
    stc_trainer trainer;
    stc_layer_price prices[MOST_LAYERS];
    stc_planner planner;
    stc_scheduler scheduler;
    stc_schedule *schedule;
    stc_simulation simulation;
    stc_candidate candidate;
    stc_estimator estimator;
    stc_balance_kind balance;
    int cut[MOST_STAGES];
} puzzle;

static int draw(puzzle *p, int choices) {
    return (int)(stc_random_bits(p->seed, p->draws++) % (uint32_t)choices);
}

static stc_layer_price draw_price(puzzle *p) {
    double weights = 1e6 * (1 + draw(p, 50)), size = 1e9 * (1 + draw(p, 20));
    return (stc_layer_price){
        .operations = {size, size * draw(p, 20) / 10, size * draw(p, 15) / 10},
        .own = {weights, weights, draw(p, 8) ? weights : 0, weights},
        .saved_for_input = 1e6 * draw(p, 30),
        .saved_for_weight = 1e6 * draw(p, 30),
        .left_for_weight = 1e6 * draw(p, 30),
        .scratch = 1e6 * draw(p, 30),
        .passed_on = 1e6 * draw(p, 10),
    };
}

// Most repeat a block between two odd layers, some with another in their midst, and some are tied.
static void draw_layers(puzzle *p, int layers) {
    int period = draw(p, 4), odd = draw(p, 3 * layers);
    for (int i = 0; i < layers; i++)
        p->prices[i] =
            period && i > period && i + 1 < layers ? p->prices[i - period] : draw_price(p);
    if (odd < layers)
        p->prices[odd] = draw_price(p);
    if (draw(p, 2)) {
        p->prices[layers - 1].borrowed = p->prices[0].own;
        p->prices[layers - 1].shares_weights = p->prices[0].shares_weights = true;
    }
    p->planner = (stc_planner){.trainer = &p->trainer, .layers = layers, .prices = p->prices};
}

static void draw_layout(puzzle *p, int ranks) {
    const stc_strategy strategies[] = {STC_SHARD_NONE, STC_SHARD_GRAD_OP, STC_SHARD_FULL};
    int replicas = 1 + draw(p, 2);
    p->candidate = (stc_candidate){.mesh = {ranks, replicas, 1},
                                   .scheduler = &p->scheduler,
                                   .cut = p->cut,
                                   .sharding = {.strategy = strategies[draw(p, 3)]},
                                   .recompute = STC_RECOMPUTE_NEVER + draw(p, 3),
                                   .offload = draw(p, 4) ? 0 : (unsigned)draw(p, 8),
                                   .prepack = draw(p, 2)};
    p->trainer.options.optimizer = stc_adamw(0.01);
    p->trainer.hardware = (stc_hardware){
        .backend = &stc_meta_backend,
        .slots = ranks * replicas,
        .budget = {STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY},
        .rates = {1e12, 1e-6, 1e11, 1e10, 2e10, 2e9, 1e-5, .node_size = 2, .processors = 1},
    };
}

static void start_afresh(puzzle *p) {
    p->candidate.cut = p->cut;
    p->candidate.gap = 1;
    for (int stage = 0, stages = p->schedule->stages; stage < stages; stage++)
        p->cut[stage] = (p->planner.layers + stage) / stages;
}

static void prepare(puzzle *p, int ranks, int micro_batches) {
    EXPECT_OK(stc_schedule_create(&p->scheduler, ranks, micro_batches, &p->schedule));
    EXPECT_OK(stc_simulation_prepare(p->schedule, &p->schedule->heap, &p->simulation));
    draw_layout(p, ranks);
}

static void start_estimator(puzzle *p) {
    EXPECT_OK(stc_estimator_start(&p->planner, &p->candidate, &p->simulation, &p->schedule->heap,
                                  &p->estimator));
}

// Each has 5,000 to 12,000 cuts, and in every tenth round about 250,000. A third are balanced by
// memory, and a third have a limit that even stages only just keep to, or do not.
static void pose(puzzle *p, int seed) {
    static const int layers_for[][2] = {
        [4] = {36, 117}, [5] = {23, 52}, [6] = {18, 34}, [8] = {16, 24}, [9] = {16, 22}};
    *p = (puzzle){.seed = (uint64_t)seed, .scheduler = *stc_scheduler_at(seed % 6)};
    int ranks = p->scheduler.stages_per_rank == 1 ? 4 + draw(p, 3) : 2 + draw(p, 3);
    if (p->scheduler.generate == stc_interleaved.generate && ranks < 4)
        p->scheduler.stages_per_rank += draw(p, 2);
    prepare(p, ranks, 1 + draw(p, 2 * ranks));
    draw_layers(p, layers_for[p->schedule->stages][seed / PUZZLES_IN_A_ROUND % 10 == 9]);
    start_estimator(p);
    start_afresh(p);
    p->balance = seed / 6 % 3 == 1 ? STC_BALANCE_MEMORY : STC_BALANCE_COST;
    if (seed / 6 % 3 == 2) {
        p->trainer.hardware.budget.limit =
            llround(stc_estimate(&p->estimator, p->cut).worst_bytes * (85 + draw(p, 20)) / 100);
        start_estimator(p);
    }
}

static double score(puzzle *p, const int *cut) {
    stc_estimates estimates = stc_estimate(&p->estimator, cut);
    if (p->balance == STC_BALANCE_MEMORY)
        return estimates.worst_bytes;
    return estimates.excess > 0 ? INFINITY : estimates.unshared_seconds;
}

static double best_of_all(puzzle *p, int stage, int layers) {
    int later = p->schedule->stages - 1 - stage;
    double best = INFINITY;
    for (p->cut[stage] = later ? 1 : layers; p->cut[stage] <= layers - later; p->cut[stage]++)
        best = fmin(best,
                    later ? best_of_all(p, stage + 1, layers - p->cut[stage]) : score(p, p->cut));
    return best;
}

static double search(puzzle *p, int64_t effort) {
    start_afresh(p);
    EXPECT_OK(stc_improve_cut(&p->planner, &p->simulation, p->balance, effort, &p->candidate));
    return score(p, p->cut);
}

// STC_CUT_PUZZLES asks for more of them.
Test(proof, it_finds_the_best_of_all_cuts_and_with_too_little_effort_reports_a_true_gap,
     .disabled = RACE_STRIDE > 1) { // it has one thread
    const char *asked = getenv("STC_CUT_PUZZLES");
    int puzzles = asked ? (int)strtol(asked, NULL, 10) : 2 * PUZZLES_IN_A_ROUND;
    int open_gaps = 0, missed = 0;
    for (int seed = 0; seed < puzzles; seed++) {
        puzzle p;
        pose(&p, seed);
        double best = best_of_all(&p, 0, p.planner.layers), found = search(&p, ample_effort);
        cr_assert(found <= best * (1 + 1e-8), "puzzle %d: %g, not %g", seed, found, best);
        cr_assert(isinf(best) || p.candidate.gap == 0, "puzzle %d", seed);
        for (int64_t effort = 5000; !isinf(best) && effort < 1000000; effort *= 3) {
            found = search(&p, effort);
            double gap = p.candidate.gap;
            cr_assert(gap >= 1 || found * (1 - gap) <= best * (1 + 1e-8),
                      "puzzle %d with effort %d: %g and a gap of %g, but there is %g", seed,
                      (int)effort, found, gap, best);
            open_gaps += gap > 0;
            missed += found > best * (1 + 1e-8);
        }
        stc_schedule_destroy(p.schedule);
    }
    cr_assert(open_gaps > puzzles / 2 && missed > puzzles / 10, "%d and %d", open_gaps, missed);
}

// The least that the heaviest stage can have, by dynamic programming.
static double least_heaviest(const puzzle *p, int stages) {
    int layers = p->planner.layers;
    double least[MOST_LAYERS + 1] = {0}; // by layers, over the stages so far
    for (int end = 1; end <= layers; end++)
        least[end] = INFINITY;
    for (int stage = 0; stage < stages; stage++) {
        for (int end = layers; end > 0; end--) {
            double sum = 0;
            for (int first = end - 1; first >= 0; first--) {
                sum += p->prices[first].operations[0];
                least[end] = fmin(least[end], fmax(least[first], sum));
            }
        }
    }
    return least[layers];
}

// If a layer's phases are equal and nothing else costs, GPipe takes one micro-batch through all the
// layers and each other through the heaviest stage. That gives the best of 10^15 cuts.
Test(proof, among_too_many_cuts_to_try_it_finds_what_a_formula_says_is_best) {
    enum { MICRO_BATCHES = 7 };
    for (uint64_t seed = 0; seed < 4; seed++) {
        puzzle p = {.seed = seed, .scheduler = stc_gpipe, .balance = STC_BALANCE_COST};
        prepare(&p, MOST_STAGES, MICRO_BATCHES);
        p.candidate.mesh.replicas = 1;
        p.candidate.recompute = STC_RECOMPUTE_NEVER;
        p.trainer.hardware.rates.latency = 0;
        double all = 0;
        for (int layer = 0; layer < MOST_LAYERS; layer++) {
            double size = 1e9 * (1 + draw(&p, 1000));
            p.prices[layer] = (stc_layer_price){.operations = {size, size, size}};
            all += size;
        }
        p.planner = (stc_planner){.trainer = &p.trainer, .layers = MOST_LAYERS, .prices = p.prices};
        start_estimator(&p);
        double best = 3 * (all + (MICRO_BATCHES - 1) * least_heaviest(&p, MOST_STAGES)) /
                      p.trainer.hardware.rates.operations;
        cr_assert_float_eq(search(&p, ample_effort), best, 1e-8 * best);
        cr_assert_eq(p.candidate.gap, 0);
        stc_schedule_destroy(p.schedule);
    }
}
