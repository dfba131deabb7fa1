// Cutting the layers into stages. Even stages are only a start: a schedule's first and last stages
// wait more than the others, its early ones hold more, and a rank may have several.
#include "train/plan/planner.h"

#include "pipe/balance.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// A cut must be better by this share to replace an evener one.
static const double least_gain = 1e-3;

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
    candidate->cut_is_final = asked->layers_per_stage || stages == 1;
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

typedef struct improver {
    const stc_planner *planner;
    const stc_schedule *schedule;
    stc_balance_kind balance;
    stc_candidate *best;
    stc_candidate trial; // with a cut of its own
    int64_t trials_left;
    bool improved;
} improver;

// The typical rank counts too, so that to relieve one of two worst ranks is a gain. Where ranks
// share processors, time alone would not keep one from taking nearly all the layers.
static double badness(const improver *m, const stc_candidate *c) {
    if (m->balance == STC_BALANCE_MEMORY)
        return c->worst_bytes + 0.05 * c->typical_bytes;
    return c->unshared_seconds * (c->excess > 0 ? 100 + 100 * c->excess : 1);
}

static size_t cut_bytes(const improver *m) {
    return (size_t)m->schedule->stages * sizeof(int);
}

static stc_status try_cut(improver *m) {
    m->trials_left--;
    STC_TRY(stc_estimate(m->planner, m->schedule, &m->trial));
    if (badness(m, &m->trial) >= (1 - least_gain) * badness(m, m->best))
        return STC_OK;
    int *cut = m->best->cut;
    *m->best = m->trial;
    m->best->cut = memcpy(cut, m->trial.cut, cut_bytes(m));
    m->improved = true;
    return STC_OK;
}

// Counts through the cuts like an odometer whose last wheel holds what the others leave.
static stc_status try_all(improver *m) {
    int *cut = m->trial.cut, last = m->schedule->stages - 1;
    for (int stage = 0; stage < last; stage++)
        cut[stage] = 1;
    cut[last] = m->planner->layers - last;
    for (int stage = 0; stage < last;) {
        STC_TRY(try_cut(m));
        for (stage = 0; stage < last && cut[last] == 1; stage++) {
            cut[last] += cut[stage] - 1;
            cut[stage] = 1;
        }
        cut[stage]++;
        cut[last]--;
    }
    m->best->cut_is_final = true;
    return STC_OK;
}

// Gives one stage's layer to another, the nearest first, for as long as that helps.
static stc_status try_neighbours(improver *m) {
    int stages = m->schedule->stages;
    for (int distance = 1; distance < stages; distance = m->improved ? 1 : distance + 1) {
        m->improved = false;
        for (int move = 0; move < 2 * (stages - distance); move++) {
            int giver = move / 2 + move % 2 * distance, taker = move / 2 + !(move % 2) * distance;
            if (m->trials_left <= 0)
                return STC_OK;
            memcpy(m->trial.cut, m->best->cut, cut_bytes(m));
            m->trial.cut[taker]++;
            if (--m->trial.cut[giver] > 0)
                STC_TRY(try_cut(m));
        }
    }
    return STC_OK;
}

stc_status stc_improve_cut(const stc_planner *planner, const stc_schedule *schedule,
                           stc_balance_kind balance, double effort, stc_candidate *candidate) {
    if (candidate->cut_is_final)
        return STC_OK;
    double cuts = 1;
    for (int stage = 1; stage < schedule->stages; stage++)
        cuts = cuts * (planner->layers - stage) / stage;
    double trial_effort = 3.0 * schedule->stages * schedule->micro_batches + 8.0 * planner->layers;
    stc_heap heap = {0};
    improver m = {planner,   schedule,   balance,
                  candidate, *candidate, .trials_left = llround(effort / trial_effort)};
    m.trial.cut = STC_NEW(&heap, int, schedule->stages);
    stc_status status = !m.trial.cut                    ? stc_out_of_memory()
                        : cuts <= (double)m.trials_left ? try_all(&m)
                                                        : try_neighbours(&m);
    stc_heap_clear(&heap);
    return status;
}
