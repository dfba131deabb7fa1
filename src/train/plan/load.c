// What stages and ranks cost, from their layers' prices.
#include "train/plan/estimate.h"

#include <math.h>

// Threads that share a kernel wait for each other at its end, and share its arguments less well
// than they would have their own: t of them are as fast as t to this power.
static const double thread_exponent = 0.87;
static const double seconds_to_meet = 3e-6; // for each doubling of the threads

// A rank that lends its core comes late to some kernels, so it adds less than a second thread.
static const double worth_of_a_guest = 0.7;

static double reckon_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads) {
    const stc_layer_price *price = &planner->prices[layer];
    const stc_rates *rates = &planner->trainer->hardware.rates;
    double work = price->operations[phase] / rates->operations;
    if (threads > 1) // small kernels are not shared
        work = fmin(work, work / pow(threads, thread_exponent) +
                              price->kernels[phase] * seconds_to_meet * log2(threads));
    return work + price->kernels[phase] * rates->kernel_seconds;
}

double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads) {
    return planner->profiled ? planner->prices[layer].measured[phase]
                             : reckon_seconds(planner, layer, phase, threads);
}

static double speed_with_thief(const stc_planner *planner) {
    double alone = 0, shared = 0;
    for (int layer = 0; layer < planner->layers; layer++) {
        for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
            alone += reckon_seconds(planner, layer, phase, 1);
            shared += reckon_seconds(planner, layer, phase, 2);
        }
    }
    return shared > 0 ? 1 + worth_of_a_guest * (alone / shared - 1) : 1;
}

// ---- Layers ----

static const stc_storage_rules *storage_rules_of(const stc_estimator *e, stc_weight_bytes bytes) {
    return &e->storage_rules[bytes.used != bytes.stored];
}

// Held gradients have room only once synchronization is turned off.
static void occupy(stc_demand *demand, stc_storage_rule room, double bytes) {
    if (room.parts && room.space != STC_SPACE_UNREDUCED)
        *(stc_space_is_host(room.space) ? &demand->host : &demand->device) += bytes / room.parts;
}

static void house_copy(const stc_estimator *e, stc_weight_bytes bytes, stc_demand *demand) {
    occupy(demand, storage_rules_of(e, bytes)->shard, bytes.stored);
    occupy(demand, storage_rules_of(e, bytes)->whole, bytes.used);
}

static double state_bytes(const stc_estimator *e, double optimized) {
    return stc_optimizer_states(&e->planner->trainer->options.optimizer) * optimized;
}

// The norm reads the gradients, and the optimizer reads and writes them, the weights and its state.
static double update_seconds(const stc_estimator *e, double optimized) {
    double own = optimized / e->shard_layout.shards, states = 2 * state_bytes(e, own);
    return (5 * own + states) / e->rates->memory / e->speed_of_threads +
           (e->c->offload & STC_OFFLOAD_OPTIMIZER ? states / e->rates->host_link : 0);
}

static void add_weights(stc_weight_bytes *sum, stc_weight_bytes more) {
    *sum = (stc_weight_bytes){sum->stored + more.stored, sum->used + more.used,
                              sum->summed + more.summed, sum->packs + more.packs};
}

static stc_load load_layer(const stc_estimator *e, int layer) {
    const stc_layer_price *price = &e->planner->prices[layer];
    stc_load l = {.work = {.saved_for_input = price->saved_for_input,
                           .saved_for_weight = price->saved_for_weight,
                           .left_for_weight = price->left_for_weight},
                  .weights = price->own,
                  .updating = update_seconds(e, price->own.summed),
                  .scratch = price->scratch,
                  .layers = 1,
                  .borrowers = price->borrowed.stored > 0};
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
        l.work.phases[phase] = stc_layer_seconds(e->planner, layer, phase, e->c->mesh.threads);
    add_weights(&l.weights, price->borrowed);
    const stc_storage_rules *storage_rules = storage_rules_of(e, l.weights);
    l.largest_fleeting = storage_rules->reshards ? l.weights.used : 0;
    l.largest_summed = l.weights.summed;
    if (e->c->prepack && !storage_rules->reshards) {
        l.resident.device = l.weights.packs;
        l.updating += 2 * l.weights.packs / e->rates->memory;
    }
    house_copy(e, price->own, &l.resident);
    occupy(&l.resident, storage_rules->unreduced, l.weights.summed);
    occupy(&l.resident, storage_rules->partial, l.weights.summed);
    occupy(&l.resident, storage_rules->total, l.weights.summed);
    occupy(&l.resident, storage_rules->state, state_bytes(e, price->own.summed));
    return l;
}

stc_status stc_load_layers(const stc_planner *planner, const stc_candidate *candidate,
                           stc_simulation *simulation, stc_heap *heap,
                           stc_estimator *out_estimator) {
    const stc_hardware *hardware = &planner->trainer->hardware;
    stc_estimator *e = out_estimator;
    *e = (stc_estimator){.planner = planner,
                         .hardware = *hardware,
                         .rates = &hardware->rates,
                         .c = candidate,
                         .simulation = simulation,
                         .shard_layout =
                             stc_shard_layout_of(&candidate->sharding, candidate->mesh.replicas),
                         .overlaps = hardware->backend->accelerator != NULL,
                         .speed_of_threads = pow(candidate->mesh.threads, thread_exponent),
                         .speed_with_thief = candidate->steals_work ? speed_with_thief(planner) : 1,
                         .layers = STC_NEW(heap, stc_load, planner->layers)};
    if (!e->layers)
        return stc_out_of_memory();
    stc_spare_memory(&e->hardware.budget, candidate->spare);
    for (int converted = 0; converted < 2; converted++)
        e->storage_rules[converted] =
            stc_storage_rules_of(&e->shard_layout, candidate->offload, converted);
    for (int layer = 0; layer < planner->layers; layer++)
        e->layers[layer] = load_layer(e, layer);
    return STC_OK;
}

static void raise_to(double *most, double other) {
    *most = other > *most ? other : *most;
}

static void add_load(stc_load *sum, const stc_load *more) {
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
        sum->work.phases[phase] += more->work.phases[phase];
    sum->work.saved_for_input += more->work.saved_for_input;
    sum->work.saved_for_weight += more->work.saved_for_weight;
    sum->work.left_for_weight += more->work.left_for_weight;
    add_weights(&sum->weights, more->weights);
    sum->updating += more->updating;
    sum->resident.device += more->resident.device;
    sum->resident.host += more->resident.host;
    raise_to(&sum->largest_fleeting, more->largest_fleeting);
    raise_to(&sum->largest_summed, more->largest_summed);
    raise_to(&sum->scratch, more->scratch);
    sum->layers += more->layers;
    sum->borrowers += more->borrowers;
}

// ---- Traffic ----

static bool leaves_node(const stc_estimator *e, int first_rank, int last_rank) {
    int size = e->rates->node_size;
    return size && first_rank / size != last_rank / size;
}

// For each of `group` ranks, `stride` apart, to get or give its share of `bytes` in `units` pieces.
// A gather goes round a ring, and so uses all of a node's connections.
static double exchange_seconds(const stc_estimator *e, double bytes, int units, int group,
                               int stride, bool gather) {
    const stc_rates *r = e->rates;
    if (bytes <= 0 || group == 1)
        return 0;
    double bandwidth = r->link;
    if (leaves_node(e, 0, (group - 1) * stride))
        bandwidth = fmin(r->link, r->network * (gather && stride == 1 ? r->node_size : 1));
    return bytes * (group - 1) / group / bandwidth + units * r->latency * sqrt(group - 1);
}

static double gather_seconds(const stc_estimator *e, stc_weight_bytes bytes, int units) {
    const stc_storage_rules *storage_rules = storage_rules_of(e, bytes);
    if (!storage_rules->gathered)
        return 0;
    int shards = storage_rules->shard.parts;
    double own =
        stc_space_is_host(storage_rules->shard.space) ? e->rates->host_link : e->rates->memory / 2;
    return bytes.stored / shards / own + exchange_seconds(e, bytes.used, units, shards, 1, true);
}

static double reduce_seconds(const stc_estimator *e, stc_weight_bytes bytes, int units) {
    return 2 * bytes.summed / e->rates->memory + // to add the pieces, and to clear the whole
           exchange_seconds(e, bytes.summed, units, e->shard_layout.reducers, 1, false);
}

static double beside(const stc_estimator *e, double compute, double traffic) {
    if (!e->overlaps)
        return compute + traffic;
    return compute > traffic ? compute + 0.05 * traffic : traffic + 0.05 * compute;
}

// ---- Stages ----

static void add_traffic(const stc_estimator *e, const stc_load *l, stc_stage_cost *cost) {
    bool reshards = storage_rules_of(e, l->weights)->reshards;
    double gathering = reshards ? gather_seconds(e, l->weights, l->layers) : 0;
    double packing = reshards || !e->c->prepack ? l->weights.packs / e->rates->memory : 0;
    for (int phase = STC_PHASE_FORWARD; phase <= STC_PHASE_INPUT; phase++)
        if (cost->phases[phase] > 0)
            cost->phases[phase] = beside(e, cost->phases[phase] + packing, gathering);
    if (e->shard_layout.reduces_at_each_use)
        cost->phases[STC_PHASE_WEIGHT] =
            beside(e, cost->phases[STC_PHASE_WEIGHT], reduce_seconds(e, l->weights, l->layers));
    double saved = cost->saved_for_input + cost->saved_for_weight;
    for (int phase = 0; e->c->offload & STC_OFFLOAD_ACTIVATIONS && phase <= STC_PHASE_INPUT;
         phase++)
        cost->phases[phase] = beside(e, cost->phases[phase], saved / e->rates->host_link);
}

stc_stage stc_price_stage(const stc_estimator *e, int index, int first, int layers) {
    const stc_schedule *schedule = e->simulation->schedule;
    const stc_layer_price *prices = e->planner->prices;
    stc_stage stage = {.first = first,
                       .load.work.checkpoint = first ? prices[first - 1].passed_on : 0};
    for (int layer = first; layer < first + layers; layer++)
        add_load(&stage.load, &e->layers[layer]);
    stage.cost = stage.load.work;
    add_traffic(e, &stage.load, &stage.cost);
    int replicas = e->c->mesh.replicas;
    int next = schedule->rank_of_stage[index + (index + 1 < schedule->stages)];
    bool far = leaves_node(e, schedule->rank_of_stage[index] * replicas, next * replicas);
    stage.cost.transfer = e->rates->latency + prices[first + layers - 1].passed_on /
                                                  (far ? e->rates->network : e->rates->link);
    return stage;
}

// ---- Ranks ----

// Gathers may hide in a rank's first forward, and reductions in its last backward.
static double seconds_once(const stc_estimator *e, const stc_load *l, double forward) {
    const stc_shard_layout *a = &e->shard_layout;
    stc_weight_bytes w = l->weights;
    double seconds = l->updating;
    if (!storage_rules_of(e, w)->reshards)
        seconds += beside(e, forward, gather_seconds(e, w, l->layers)) - forward;
    if (a->reduces && !a->reduces_at_each_use)
        seconds += beside(e, 2 * forward, reduce_seconds(e, w, l->layers)) - 2 * forward;
    int groups = a->replicas / a->shards;
    for (int spreading = !stc_reduces_twice(a); spreading < 2; spreading++)
        seconds +=
            exchange_seconds(e, w.summed / a->shards, l->layers, groups, a->shards, spreading);
    return seconds;
}

static bool has_layer(const stc_stage *const *stages, int count, int layer) {
    for (int i = 0; i < count; i++)
        if (layer >= stages[i]->first && layer < stc_stage_end(stages[i]))
            return true;
    return false;
}

// Borrowed weights need a copy of their own only if their lender is on another rank.
static void settle_loans(const stc_estimator *e, const stc_stage *const *stages, int count,
                         stc_load *l) {
    for (int i = 0; i < count; i++) {
        for (int layer = stages[i]->first;
             stages[i]->load.borrowers && layer < stc_stage_end(stages[i]); layer++) {
            const stc_layer_price *price = &e->planner->prices[layer];
            if (!e->layers[layer].borrowers)
                continue;
            if (has_layer(stages, count, price->lender))
                add_weights(&l->weights, (stc_weight_bytes){.stored = -price->borrowed.stored,
                                                            .used = -price->borrowed.used});
            else
                house_copy(e, price->borrowed, &l->resident);
        }
    }
}

stc_rank_price stc_price_rank(const stc_estimator *e, const stc_stage *const *stages, int count) {
    const stc_shard_layout *a = &e->shard_layout;
    stc_load l = {0};
    double forward = 0, largest_stage = 0;
    for (int i = 0; i < count; i++) {
        const stc_stage_cost *cost = &stages[i]->cost;
        add_load(&l, &stages[i]->load);
        forward += cost->phases[STC_PHASE_FORWARD];
        raise_to(&largest_stage, cost->saved_for_input + cost->saved_for_weight);
    }
    settle_loans(e, stages, count, &l);
    stc_demand demand = l.resident;
    demand.activations = l.scratch + 2 * l.largest_fleeting +
                         (a->reduces + a->reduces_at_each_use) * l.largest_summed;
    demand.device += demand.activations;
    return (stc_rank_price){seconds_once(e, &l, forward), demand, largest_stage};
}
