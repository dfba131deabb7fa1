// Blends of bounds. One chain of actions rules out few cuts, as work can always move to stages that
// it passes quickly. But a weighted mean of bounds is a bound too, and a good one leaves no such
// stage.
//
// The weights come from a model that can be cut anywhere: each stage has a core, and the rest is
// poured in at will. That is a game between the pourer and the bounds. It is only a guide, so
// however wrong it is for the real layers, the blends are sound.
#include "train/plan/diagram.h"
#include "train/plan/game.h"

#include <math.h>
#include <string.h>

// A blend is good enough once the bounds' game is this near the simulator's.
static const double near_enough = 5e-4;

typedef struct blender {
    stc_brief brief;
    stc_estimator *e;
    stc_heap heap;
    int stages;
    stc_stage *cores;
    stc_stage rest;
    stc_bound *bounds; // the game's rows
    int most_bounds;
    stc_game game;

    // Shares of the rest, by stage.
    double *given;   // before the game
    double *fastest; // in all, in the best pouring so far
    double *trial;
    double *updating; // by rank
} blender;

static double rest_share(const blender *b, const stc_bound *bound, int stage) {
    return stc_time_incurred(&bound->counts[stage], &b->rest.cost) +
           bound->ranks[b->cores[stage].rank] * b->rest.load.updating;
}

static double left_to_pour(const blender *b) {
    double left = 1;
    for (int stage = 0; stage < b->stages; stage++)
        left -= b->given[stage];
    return left;
}

static double given_share(const blender *b, const stc_bound *bound) {
    double share = 0;
    for (int stage = 0; stage < b->stages; stage++)
        share += stc_bound_share(bound, &b->cores[stage], &b->cores[stage].cost) +
                 b->given[stage] * rest_share(b, bound, stage);
    return share;
}

static double play_game(blender *b) {
    double left = left_to_pour(b), scale = 1 / b->brief.ceiling;
    for (int row = 0; row < b->game.rows; row++) {
        double given = given_share(b, &b->bounds[row]), *payments = stc_game_row(&b->game, row);
        for (int stage = 0; stage < b->stages; stage++)
            payments[stage] = scale * (given + left * rest_share(b, &b->bounds[row], stage));
    }
    *b->brief.effort -= stc_game_solve(&b->game) / 8 + 2 * (int64_t)b->game.rows * b->stages;
    return b->game.value / scale;
}

// A new row, or else the first that the last game did not use, moved to the end.
static stc_bound *free_row(blender *b) {
    int row = 0;
    if (b->game.rows < b->most_bounds)
        return &b->bounds[b->game.rows++];
    while (row + 1 < b->game.rows && b->game.row_shares[row] > 0)
        row++;
    stc_bound unused = b->bounds[row];
    memmove(&b->bounds[row], &b->bounds[row + 1], (size_t)(b->game.rows - row - 1) * sizeof unused);
    b->bounds[b->game.rows - 1] = unused;
    return &b->bounds[b->game.rows - 1];
}

// Gives the trial's seconds, and adds its bound to the game.
static double simulate_trial(blender *b) {
    stc_estimator *e = b->e;
    int ranks = e->c->mesh.ranks, slowest = 0;
    memset(b->updating, 0, (size_t)ranks * sizeof *b->updating);
    for (int stage = 0; stage < b->stages; stage++) {
        const stc_stage *core = &b->cores[stage];
        e->costs[stage] = core->cost;
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            e->costs[stage].phases[phase] += b->trial[stage] * b->rest.cost.phases[phase];
        b->updating[core->rank] += core->load.updating + b->trial[stage] * b->rest.load.updating;
        slowest = b->updating[core->rank] > b->updating[slowest] ? core->rank : slowest;
    }
    stc_simulate(e->simulation, e->costs, e->c->recompute);
    *b->brief.effort -= stc_estimate_effort(e);
    stc_explain_bound(e, STC_SECONDS, slowest, free_row(b), b->brief.effort);
    return e->simulation->makespan + b->updating[slowest];
}

// Adds bounds until the game is true to the simulator, or shows that the ceiling is passed. A trial
// lies between the game's pouring and the best so far, because the former swings wildly.
static double settle_game(blender *b, stc_bound *out_blend) {
    double left = left_to_pour(b), least = INFINITY, value = play_game(b);
    for (int stage = 0; stage < b->stages; stage++)
        b->fastest[stage] = b->given[stage] + left / b->stages;
    for (int turn = 0; turn < 16 * b->stages && value < least * (1 - near_enough) &&
                       value < b->brief.ceiling * (1 + near_enough) && *b->brief.effort > 0;
         turn++) {
        for (int stage = 0; stage < b->stages; stage++)
            b->trial[stage] = 0.7 * b->fastest[stage] +
                              0.3 * (b->given[stage] + left * b->game.column_shares[stage]);
        double seconds = simulate_trial(b);
        if (seconds < least)
            memcpy(b->fastest, b->trial, (size_t)b->stages * sizeof *b->trial);
        least = fmin(least, seconds);
        value = play_game(b);
    }
    stc_mix_bounds(b->e, b->bounds, b->game.row_shares, b->game.rows, out_blend);
    return value;
}

// Newton's method, for the share that is just too much for one stage.
static void blend_against_stage(blender *b, int stage, stc_bound *out_blend) {
    b->given[stage] = fmin(1, 1.5 / b->e->c->mesh.ranks);
    for (int turn = 0; turn < 12 && *b->brief.effort > 0; turn++) {
        double over = settle_game(b, out_blend) - b->brief.ceiling, cheapest = INFINITY;
        for (int other = 0; other < b->stages; other++)
            cheapest = fmin(cheapest, rest_share(b, out_blend, other));
        double slope = rest_share(b, out_blend, stage) - cheapest;
        if (over <= 2 * near_enough * b->brief.ceiling || slope * b->given[stage] <= over)
            break;
        b->given[stage] -= (over - near_enough * b->brief.ceiling / 2) / slope;
    }
    b->given[stage] = 0;
}

// The first and the last layers are often unlike the others, and only one stage can have each.
static void divide_model(blender *b) {
    int layers = b->e->planner->layers;
    for (int stage = 0; stage < b->stages; stage++) {
        stc_stage *core = &b->cores[stage];
        *core = stc_empty_stage(b->e, stage, stage + 1 < b->stages ? stage : layers - 1);
        stc_grow_stage(b->e, core);
        stc_price_stage(b->e, core);
        if (stage > 0 && stage + 1 < b->stages) {
            core->load = (stc_load){0};
            core->cost = (stc_stage_cost){.transfer = core->cost.transfer};
        }
    }
    for (b->rest = stc_empty_stage(b->e, 0, 1); stc_stage_end(&b->rest) < layers - 1;)
        stc_grow_stage(b->e, &b->rest);
    stc_price_stage(b->e, &b->rest);
    b->rest.cost.transfer = 0;
}

static stc_status blend(blender *b, stc_bound *blends) {
    int ranks = b->e->c->mesh.ranks;
    b->most_bounds = ranks + 3 * b->stages;
    b->bounds = stc_create_bounds(b->e, b->most_bounds, &b->heap);
    b->cores = STC_NEW(&b->heap, stc_stage, b->stages);
    b->given = STC_NEW(&b->heap, double, b->stages);
    b->fastest = STC_NEW(&b->heap, double, b->stages);
    b->trial = STC_NEW(&b->heap, double, b->stages);
    b->updating = STC_NEW(&b->heap, double, ranks);
    STC_TRY(stc_game_create(b->most_bounds, b->stages, &b->heap, &b->game));
    divide_model(b);
    for (b->game.rows = 0; b->game.rows < ranks; b->game.rows++)
        stc_mix_bounds(b->e, &b->brief.bounds[b->game.rows], &(double){1}, 1,
                       &b->bounds[b->game.rows]);
    settle_game(b, &blends[0]);
    for (int stage = 0; stage < b->stages; stage++)
        blend_against_stage(b, stage, &blends[1 + stage]);
    return STC_OK;
}

stc_status stc_blend_bounds(stc_brief brief, stc_bound *blends) {
    blender b = {brief, brief.estimator, .stages = brief.estimator->simulation->schedule->stages};
    stc_status status = blend(&b, blends);
    stc_heap_clear(&b.heap);
    return status;
}
