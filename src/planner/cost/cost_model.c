// The cost model: the time and memory of stages and ranks, from the costs of their layers.
#include "planner/cost/estimate.h"

#include "planner/cost/links.h"

#include <math.h>

// ---- Layers ----

static const stc_storage_rules *storage_rules_of(const stc_estimator *e, stc_weight_bytes bytes) {
    return &e->storage_rules[bytes.used != bytes.stored];
}

// Held gradients are allocated only once synchronization is turned off.
static void add_storage(stc_demand *demand, stc_storage_rule rule, double bytes) {
    if (rule.parts && rule.space != STC_SPACE_UNREDUCED)
        *(stc_space_is_host(rule.space) ? &demand->host : &demand->device) += bytes / rule.parts;
}

static void add_weight_storage(const stc_estimator *e, stc_weight_bytes bytes, stc_demand *demand) {
    add_storage(demand, storage_rules_of(e, bytes)->shard, bytes.stored);
    add_storage(demand, e->storage_rules[false].whole, bytes.used - bytes.converted);
    add_storage(demand, e->storage_rules[true].whole, bytes.converted);
}

// The norm reads the gradients, and the optimizer reads and writes them, the weights and its state.
static double update_seconds(const stc_estimator *e, const stc_layer_cost *cost) {
    int shards = e->shard_layout.shards;
    double own = cost->own.summed / shards, states = 2 * cost->optimizer_states / shards;
    return (5 * own + states) / e->rates->memory / e->speed_of_threads +
           cost->optimizer_operations / shards / e->rates->operations / e->speed_of_threads +
           cost->optimizer_kernels / shards * e->rates->kernel_seconds +
           (e->c->layout.offload & STC_OFFLOAD_OPTIMIZER ? states / e->rates->host_link : 0);
}

static void add_weights(stc_weight_bytes *sum, stc_weight_bytes more) {
    *sum = (stc_weight_bytes){sum->stored + more.stored, sum->used + more.used,
                              sum->converted + more.converted, sum->summed + more.summed,
                              sum->prepacked + more.prepacked};
}

static stc_cost_totals totals_of_layer(const stc_estimator *e, int layer) {
    const stc_layer_cost *cost = &e->layer_costs[layer];
    stc_cost_totals t = {.work = {.saved_for_input = cost->saved_for_input,
                                  .saved_for_weight = cost->saved_for_weight,
                                  .left_for_weight = cost->left_for_weight},
                         .weights = cost->own,
                         .updating = update_seconds(e, cost),
                         .scratch = cost->scratch,
                         .layers = 1,
                         .tied_layers = cost->tied.stored > 0};
    t.workspace = (double)stc_workspace_bytes(cost->workspace, e->c->layout.degrees.threads);
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
        double exchanging = stc_exchange_seconds(e->rates, e->c->layout.degrees, cost, phase);
        t.exchanging += exchanging;
        t.work.phases[phase] =
            stc_layer_seconds(e->planner, layer, phase, e->c->layout.degrees.threads) + exchanging;
    }
    if (e->c->layout.selective)
        t.work.phases[STC_PHASE_INPUT] +=
            stc_selective_seconds(e->planner, layer, e->c->layout.degrees.threads);
    add_weights(&t.weights, cost->tied);
    const stc_storage_rules *storage_rules = storage_rules_of(e, t.weights);
    t.largest_unsharded = storage_rules->reshards ? t.weights.used : 0;
    t.largest_summed = t.weights.summed;
    if (e->c->layout.prepack && !storage_rules->reshards) {
        t.resident.device = t.weights.prepacked;
        t.updating += 2 * t.weights.prepacked / e->rates->memory;
    }
    add_weight_storage(e, cost->own, &t.resident);
    add_storage(&t.resident, storage_rules->unreduced, t.weights.summed);
    add_storage(&t.resident, storage_rules->partial, t.weights.summed);
    add_storage(&t.resident, storage_rules->total, t.weights.summed);
    add_storage(&t.resident, storage_rules->state, cost->optimizer_states);
    return t;
}

stc_status stc_cost_model_init(const stc_planner *planner, const stc_candidate *candidate,
                               stc_simulation *simulation, stc_heap *heap,
                               stc_estimator *out_estimator) {
    const stc_hardware *hardware = &planner->hardware;
    stc_estimator *e = out_estimator;
    *e = (stc_estimator){
        .planner = planner,
        .hardware = *hardware,
        .rates = &hardware->rates,
        .c = candidate,
        .simulation = simulation,
        .shard_layout = stc_shard_layout_of(&candidate->layout.sharding,
                                            stc_mesh_sizes_of(candidate->layout.degrees),
                                            hardware->rates.node_size),
        .overlaps = hardware->backend->accelerator != NULL,
        .speed_of_threads = stc_speed_of_threads(candidate->layout.degrees.threads),
        .layer_costs =
            candidate->layout.selective ? planner->selective_costs : planner->layer_costs,
        .layers = STC_NEW(heap, stc_cost_totals, planner->layers)};
    if (!e->layers)
        return stc_out_of_memory();
    e->share_of_process =
        (double)stc_share_of_process(stc_process_memory_of(planner, &candidate->layout));
    stc_spare_memory(&e->hardware.budget, candidate->spare);
    for (int converted = 0; converted < 2; converted++)
        e->storage_rules[converted] =
            stc_storage_rules_of(&e->shard_layout, candidate->layout.offload, converted);
    for (int layer = 0; layer < planner->layers; layer++)
        e->layers[layer] = totals_of_layer(e, layer);
    return stc_recomputation_init(e, heap);
}

static void raise_to(double *most, double other) {
    *most = other > *most ? other : *most;
}

static void add_totals(stc_cost_totals *sum, const stc_cost_totals *more) {
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++)
        sum->work.phases[phase] += more->work.phases[phase];
    sum->work.saved_for_input += more->work.saved_for_input;
    sum->work.saved_for_weight += more->work.saved_for_weight;
    sum->work.left_for_weight += more->work.left_for_weight;
    add_weights(&sum->weights, more->weights);
    sum->exchanging += more->exchanging;
    sum->updating += more->updating;
    sum->resident.device += more->resident.device;
    sum->resident.host += more->resident.host;
    raise_to(&sum->largest_unsharded, more->largest_unsharded);
    raise_to(&sum->largest_summed, more->largest_summed);
    raise_to(&sum->scratch, more->scratch);
    raise_to(&sum->workspace, more->workspace);
    sum->layers += more->layers;
    sum->tied_layers += more->tied_layers;
}

// ---- Communication ----

// So many of the ranks that have the same weights, which are `apart` among those.
static stc_strided_group sharding_group(const stc_estimator *e, int size, int apart) {
    return (stc_strided_group){size, apart * e->c->layout.degrees.tp};
}

// Of two levels, one unit's second runs beside the next one's first.
static double reduce_scatter_seconds(const stc_estimator *e, double summed, int units,
                                     stc_strided_group group, int in_node) {
    stc_dtype dtype = e->planner->input.options->precision.reduction;
    double bytes = dtype == STC_BF16 || dtype == STC_F16 ? summed / 2 : summed;
    stc_strided_group near = {in_node, group.stride};
    stc_strided_group far = {group.size / in_node, group.stride * in_node};
    return fmax(stc_all_to_all_seconds(e->rates, near, bytes, units),
                stc_all_to_all_seconds(e->rates, far, bytes / in_node, units));
}

static double gather_seconds(const stc_estimator *e, stc_weight_bytes bytes, int units) {
    const stc_storage_rules *storage_rules = storage_rules_of(e, bytes);
    if (!storage_rules->gathered)
        return 0;
    int shards = storage_rules->shard.parts;
    double own =
        stc_space_is_host(storage_rules->shard.space) ? e->rates->host_link : e->rates->memory / 2;
    return bytes.stored / shards / own +
           stc_gather_seconds(e->rates, sharding_group(e, shards, 1), bytes.used, units);
}

static double reduce_seconds(const stc_estimator *e, stc_weight_bytes bytes, int units) {
    return 2 * bytes.summed / e->rates->memory + // to add the pieces, and to clear the whole
           reduce_scatter_seconds(e, bytes.summed, units,
                                  sharding_group(e, e->shard_layout.reducers, 1),
                                  e->shard_layout.reducers_in_node);
}

// The time of compute and communication together. On an accelerator most of the shorter is hidden.
static double with_overlap(const stc_estimator *e, double compute, double communication) {
    if (!e->overlaps)
        return compute + communication;
    return compute > communication ? compute + 0.05 * communication
                                   : communication + 0.05 * compute;
}

// FSDP's traffic hides in a phase of these layers, but not while their own collectives have the
// links.
static double beside_layers(const stc_estimator *e, const stc_cost_totals *t, double seconds,
                            double traffic) {
    const double *phases = t->work.phases;
    double all = phases[STC_PHASE_FORWARD] + phases[STC_PHASE_INPUT] + phases[STC_PHASE_WEIGHT];
    double exchanging = t->exchanging > 0 ? seconds * t->exchanging / all : 0;
    return with_overlap(e, seconds - exchanging, traffic) + exchanging;
}

// ---- Stages ----

// In passes over the weight. Only one of F and I transposes it, and finds it in the cache.
static const double packing_per_phase = 0.4;

static void add_communication(const stc_estimator *e, const stc_cost_totals *t,
                              stc_stage_cost *cost) {
    bool reshards = storage_rules_of(e, t->weights)->reshards;
    double gathering = reshards ? gather_seconds(e, t->weights, t->layers) : 0;
    double packing = reshards || !e->c->layout.prepack
                         ? packing_per_phase * t->weights.prepacked / e->rates->memory
                         : 0;
    for (int phase = STC_PHASE_FORWARD; phase <= STC_PHASE_INPUT; phase++)
        if (cost->phases[phase] > 0)
            cost->phases[phase] = beside_layers(e, t, cost->phases[phase] + packing, gathering);
    if (e->shard_layout.reduces_at_each_use)
        cost->phases[STC_PHASE_WEIGHT] = beside_layers(e, t, cost->phases[STC_PHASE_WEIGHT],
                                                       reduce_seconds(e, t->weights, t->layers));
}

// A forward whose backward comes next offloads only the inputs of its runs.
static void add_offloading(const stc_estimator *e, int index, stc_stage *stage) {
    stc_stage_cost *cost = &stage->cost;
    if (!e->waiting || !(e->c->layout.offload & STC_OFFLOAD_ACTIVATIONS))
        return;
    double next =
        (double)e->waiting[index].backward_is_next / e->simulation->schedule->micro_batches;
    double waiting = stage->recomputation.before_backward
                         ? cost->checkpoint
                         : cost->saved_for_input + cost->saved_for_weight;
    double bytes = next * stage->inputs_of_runs + (1 - next) * waiting;
    for (int phase = STC_PHASE_FORWARD; phase <= STC_PHASE_INPUT; phase++)
        cost->phases[phase] = with_overlap(e, cost->phases[phase], bytes / e->rates->host_link);
}

stc_stage stc_cost_of_stage(const stc_estimator *e, int index, int first, int layers) {
    const stc_schedule *schedule = e->simulation->schedule;
    const stc_layer_cost *layer_costs = e->layer_costs;
    stc_stage stage = {.first = first};
    for (int layer = first; layer < first + layers; layer++)
        add_totals(&stage.totals, &e->layers[layer]);
    stage.cost = stage.totals.work;
    stc_add_recomputation(e, index, &stage);
    add_communication(e, &stage.totals, &stage.cost);
    add_offloading(e, index, &stage);
    double *phases = stage.cost.phases;
    stage.cost.recomputation = stage.share_before_backward * phases[STC_PHASE_FORWARD];
    phases[STC_PHASE_INPUT] += stage.share_of_weight_in_runs * phases[STC_PHASE_WEIGHT];
    phases[STC_PHASE_WEIGHT] *= 1 - stage.share_of_weight_in_runs;
    int next = schedule->rank_of_stage[index + (index + 1 < schedule->stages)];
    double bandwidth = stc_bandwidth_between_stages(e->rates, e->c->layout.degrees,
                                                    schedule->rank_of_stage[index], next);
    stage.cost.transfer = e->rates->latency + layer_costs[first + layers - 1].sent / bandwidth;
    return stage;
}

// ---- Ranks ----

// Gathers may hide in a rank's first forward, and reductions in its last backward.
static double seconds_once(const stc_estimator *e, const stc_cost_totals *t, double forward) {
    const stc_shard_layout *a = &e->shard_layout;
    stc_weight_bytes w = t->weights;
    double seconds = t->updating;
    if (!storage_rules_of(e, w)->reshards)
        seconds += beside_layers(e, t, forward, gather_seconds(e, w, t->layers)) - forward;
    if (a->reduces && !a->reduces_at_each_use)
        seconds += beside_layers(e, t, 2 * forward, reduce_seconds(e, w, t->layers)) - 2 * forward;
    stc_strided_group across = sharding_group(e, a->replicas / a->shards, a->shards);
    if (stc_reduces_twice(a))
        seconds +=
            reduce_scatter_seconds(e, w.summed / a->shards, t->layers, across, a->across_in_node);
    return seconds + stc_gather_seconds(e->rates, across, w.summed / a->shards, t->layers);
}

static bool has_layer(const stc_stage *const *stages, int count, int layer) {
    for (int i = 0; i < count; i++)
        if (layer >= stages[i]->first && layer < stc_stage_end(stages[i]))
            return true;
    return false;
}

// Tied weights need a copy of their own only if the layer that owns them is on another rank.
static void account_for_tied_weights(const stc_estimator *e, const stc_stage *const *stages,
                                     int count, stc_cost_totals *t) {
    for (int i = 0; i < count; i++) {
        for (int layer = stages[i]->first;
             stages[i]->totals.tied_layers && layer < stc_stage_end(stages[i]); layer++) {
            const stc_layer_cost *cost = &e->layer_costs[layer];
            if (!e->layers[layer].tied_layers)
                continue;
            if (has_layer(stages, count, cost->tied_to))
                add_weights(&t->weights, (stc_weight_bytes){.stored = -cost->tied.stored,
                                                            .used = -cost->tied.used});
            else
                add_weight_storage(e, cost->tied, &t->resident);
        }
    }
}

stc_rank_cost stc_cost_of_rank(const stc_estimator *e, const stc_stage *const *stages, int count) {
    const stc_shard_layout *a = &e->shard_layout;
    stc_cost_totals t = {0};
    double forward = 0, largest_stage = 0, working = 0;
    for (int i = 0; i < count; i++) {
        const stc_stage_cost *cost = &stages[i]->cost;
        add_totals(&t, &stages[i]->totals);
        forward += cost->phases[STC_PHASE_FORWARD];
        raise_to(&largest_stage,
                 cost->saved_for_input + cost->saved_for_weight - stages[i]->inputs_of_runs);
        raise_to(&working, stages[i]->working);
    }
    account_for_tied_weights(e, stages, count, &t);
    stc_demand demand = t.resident;
    demand.activations = working + t.scratch + 2 * t.largest_unsharded +
                         stc_gradients_in_flight(a) * t.largest_summed;
    demand.device += demand.activations + t.workspace;
    return (stc_rank_cost){seconds_once(e, &t, forward), demand, largest_stage};
}
