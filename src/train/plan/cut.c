// Cutting the layers into stages. Even stages are only a start: a schedule's first and last stages
// wait more than the others, its early ones hold more, and a rank may have several.
#include "train/plan/estimate.h"

#include "pipe/balance.h"

#include <inttypes.h>
#include <string.h>

// A move must gain this share, which is more than rounding does.
static const double least_gain = 1e-8;

static stc_status check_cut(const stc_trainer_options *asked, const stc_candidate *c, int layers) {
    int stages = stc_scheduler_stages(c->scheduler, c->mesh.ranks);
    STC_REQUIRE(asked->stage_count == stages,
                "layers are given for %d stages, but %d ranks under schedule '%s' make %d",
                asked->stage_count, c->mesh.ranks, c->scheduler->name, stages);
    int64_t total = 0;
    for (int stage = 0; stage < stages; stage++) {
        STC_REQUIRE(asked->layers_per_stage[stage] >= 1,
                    "stage %d is given %d layers, and needs at least 1", stage,
                    asked->layers_per_stage[stage]);
        total += asked->layers_per_stage[stage];
    }
    STC_REQUIRE(total == layers,
                "the stages are given %" PRId64 " layers in all, but the model has %d", total,
                layers);
    return STC_OK;
}

static double bytes_of(const stc_layer_price *price) {
    return price->own.stored + price->borrowed.stored + 3 * price->own.summed +
           price->borrowed.summed + price->saved_for_input + price->saved_for_weight;
}

stc_status stc_cut_evenly(stc_planner *planner, const stc_trainer_options *asked,
                          stc_candidate *candidate) {
    int stages = stc_scheduler_stages(candidate->scheduler, candidate->mesh.ranks);
    STC_REQUIRE(stages <= planner->layers,
                "%d ranks under schedule '%s' need at least %d layers, but the model has %d; use "
                "fewer ranks",
                candidate->mesh.ranks, candidate->scheduler->name, stages, planner->layers);
    double *costs = STC_NEW(&planner->heap, double, planner->layers);
    candidate->cut = STC_NEW(&planner->heap, int, stages);
    candidate->gap = asked->layers_per_stage || stages == 1 || stages == planner->layers ? 0 : 1;
    if (!costs || !candidate->cut)
        return stc_out_of_memory();
    if (asked->layers_per_stage) {
        STC_TRY(check_cut(asked, candidate, planner->layers));
        memcpy(candidate->cut, asked->layers_per_stage, (size_t)stages * sizeof(int));
        return STC_OK;
    }
    for (int layer = 0; layer < planner->layers; layer++) {
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
            costs[layer] += stc_layer_seconds(planner, layer, phase, candidate->mesh.threads);
        if (asked->balance == STC_BALANCE_MEMORY)
            costs[layer] = bytes_of(&planner->prices[layer]);
    }
    return stc_balance(costs, planner->layers, stages, candidate->cut);
}

// ---- Moving layers ----

// The typical rank counts too, so that to relieve one of two worst ranks is a gain. Where ranks
// share processors, time alone would not keep one from taking nearly all the layers.
static double badness(stc_balance_kind balance, const stc_estimates *e) {
    if (balance == STC_BALANCE_MEMORY)
        return e->worst_bytes + 0.05 * e->typical_bytes;
    return e->unshared_seconds * (e->excess > 0 ? 100 + 100 * e->excess : 1);
}

static bool move_helps(stc_estimator *e, stc_balance_kind balance, int giver, int taker, int count,
                       stc_candidate *c) {
    c->cut[giver] -= count;
    c->cut[taker] += count;
    stc_estimates moved = stc_estimate(e, c->cut);
    if (badness(balance, &moved) < (1 - least_gain) * badness(balance, &c->estimates)) {
        c->estimates = moved;
        return true;
    }
    c->cut[giver] += count;
    c->cut[taker] -= count;
    return false;
}

// Gives a stage's layer to another, the nearest first, for as long as that helps. Two at once leave
// the stages between as they were, where two kinds alternate. A good cut lets the proof rule out
// more. Returns the effort that it took.
static int64_t move_layers(stc_estimator *e, stc_balance_kind balance, int64_t effort,
                           stc_candidate *c) {
    int stages = e->simulation->schedule->stages;
    int64_t spent = 0;
    for (int distance = 1; distance < stages; distance++) {
        bool improved = false;
        for (int move = 0; move < 4 * (stages - distance); move++) {
            int giver = move / 4 + move % 2 * distance, taker = move / 4 + !(move % 2) * distance;
            int count = 1 + move / 2 % 2;
            if (c->cut[giver] <= count)
                continue;
            if (spent + stc_estimate_effort(e) > effort)
                return spent;
            spent += stc_estimate_effort(e);
            improved |= move_helps(e, balance, giver, taker, count, c);
        }
        distance = improved ? 0 : distance;
    }
    return spent;
}

static stc_status improve(stc_estimator *e, stc_balance_kind balance, int64_t effort,
                          stc_candidate *c) {
    c->estimates = stc_estimate(e, c->cut);
    if (c->gap <= 0 || effort <= 0)
        return STC_OK;
    effort -= move_layers(e, balance, effort / 4, c);
    if (balance != STC_BALANCE_MEMORY && c->estimates.excess > 0) { // the leanest may yet fit
        STC_TRY(stc_prove_cut(e, STC_BALANCE_MEMORY, effort /= 2, c));
        c->gap = 1;
        if (c->estimates.excess > 0)
            return STC_OK;
        effort -= move_layers(e, balance, effort / 4, c);
    }
    return stc_prove_cut(e, balance, effort, c);
}

stc_status stc_improve_cut(const stc_planner *planner, stc_simulation *simulation,
                           stc_balance_kind balance, int64_t effort, stc_candidate *candidate) {
    stc_heap heap = {0};
    stc_estimator e;
    stc_status status = stc_estimator_start(planner, candidate, simulation, &heap, &e);
    if (!status)
        status = improve(&e, balance, effort, candidate);
    stc_heap_clear(&heap);
    return status;
}
