// A candidate's step time and memory, from the layers' prices and one simulation.
#include "train/plan/planner.h"

#include <math.h>

// Threads that share a kernel wait for each other at its end, and share its operands less well than
// they would have their own: t of them are as fast as t to this power.
static const double thread_exponent = 0.87;
static const double seconds_to_meet = 3e-6; // for each doubling of the threads

// One pipeline rank.
typedef struct load {
    stc_weight_bytes weights;
    stc_weight_bytes largest; // of its layers'
    double optimized;         // the gradients that it has the optimizer's state for
    double scratch;
    double largest_stage; // in what it saves
    double forward_seconds;
    int layers;
} load;

typedef struct estimator {
    const stc_planner *planner;
    const stc_rates *rates;
    const stc_candidate *c;
    stc_arrangement arrangement;
    bool overlaps; // traffic runs beside the compute
    int *rank_of_layer;
    load *loads;
} estimator;

double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads) {
    const stc_layer_price *price = &planner->prices[layer];
    const stc_rates *rates = &planner->trainer->hardware.rates;
    if (planner->profiled)
        return price->measured[phase];
    double work = price->operations[phase] / rates->operations;
    if (threads > 1) // small kernels are not shared
        work = fmin(work, work / pow(threads, thread_exponent) +
                              price->kernels[phase] * seconds_to_meet * log2(threads));
    return work + price->kernels[phase] * rates->kernel_seconds;
}

// ---- Traffic ----

static bool leaves_node(const estimator *e, int first_rank, int last_rank) {
    int size = e->rates->node_size;
    return size && first_rank / size != last_rank / size;
}

// For each of `group` ranks, `stride` apart, to get or give its share of `bytes` in `units` pieces.
// A gather goes round a ring, and so uses all of a node's connections.
static double exchange_seconds(const estimator *e, double bytes, int units, int group, int stride,
                               bool gather) {
    const stc_rates *r = e->rates;
    double bandwidth = r->link;
    if (leaves_node(e, 0, (group - 1) * stride))
        bandwidth = fmin(r->link, r->network * (gather && stride == 1 ? r->node_size : 1));
    return bytes > 0
               ? bytes * (group - 1) / group / bandwidth + units * r->latency * sqrt(group - 1)
               : 0;
}

static bool is_gathered(const estimator *e, stc_weight_bytes bytes) {
    return e->arrangement.shards > 1 || bytes.used != bytes.stored ||
           e->c->offload & STC_OFFLOAD_PARAMETERS;
}

static bool is_fleeting(const estimator *e, stc_weight_bytes bytes) {
    return is_gathered(e, bytes) &&
           (e->arrangement.gathers_at_each_use ||
            (e->c->offload & STC_OFFLOAD_PARAMETERS && e->arrangement.shards == 1));
}

static double gather_seconds(const estimator *e, stc_weight_bytes bytes, int units) {
    if (!is_gathered(e, bytes))
        return 0;
    int shards = e->arrangement.shards;
    double own =
        e->c->offload & STC_OFFLOAD_PARAMETERS ? e->rates->host_link : e->rates->memory / 2;
    return bytes.stored / shards / own + exchange_seconds(e, bytes.used, units, shards, 1, true);
}

static double reduce_seconds(const estimator *e, stc_weight_bytes bytes, int units) {
    return 2 * bytes.summed / e->rates->memory + // to add the pieces, and to clear the whole
           exchange_seconds(e, bytes.summed, units, e->arrangement.reducers, 1, false);
}

static double beside(const estimator *e, double compute, double traffic) {
    return e->overlaps ? fmax(compute, traffic) + 0.05 * fmin(compute, traffic) : compute + traffic;
}

// ---- Stages ----

static void add_weights(stc_weight_bytes *sum, stc_weight_bytes more) {
    *sum = (stc_weight_bytes){sum->stored + more.stored, sum->used + more.used,
                              sum->summed + more.summed, sum->packs + more.packs};
}

// Returns the weights that the layer reads.
static stc_weight_bytes house_layer(const estimator *e, int layer) {
    const stc_layer_price *price = &e->planner->prices[layer];
    load *l = &e->loads[e->rank_of_layer[layer]];
    stc_weight_bytes read = price->own, borrowed = price->borrowed;
    add_weights(&read, borrowed);
    if (e->rank_of_layer[price->lender] == e->rank_of_layer[layer])
        borrowed.stored = borrowed.used = 0;
    add_weights(&l->weights, price->own);
    add_weights(&l->weights, borrowed);
    l->optimized += price->own.summed;
    l->largest.used = fmax(l->largest.used, read.used);
    l->largest.summed = fmax(l->largest.summed, read.summed);
    l->scratch = fmax(l->scratch, price->scratch);
    l->layers++;
    return read;
}

static void add_traffic(const estimator *e, stc_weight_bytes weights, int layers,
                        stc_stage_cost *cost) {
    bool fleeting = is_fleeting(e, weights);
    double gathering = fleeting ? gather_seconds(e, weights, layers) : 0;
    double packing = fleeting || !e->c->keep_packs ? weights.packs / e->rates->memory : 0;
    for (int phase = STC_PHASE_FORWARD; phase <= STC_PHASE_INPUT; phase++)
        if (cost->phases[phase] > 0)
            cost->phases[phase] = beside(e, cost->phases[phase] + packing, gathering);
    if (e->arrangement.reduces_at_each_use)
        cost->phases[STC_PHASE_WEIGHT] =
            beside(e, cost->phases[STC_PHASE_WEIGHT], reduce_seconds(e, weights, layers));
}

static stc_stage_cost price_stage(const estimator *e, int first, int end) {
    const stc_layer_price *prices = e->planner->prices;
    stc_stage_cost cost = {.checkpoint = first ? prices[first - 1].passed_on : 0};
    stc_weight_bytes weights = {0};
    for (int layer = first; layer < end; layer++) {
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
            cost.phases[phase] += stc_layer_seconds(e->planner, layer, phase, e->c->mesh.threads);
        cost.saved_for_input += prices[layer].saved_for_input;
        cost.saved_for_weight += prices[layer].saved_for_weight;
        cost.left_for_weight += prices[layer].left_for_weight;
        add_weights(&weights, house_layer(e, layer));
    }
    add_traffic(e, weights, end - first, &cost);

    int rank = e->rank_of_layer[first], replicas = e->c->mesh.replicas;
    int next = end < e->planner->layers ? e->rank_of_layer[end] : rank;
    bool far = leaves_node(e, rank * replicas, next * replicas);
    cost.transfer =
        e->rates->latency + prices[end - 1].passed_on / (far ? e->rates->network : e->rates->link);
    double saved = cost.saved_for_input + cost.saved_for_weight;
    for (int phase = 0; e->c->offload & STC_OFFLOAD_ACTIVATIONS && phase <= STC_PHASE_INPUT;
         phase++)
        cost.phases[phase] = beside(e, cost.phases[phase], saved / e->rates->host_link);
    e->loads[rank].largest_stage = fmax(e->loads[rank].largest_stage, saved);
    e->loads[rank].forward_seconds += cost.phases[STC_PHASE_FORWARD];
    return cost;
}

// ---- Ranks ----

static double state_bytes(const estimator *e, const load *l) {
    return stc_optimizer_states(&e->planner->trainer->options.optimizer) * l->optimized /
           e->arrangement.shards;
}

// What a rank does once in a step. Gathers may hide in its first forward, and reductions in its
// last backward.
static double seconds_once(const estimator *e, const load *l) {
    const stc_arrangement *a = &e->arrangement;
    stc_weight_bytes w = l->weights;
    double seconds = 0;
    if (!is_fleeting(e, w))
        seconds += beside(e, l->forward_seconds, gather_seconds(e, w, l->layers)) -
                   l->forward_seconds + (e->c->keep_packs ? 2 * w.packs / e->rates->memory : 0);
    if (a->reduces && !a->reduces_at_each_use)
        seconds += beside(e, 2 * l->forward_seconds, reduce_seconds(e, w, l->layers)) -
                   2 * l->forward_seconds;
    int groups = a->replicas / a->shards;
    for (int spreading = a->reducers == a->replicas; spreading < 2; spreading++)
        seconds +=
            exchange_seconds(e, w.summed / a->shards, l->layers, groups, a->shards, spreading);

    // The norm reads the gradients, and the optimizer reads and writes them, the weights and its
    // state.
    double states = 2 * state_bytes(e, l);
    double passes = (5 * l->optimized / a->shards + states) / e->rates->memory;
    return seconds + passes / pow(e->c->mesh.threads, thread_exponent) +
           (e->c->offload & STC_OFFLOAD_OPTIMIZER ? states / e->rates->host_link : 0);
}

static stc_demand demand_of(const estimator *e, const load *l, double held) {
    const stc_arrangement *a = &e->arrangement;
    stc_weight_bytes w = l->weights;
    stc_demand demand = {.activations = held + l->scratch};
    if (e->c->offload & STC_OFFLOAD_ACTIVATIONS && held > l->largest_stage) {
        demand.host = held - l->largest_stage;
        demand.activations -= demand.host;
    }
    if (is_fleeting(e, w))
        demand.activations += 2 * l->largest.used;
    else
        demand.device += (is_gathered(e, w) ? w.used : 0) + (e->c->keep_packs ? w.packs : 0);
    if (a->reduces)
        demand.activations += (a->reduces_at_each_use ? 2 : 1) * l->largest.summed;
    demand.device += demand.activations + w.summed / a->replicas +
                     (a->reducers < a->replicas ? w.summed / a->reducers : 0) +
                     (a->reduces && !a->reduces_at_each_use ? w.summed : 0);
    *(e->c->offload & STC_OFFLOAD_PARAMETERS ? &demand.host : &demand.device) +=
        w.stored / a->shards;
    *(e->c->offload & STC_OFFLOAD_OPTIMIZER ? &demand.host : &demand.device) += state_bytes(e, l);
    return demand;
}

static void add_up(const estimator *e, const stc_simulation *simulation, stc_demand *demands,
                   stc_candidate *c) {
    const stc_hardware *hardware = &e->planner->trainer->hardware;
    double work = 0, slowest_once = 0, squares = 0;
    c->worst_bytes = 0;
    for (int rank = 0; rank < c->mesh.ranks; rank++) {
        double once = seconds_once(e, &e->loads[rank]);
        slowest_once = fmax(slowest_once, once);
        work += simulation->ranks[rank].busy + once;
        demands[rank] = demand_of(e, &e->loads[rank], simulation->ranks[rank].peak_memory);
        c->worst_bytes = fmax(c->worst_bytes, demands[rank].device);
        squares += demands[rank].device * demands[rank].device;
    }
    c->typical_bytes = sqrt(squares / c->mesh.ranks);
    c->bubble = simulation->bubble;
    c->seconds = c->unshared_seconds = simulation->makespan + slowest_once;
    if (!hardware->seats) // threads beyond the processors take turns
        c->seconds = fmax(c->seconds, work * c->mesh.replicas *
                                          fmin(1, (double)c->mesh.threads / e->rates->processors));
    stc_shortfall s = stc_find_shortfall(hardware, demands, c->mesh.ranks, c->mesh.replicas);
    c->shortfall = s;
    c->excess = s.kind == STC_FITS ? 0 : s.needed / fmax(s.available, 1) - 1;
}

static stc_status estimate(estimator *e, const stc_schedule *schedule, stc_heap *heap,
                           stc_candidate *c) {
    e->rank_of_layer = STC_NEW(heap, int, e->planner->layers);
    e->loads = STC_NEW(heap, load, schedule->ranks);
    stc_stage_cost *costs = STC_NEW(heap, stc_stage_cost, schedule->stages);
    stc_demand *demands = STC_NEW(heap, stc_demand, schedule->ranks);
    if (!e->rank_of_layer || !e->loads || !costs || !demands)
        return stc_out_of_memory();
    for (int stage = 0, layer = 0; stage < schedule->stages; stage++)
        for (int i = 0; i < c->cut[stage]; i++)
            e->rank_of_layer[layer++] = schedule->rank_of_stage[stage];
    for (int stage = 0, first = 0; stage < schedule->stages; first += c->cut[stage++])
        costs[stage] = price_stage(e, first, first + c->cut[stage]);
    stc_simulation simulation;
    STC_TRY(stc_simulate_totals(schedule, costs, c->recompute, heap, &simulation));
    add_up(e, &simulation, demands, c);
    return STC_OK;
}

stc_status stc_estimate(const stc_planner *planner, const stc_schedule *schedule,
                        stc_candidate *candidate) {
    const stc_hardware *hardware = &planner->trainer->hardware;
    estimator e = {.planner = planner,
                   .rates = &hardware->rates,
                   .c = candidate,
                   .arrangement = stc_arrange(&candidate->sharding, candidate->mesh.replicas),
                   .overlaps = hardware->backend->accelerator != NULL};
    stc_heap heap = {0};
    stc_status status = estimate(&e, schedule, &heap, candidate);
    stc_heap_clear(&heap);
    return status;
}
