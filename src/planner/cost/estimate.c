#include "planner/cost/estimate.h"

#include <math.h>

static const double smoothing_power = 16;

static void list_by_rank(stc_estimator *e, const stc_schedule *schedule) {
    for (int stage = 0; stage < schedule->stages; stage++)
        e->first_of_rank[schedule->rank_of_stage[stage]]++;
    for (int rank = 1; rank <= schedule->ranks; rank++)
        e->first_of_rank[rank] += e->first_of_rank[rank - 1];
    for (int stage = schedule->stages - 1; stage >= 0; stage--)
        e->by_rank[--e->first_of_rank[schedule->rank_of_stage[stage]]] = &e->stages[stage];
}

stc_status stc_estimator_start(const stc_planner *planner, const stc_candidate *candidate,
                               stc_simulation *simulation, stc_heap *heap,
                               stc_estimator *out_estimator) {
    const stc_schedule *schedule = simulation->schedule;
    stc_estimator *e = out_estimator;
    STC_TRY(stc_cost_model_init(planner, candidate, simulation, heap, e));
    e->stages = STC_NEW(heap, stc_stage, schedule->stages);
    e->by_rank = STC_NEW(heap, const stc_stage *, schedule->stages);
    e->first_of_rank = STC_NEW(heap, int, schedule->ranks + 1);
    e->costs = STC_NEW(heap, stc_stage_cost, schedule->stages);
    e->demands = STC_NEW(heap, stc_demand, schedule->ranks);
    if (!e->stages || !e->by_rank || !e->first_of_rank || !e->costs || !e->demands)
        return stc_out_of_memory();
    list_by_rank(e, schedule);
    return STC_OK;
}

int64_t stc_estimate_effort(const stc_estimator *e) {
    return e->simulation->order.count + (e->kept ? 6 : 2) * (int64_t)e->planner->layers +
           60 * (int64_t)e->simulation->schedule->stages;
}

static stc_demand demand_of(const stc_estimator *e, stc_rank_cost cost, double held) {
    double on_device = e->c->layout.offload & STC_OFFLOAD_ACTIVATIONS ? cost.kept_on_device : held;
    return (stc_demand){.device = cost.demand.device + on_device,
                        .activations = cost.demand.activations + on_device,
                        .host = cost.demand.host + held - on_device};
}

// The costs are those of the longest rows. Where these are rare, a rank holds either one
// micro-batch of them, or all that are in flight at the usual length.
static double held_by(const stc_estimator *e, int rank) {
    double all = e->simulation->ranks[rank].peak_memory, one = 0;
    if (e->planner->usual_share == 0)
        return all;
    for (int i = e->first_of_rank[rank]; i < e->first_of_rank[rank + 1]; i++)
        one += e->by_rank[i]->cost.saved_for_input + e->by_rank[i]->cost.saved_for_weight;
    return fmax(fmin(one, all), all * e->planner->usual_share);
}

// What waiting ranks save by stealing work. That takes one for each rank at work, and as p
// ranks fill and drain, half or more wait for p / (p - 1) times their mean idle time.
static double saved_by_work_stealing(const stc_estimator *e, double seconds, double work) {
    int ranks = e->c->layout.degrees.ranks;
    if (!stc_steals_work(&e->c->layout) || ranks == 1)
        return 0;
    double helped = fmin(seconds, (ranks * seconds - work) / (ranks - 1));
    return helped * (1 - 1 / e->planner->speed_with_stealing);
}

// The step, from its length on processors that are not shared and the sum of its ranks' work. It
// grows with both.
static double step_seconds(const stc_estimator *e, double unshared, double work) {
    stc_degrees mesh = e->c->layout.degrees;
    double seconds = unshared - saved_by_work_stealing(e, unshared, work);
    if (e->hardware.world_size)
        return seconds;
    // Threads beyond the processors take turns.
    return fmax(seconds, work * stc_ranks_of_a_stage(mesh) *
                             fmin(1, (double)mesh.threads / e->rates->processors));
}

static double smoothed_bytes(const stc_estimator *e, double worst) {
    double sum = 0;
    for (int rank = 0; worst > 0 && rank < e->c->layout.degrees.ranks; rank++)
        sum += pow(e->demands[rank].device / worst, smoothing_power);
    return worst * pow(sum / e->c->layout.degrees.ranks, 1 / smoothing_power);
}

static stc_estimates add_up(stc_estimator *e) {
    const stc_hardware *hardware = &e->hardware;
    const stc_simulation *simulation = e->simulation;
    stc_degrees mesh = e->c->layout.degrees;
    stc_estimates sum = {.bubble = simulation->bubble};
    double skipped = (double)e->c->skipped_rounds / simulation->schedule->micro_batches;
    double work = 0, busiest = 0, slowest_once = 0;
    for (int rank = 0; rank < mesh.ranks; rank++) {
        const int *first = &e->first_of_rank[rank];
        stc_rank_cost cost = stc_cost_of_rank(e, &e->by_rank[*first], first[1] - first[0]);
        slowest_once = fmax(slowest_once, cost.seconds_once);
        work += simulation->ranks[rank].busy * (1 + skipped) + cost.seconds_once;
        busiest = fmax(busiest, simulation->ranks[rank].busy);
        e->demands[rank] = demand_of(e, cost, held_by(e, rank));
        if (e->c->unseen)
            stc_add_demand(&e->demands[rank], 1, e->c->unseen[rank]);
        sum.worst_bytes = fmax(sum.worst_bytes, e->demands[rank].device);
    }
    sum.smoothed_bytes = smoothed_bytes(e, sum.worst_bytes);
    for (stc_demand *d = e->demands; d < e->demands + mesh.ranks; d++) // no cut changes this
        *(hardware->backend->accelerator ? &d->host : &d->device) += e->share_of_process;
    sum.unshared_seconds = simulation->makespan + slowest_once;
    sum.seconds = step_seconds(e, sum.unshared_seconds + skipped * busiest, work);
    double uneven = busiest * (1 + skipped) + slowest_once;
    sum.evened_seconds = uneven > 0 ? sum.seconds * work / mesh.ranks / uneven : sum.seconds;
    stc_shortfall s =
        stc_find_shortfall(hardware, e->demands, mesh.ranks, stc_ranks_of_a_stage(mesh));
    sum.shortfall = s;
    sum.excess = s.kind == STC_FITS ? 0 : s.needed / fmax(s.available, 1) - 1;
    return sum;
}

stc_estimates stc_estimate(stc_estimator *e, const int *cut) {
    for (int index = 0, first = 0; index < e->simulation->schedule->stages; first += cut[index++]) {
        e->stages[index] = stc_cost_of_stage(e, index, first, cut[index]);
        e->costs[index] = e->stages[index].cost;
    }
    stc_simulate(e->simulation, e->costs);
    return add_up(e);
}

// ---- Lower bounds ----

static bool trains(const stc_estimator *e) {
    return e->planner->input.options->purpose == STC_TRAIN;
}

// The fewest micro-batches for which a stage before the last runs all its layers again.
static double least_recomputed(const stc_estimator *e) {
    const stc_schedule *schedule = e->simulation->schedule;
    double least = e->kept && !e->c->may_keep ? schedule->micro_batches : 0;
    for (int stage = 0; least > 0 && stage + 1 < schedule->stages; stage++)
        least = fmin(least, schedule->micro_batches - e->waiting[stage].backward_is_next);
    return least;
}

// Whether any stage that has the layer is worth recomputing.
static bool is_always_recomputed(const stc_estimator *e, int layer, double most_passed_on) {
    const stc_running_sums *sums = &e->before[layer];
    return sums[1].with_backward > sums[0].with_backward &&
           sums[1].saved - sums[0].saved >= most_passed_on;
}

// Some rank has at least the mean of the layers' work, and some rank has the heaviest layer. The
// mean also holds with recomputation, if the last stage's rank counts for as many ranks as it could
// gain by having none.
double stc_least_seconds(const stc_estimator *e) {
    double micro_batches = e->simulation->schedule->micro_batches + e->c->skipped_rounds;
    double recomputed = least_recomputed(e), sum = 0, again = 0, heaviest = 0, gain = 1;
    double most_passed_on = 0;
    for (int layer = 0; layer < e->planner->layers; layer++)
        most_passed_on = fmax(most_passed_on, e->layer_costs[layer].passed_on);
    for (int layer = 0; layer < e->planner->layers; layer++) {
        const double *phases = e->layers[layer].work.phases;
        double backward = phases[STC_PHASE_INPUT] + phases[STC_PHASE_WEIGHT];
        double seconds = micro_batches * (phases[STC_PHASE_FORWARD] + trains(e) * backward) +
                         e->layers[layer].updating;
        sum += seconds;
        heaviest = fmax(heaviest, seconds);
        if (recomputed > 0 && is_always_recomputed(e, layer, most_passed_on)) {
            again += recomputed * phases[STC_PHASE_FORWARD] *
                     (1 - e->layer_costs[layer].share_of_results);
            gain = fmax(gain, 1 + recomputed * phases[STC_PHASE_FORWARD] / seconds);
        }
    }
    int ranks = e->c->layout.degrees.ranks;
    double mean = fmax(sum / ranks, (sum + again) / (ranks - 1 + gain));
    return step_seconds(e, fmax(mean, heaviest), sum);
}

// Likewise for memory. At some moment a rank holds all that its largest stage saves for one
// micro-batch, even if it offloads. If it recomputes, that goes for its largest layer.
double stc_least_bytes(const stc_estimator *e) {
    double most_stages = 1, sum = 0, largest = 0, least_working = INFINITY;
    for (int rank = 0; rank < e->c->layout.degrees.ranks; rank++)
        most_stages = fmax(most_stages, e->first_of_rank[rank + 1] - e->first_of_rank[rank]);
    for (int layer = 0; layer < e->planner->layers; layer++) {
        const stc_cost_totals *t = &e->layers[layer];
        double saved = trains(e) * (t->work.saved_for_input + t->work.saved_for_weight);
        if (e->kept && e->before[layer + 1].with_backward == e->before[layer].with_backward)
            saved = 0;
        else if (e->kept && layer)
            saved = fmax(0, saved - e->layer_costs[layer - 1].passed_on);
        sum += t->resident.device + (e->kept ? 0 : saved / most_stages);
        largest = fmax(largest, t->resident.device + saved + t->scratch);
        least_working = fmin(least_working, t->scratch + (e->kept ? saved : 0));
    }
    return fmax(sum / e->c->layout.degrees.ranks + least_working, largest);
}
