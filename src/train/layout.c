// Chooses the mesh, the threads and the cut where the options leave them open, from shapes alone.
#include "train/trainer.h"

#include "base/integer.h"
#include "pipe/balance.h"
#include "pipe/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Cores that share a kernel wait for each other at its end, and cores in a pipeline wait in its
// bubble. A pipeline is the better use of them while it keeps them at least this busy.
static const double least_efficiency = 0.8;

typedef struct chooser {
    stc_trainer *trainer;
    stc_trainer_options *options;
    const stc_cut *examples; // by variant
    int layers;
    double *costs; // by layer
    int *counts;   // by stage
} chooser;

static stc_status check_counts(const chooser *c) {
    const stc_trainer_options *options = c->options;
    int64_t total = 0;
    for (int stage = 0; stage < options->stage_count; stage++) {
        STC_REQUIRE(options->layers_per_stage[stage] >= 1,
                    "stage %d is given %d layers, and needs at least 1", stage,
                    options->layers_per_stage[stage]);
        total += options->layers_per_stage[stage];
    }
    STC_REQUIRE(total == c->layers,
                "the stages are given %" PRId64 " layers in all, but the model has %d", total,
                c->layers);
    return STC_OK;
}

// The share of the time that `ranks` ranks would be busy, by their costliest stage and the bubble.
static stc_status estimate_efficiency(const chooser *c, int ranks, double *out_efficiency) {
    int stages = stc_scheduler_stages(c->options->scheduler, ranks);
    STC_TRY(stc_balance(c->costs, c->layers, stages, c->counts));
    double total = 0;
    double worst = 0;
    for (int stage = 0, layer = 0; stage < stages; stage++) {
        double cost = 0;
        for (int i = 0; i < c->counts[stage]; i++)
            cost += c->costs[layer++];
        total += cost;
        worst = fmax(worst, cost);
    }
    double rounds = (double)stc_divide_up(c->examples->count, stc_max(c->options->replicas, 1));
    *out_efficiency = total / (stages * worst) * rounds / (rounds + ranks - 1);
    return STC_OK;
}

static stc_status choose_ranks(const chooser *c) {
    stc_trainer_options *options = c->options;
    int per_rank = stc_scheduler_stages(options->scheduler, 1);
    int room = c->trainer->machine.cores / (options->threads ? options->threads : 1);
    for (options->ranks = (int)stc_min(room, c->layers / per_rank); options->ranks > 1;
         options->ranks--) {
        double efficiency = 0;
        if (options->threads || room % options->ranks == 0)
            STC_TRY(estimate_efficiency(c, options->ranks, &efficiency));
        if (efficiency >= least_efficiency)
            return STC_OK;
    }
    options->ranks = 1;
    return STC_OK;
}

// Replicas have no bubble, so a world gets as many as have a micro-batch each.
static stc_status divide_world(const chooser *c) {
    stc_trainer_options *options = c->options;
    int size = options->world->size;
    if (!options->ranks && !options->replicas) {
        int shards = options->sharding.shard_size;
        int step = shards > 0 && size % shards == 0 ? shards : 1;
        options->replicas = step * (int)stc_max(1, stc_min(size, c->examples->count) / step);
        while (size % options->replicas)
            options->replicas -= step;
    }
    if (!options->ranks)
        options->ranks = (int)stc_max(1, size / options->replicas);
    if (!options->replicas)
        options->replicas = (int)stc_max(1, size / options->ranks);
    STC_REQUIRE(
        options->ranks * options->replicas == size,
        "%d pipeline ranks with %d replicas each make %d ranks, but %d were started; start as many "
        "as the layout has",
        options->ranks, options->replicas, options->ranks * options->replicas, size);
    return STC_OK;
}

static stc_status choose_mesh(const chooser *c) {
    stc_trainer_options *options = c->options;
    if (!options->ranks && options->layers_per_stage)
        options->ranks =
            (int)stc_max(1, options->stage_count / stc_scheduler_stages(options->scheduler, 1));
    if (options->world)
        STC_TRY(divide_world(c));
    bool on_cores = !c->trainer->backend->accelerator;
    if (!options->ranks && (options->replicas || !on_cores))
        options->ranks = 1;
    if (!options->ranks)
        STC_TRY(choose_ranks(c));
    options->replicas = options->replicas ? options->replicas : 1;

    int sharing = options->world ? options->world->neighbours : stc_all_ranks(c->trainer);
    if (!on_cores)
        options->threads = 1;
    if (!options->threads)
        options->threads = sharing ? (int)stc_max(1, c->trainer->machine.cores / sharing) : 1;
    return stc_sharding_resolve(&options->sharding, options->replicas);
}

static stc_status choose_cut(const chooser *c) {
    stc_trainer_options *options = c->options;
    int stages = stc_scheduler_stages(options->scheduler, options->ranks);
    STC_REQUIRE(stages <= c->layers,
                "%d ranks under schedule '%s' need at least %d layers, but the model has %d; use "
                "fewer ranks",
                options->ranks, options->scheduler->name, stages, c->layers);
    if (!options->layers_per_stage)
        return stc_balance(c->costs, c->layers, stages, c->counts);
    STC_REQUIRE(options->stage_count == stages,
                "layers are given for %d stages, but %d ranks under schedule '%s' make %d",
                options->stage_count, options->ranks, options->scheduler->name, stages);
    STC_TRY(check_counts(c));
    memcpy(c->counts, options->layers_per_stage, (size_t)stages * sizeof(int));
    return STC_OK;
}

stc_status stc_choose_layout(stc_trainer *trainer, const stc_cut *examples) {
    const stc_wiring *wiring = &examples->full->wiring;
    chooser c = {
        .trainer = trainer,
        .options = &trainer->options,
        .examples = examples,
        .layers = wiring->layer_count,
        .costs = STC_NEW(&trainer->heap, double, wiring->layer_count),
        .counts = STC_NEW(&trainer->heap, int, wiring->layer_count),
    };
    if (!c.costs || !c.counts)
        return stc_out_of_memory();
    for (int layer = 0; layer < c.layers; layer++)
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            c.costs[layer] += wiring->layers[layer].cost[phase];

    STC_TRY(choose_mesh(&c));
    STC_TRY(choose_cut(&c));
    trainer->options.layers_per_stage = c.counts;
    return STC_OK;
}
