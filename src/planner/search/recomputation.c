// Choosing what each stage recomputes. One number orders the choices, from the fastest to the
// leanest:
//
//     kept = all the model's layers     nothing runs again
//     kept = k                          that share of the stage keeps all; the rest goes in runs
//     kept = 0                          every layer runs again once, in runs or in R
//     kept = NESTED                     R covers the runs too, if that is leaner
//
// The length of the runs is the one that holds the least. A candidate that prefers R has none where
// micro-batches wait: that holds more, but R fills time that would be idle.
#include "planner/cost/estimate.h"

#include "base/integer.h"
#include "checkpoint/policy.h"

#include <math.h>

enum { NESTED = -1 };

static const double rounding = 1e-9; // of a simulated time

// ---- Sums ----

// The most micro-batches that are between F and their backward, and between I and W.
static void count_waiting(const stc_schedule *schedule, stc_waiting *waiting, stc_waiting *now) {
    for (int rank = 0; rank < schedule->ranks; rank++) {
        for (int i = 0; i < schedule->actions[rank].count; i++) {
            stc_action action = schedule->actions[rank].items[i];
            stc_waiting *own = &now[action.stage], *most = &waiting[action.stage];
            own->for_backward +=
                action.kind == STC_FORWARD ? 1 : -(action.kind != STC_WEIGHT_GRADIENT);
            own->for_weight +=
                (action.kind == STC_INPUT_GRADIENT) - (action.kind == STC_WEIGHT_GRADIENT);
            most->backward_is_next +=
                action.kind == STC_FORWARD && stc_backward_is_next(schedule, rank, i);
            most->for_backward = (int)stc_max(most->for_backward, own->for_backward);
            most->for_weight = (int)stc_max(most->for_weight, own->for_weight);
        }
    }
}

stc_status stc_recomputation_init(stc_estimator *e, stc_heap *heap) {
    const stc_schedule *schedule = e->simulation->schedule;
    bool recomputes = stc_recomputes_layers(e->c->layout.recompute);
    if (e->planner->input.options->purpose != STC_TRAIN ||
        !(recomputes || e->c->layout.offload & STC_OFFLOAD_ACTIVATIONS))
        return STC_OK;
    e->waiting = STC_NEW(heap, stc_waiting, 2 * (int64_t)schedule->stages);
    if (!e->waiting)
        return stc_out_of_memory();
    count_waiting(schedule, e->waiting, e->waiting + schedule->stages);
    if (!recomputes)
        return STC_OK;
    e->before = STC_NEW(heap, stc_running_sums, e->planner->layers + 1);
    e->kept = STC_NEW(heap, int, schedule->stages);
    if (!e->before || !e->kept)
        return stc_out_of_memory();
    for (int layer = 0; layer < e->planner->layers; layer++) {
        const stc_cost_totals *own = &e->layers[layer];
        const double *operations = e->layer_costs[layer].operations;
        stc_running_sums *sums = &e->before[layer + 1];
        *sums = e->before[layer];
        sums->saved += own->work.saved_for_input + own->work.saved_for_weight;
        sums->saved_for_weight += own->work.saved_for_weight;
        sums->left_for_weight += own->work.left_for_weight;
        sums->unsharded += own->largest_unsharded;
        sums->forward += own->work.phases[STC_PHASE_FORWARD];
        sums->weight += own->work.phases[STC_PHASE_WEIGHT];
        sums->with_backward += operations[STC_PHASE_INPUT] + operations[STC_PHASE_WEIGHT] > 0;
    }
    return STC_OK;
}

#define SUM(e, field, first, end) ((e)->before[end].field - (e)->before[first].field)

static double input_of(const stc_estimator *e, int layer) {
    return layer ? e->layer_costs[layer - 1].passed_on : 0;
}

static double seconds_again(const stc_estimator *e, int first, int end) {
    return SUM(e, forward, first, end) -
           (first < end) * e->layer_costs[end - 1].share_of_results * SUM(e, forward, end - 1, end);
}

// ---- One stage ----

// A choice, and what it takes for one micro-batch.
typedef struct choice {
    stc_stage_recomputation recomputation;
    double inputs;  // of the runs
    double waiting; // all that stays from F to the backward, if that does not come next
    double working; // beside that and the saved activations of the rest, while a run is at work
    double seconds; // to run the runs again
    double bytes;   // the stage's peak
} choice;

static choice weigh(const stc_estimator *e, int index, const stc_stage *stage,
                    stc_stage_recomputation r) {
    int first = stage->first, end = stc_stage_end(stage), rest = first + r.in_backward;
    choice c = {.recomputation = r};
    for (int b = rest, a; b > first; b = a) {
        a = (int)stc_max(first, b - r.run_length);
        if (!SUM(e, with_backward, a, b))
            continue;
        // A run's weights stay gathered from its recomputation to its backward.
        double working = SUM(e, saved, a, b) - input_of(e, a) + SUM(e, unsharded, a, b - 1);
        c.working = working > c.working ? working : c.working;
        c.inputs += input_of(e, a);
        c.seconds += seconds_again(e, a, b);
    }
    double saved = SUM(e, saved, rest, end);
    int again = end - r.before_backward;
    c.waiting = again < rest ? input_of(e, first)
                             : c.inputs + SUM(e, saved, rest, again) +
                                   (r.before_backward ? input_of(e, again) : 0);
    stc_waiting waiting = e->waiting[index];
    if (!waiting.for_weight && (r.before_backward || waiting.for_backward == 1))
        c.working = fmax(0, c.working - saved); // the rest has made room by then

    // A rank's stages share the memory that they work in, but not that which waits.
    const stc_schedule *schedule = e->simulation->schedule;
    double chunks = (double)schedule->stages / schedule->ranks;
    c.bytes = c.working + saved + chunks * (double)stc_max(waiting.for_weight - 1, 0) * saved;
    if (!(e->c->layout.offload & STC_OFFLOAD_ACTIVATIONS))
        c.bytes += c.inputs + chunks * (waiting.for_backward - 1) * c.waiting;
    return c;
}

static void consider(const stc_estimator *e, int index, const stc_stage *stage,
                     stc_stage_recomputation r, choice *best) {
    choice c = weigh(e, index, stage, r);
    if (c.bytes < best->bytes)
        *best = c;
}

// 1, 2, 3, 4, 6, 8, 12 and so on.
static int next_length(int length) {
    return length < 4 ? length + 1 : length & (length - 1) ? length / 3 * 4 : length / 2 * 3;
}

static choice choose(const stc_estimator *e, int index, const stc_stage *stage) {
    int layers = stage->totals.layers, kept = e->kept[index];
    int again = layers - (int)stc_divide_up((int64_t)layers * kept, e->planner->layers);
    if (e->c->prefers_r && kept >= 0 && e->waiting[index].for_backward > 1)
        return weigh(e, index, stage, (stc_stage_recomputation){.before_backward = again});
    stc_stage_recomputation whole = {.before_backward = kept > 0 ? 0 : layers};
    choice best = weigh(e, index, stage, whole);
    for (int length = 1; kept > 0 && length <= again; length = next_length(length))
        consider(e, index, stage, (stc_stage_recomputation){again, length, 0}, &best);

    // The model's last layer is seldom like the others, so it may stand alone.
    bool has_head = stc_stage_end(stage) == e->planner->layers;
    for (int nested = 0; nested <= -kept; nested++) {
        for (int length = 1; length < layers; length = next_length(length)) {
            for (int alone = 0; alone <= (has_head && length > 1); alone++) {
                int rest = alone ? 1 : length;
                stc_stage_recomputation r = {layers - rest, (int)stc_min(length, layers - rest),
                                             nested ? layers : rest};
                consider(e, index, stage, r, &best);
            }
        }
    }
    return best;
}

// Running a stage again takes room for its output, which is more than all of an embedding's
// micro-batches save.
static bool may_gain(const stc_estimator *e, int index, int first, int end) {
    if (e->c->keeps_all && e->c->keeps_all[e->simulation->schedule->rank_of_stage[index]])
        return false;
    return SUM(e, with_backward, first, end) &&
           e->waiting[index].for_backward * SUM(e, saved, first, end) >=
               e->layer_costs[end - 1].passed_on;
}

void stc_add_recomputation(const stc_estimator *e, int index, stc_stage *stage) {
    int first = stage->first, end = stc_stage_end(stage);
    if (!e->kept || !may_gain(e, index, first, end))
        return;
    choice c = choose(e, index, stage);
    int rest = first + c.recomputation.in_backward;
    stage->recomputation = c.recomputation;
    stage->working = c.working;
    stage->inputs_of_runs = c.inputs;
    stage->share_before_backward = seconds_again(e, end - c.recomputation.before_backward, end) /
                                   fmax(SUM(e, forward, first, end), 1e-300);
    stage->share_of_weight_in_runs =
        SUM(e, weight, first, rest) / fmax(SUM(e, weight, first, end), 1e-300);
    stc_stage_cost *cost = &stage->cost;
    cost->recompute = stc_mode_before_backward(e->c->layout.recompute, c.recomputation, end - first,
                                               end == e->planner->layers);
    cost->phases[STC_PHASE_INPUT] += c.seconds;
    cost->saved_for_weight = SUM(e, saved_for_weight, rest, end);
    cost->saved_for_input = c.inputs + SUM(e, saved, rest, end) - cost->saved_for_weight;
    cost->left_for_weight = SUM(e, left_for_weight, rest, end);
    cost->checkpoint = c.waiting;
}

// ---- All stages ----

static void keep(const stc_estimator *e, int first, int end, int kept) {
    for (int stage = first; stage < end; stage++)
        e->kept[stage] = kept;
}

bool stc_try_nesting(stc_estimator *e, stc_candidate *c) {
    c->least_bytes = c->estimates.worst_bytes;
    if (!e->kept)
        return false;
    int stages = e->simulation->schedule->stages;
    keep(e, 0, stages, NESTED);
    stc_estimates nested = stc_estimate(e, c->layout.layers_per_stage);
    c->least_bytes = fmin(c->least_bytes, nested.worst_bytes);
    bool helps = nested.excess < c->estimates.excess;
    if (helps)
        c->estimates = nested;
    else
        keep(e, 0, stages, 0);
    return helps;
}

// Bisects for the most that stages `first` to `end` - 1 can keep, which is the same for all of
// them, and takes the fastest that fits on the way. Keeping more can cost time, if it must be
// offloaded.
static void keep_more(stc_estimator *e, stc_candidate *c, int first, int end) {
    int fastest = e->kept[first], fitting = fastest;
    int too_many = c->may_keep ? e->planner->layers + 1 : 1;
    int coarseness = e->planner->surveying ? e->planner->layers / 16 : 0;
    for (int tried = too_many - 1; tried > fitting + coarseness;
         tried = fitting + (too_many - fitting) / 2) {
        keep(e, first, end, tried);
        stc_estimates estimates = stc_estimate(e, c->layout.layers_per_stage);
        *(estimates.excess > 0 ? &too_many : &fitting) = tried;
        if (estimates.excess <= 0 && estimates.seconds <= (1 + rounding) * c->estimates.seconds) {
            fastest = tried;
            c->estimates = estimates;
        }
    }
    keep(e, first, end, fastest);
}

bool stc_keep_what_fits(stc_estimator *e, stc_candidate *c, bool by_stage) {
    int stages = e->simulation->schedule->stages;
    if (!e->kept || c->estimates.excess > 0)
        return false;
    int before = e->kept[0];
    keep_more(e, c, 0, stages);
    for (int stage = stages - 1; by_stage && stages > 1 && stage >= 0; stage--)
        keep_more(e, c, stage, stage + 1);
    return e->kept[0] != before;
}
