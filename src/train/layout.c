// Chooses whatever the options leave open, from shapes alone, and refuses what does not fit.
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
    const stc_wiring **wirings;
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
        options->replicas = (int)stc_min(size, c->examples->count);
        while (size % options->replicas)
            options->replicas--;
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
    if (!options->ranks && options->replicas)
        options->ranks = 1;
    if (!options->ranks)
        STC_TRY(choose_ranks(c));
    options->replicas = options->replicas ? options->replicas : 1;

    int sharing = options->world ? options->world->neighbours : stc_all_ranks(c->trainer);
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

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

static stc_status check_fit(const stc_trainer *trainer, const stc_needs *needs) {
    const stc_trainer_options *options = &trainer->options;
    int64_t total = 0, largest = 0;
    for (int rank = 0; rank < options->ranks; rank++) {
        int64_t bytes = stc_needs_bytes(&needs[rank], false);
        STC_REQUIRE(!options->memory_limit || bytes <= options->memory_limit,
                    "rank %d needs %.4g MiB, of which %.4g MiB are activations, but its memory "
                    "limit is %.4g MiB; raise the limit, or use more ranks, recomputation, or "
                    "smaller micro-batches",
                    rank * options->replicas, mebibytes(bytes),
                    mebibytes(needs[rank].bytes[STC_SPACE_ACTIVATIONS]),
                    mebibytes(options->memory_limit));
        bytes = stc_size_add(bytes, stc_needs_bytes(&needs[rank], true));
        largest = stc_max(largest, bytes);
        total = stc_size_add(total, stc_size_multiply(bytes, options->replicas));
    }
    if (options->world) // as if the largest were every rank that is known to be on this machine
        total = stc_min(total, stc_size_multiply(largest, stc_max(options->world->neighbours, 1)));
    STC_REQUIRE(options->memory_limit || total <= trainer->machine.memory_bytes,
                "the run needs %.0f MiB, but this machine has %.0f MiB of memory; use a smaller "
                "model, recomputation, or smaller micro-batches",
                mebibytes(total), mebibytes(trainer->machine.memory_bytes));
    return STC_OK;
}

stc_status stc_fit_family(const stc_trainer *trainer, const stc_family *family, stc_needs *needs) {
    for (int rank = 0; rank < trainer->options.ranks; rank++) {
        for (const stc_pass *pass = family->passes; pass < family->passes + family->pass_count;
             pass++) {
            stc_needs_cover(&needs[rank], &pass->plan.ranks[rank].needs);
            if (pass->key.accumulation == STC_UNSYNCHRONIZED)
                stc_needs_cover(&needs[rank], &trainer->flush.ranks[rank].needs);
        }
    }
    return check_fit(trainer, needs);
}

stc_status stc_pass_key_of(const stc_trainer *trainer, const stc_cut *cut, stc_pass_key *out_key) {
    const stc_arrangement *arrangement = &trainer->deployment.arrangement;
    int64_t rounds = stc_divide_up(cut->count, arrangement->replicas);
    STC_REQUIRE(rounds <= STC_MAX_MICRO_BATCHES,
                "%" PRId64 " rows make %" PRId64
                " micro-batches for each replica, and a step may have %d; use "
                "larger micro-batches",
                cut->rows, rounds, STC_MAX_MICRO_BATCHES);
    *out_key = (stc_pass_key){(int)rounds, STC_SYNCHRONIZED};
    if (cut->full->wiring.mode != STC_TRAIN || !arrangement->reduces ||
        trainer->options.sharding.exact)
        return STC_OK;
    if (trainer->unsynchronized)
        out_key->accumulation = STC_UNSYNCHRONIZED;
    else if (trainer->step.holds_whole_gradients && arrangement->reduces_at_each_use)
        out_key->accumulation = STC_RESYNCHRONIZED;
    return STC_OK;
}

void stc_clear_layout(stc_trainer *trainer) {
    stc_plan_clear(&trainer->update);
    stc_plan_clear(&trainer->flush);
    stc_routines_clear(&trainer->routines);
    stc_mesh_clear(&trainer->paper_mesh);
    stc_deployment_clear(&trainer->deployment);
}

// Routines for lowering, on groups that have no transport.
static stc_status build_routines(stc_trainer *trainer) {
    stc_group *world = NULL;
    STC_TRY(stc_group_create_unconnected(stc_all_ranks(trainer), 0, &world));
    stc_status status =
        stc_mesh_create(world, &trainer->deployment.arrangement, &trainer->paper_mesh);
    stc_group_destroy(world);
    return status ? status
                  : stc_routines_build(&trainer->deployment, &trainer->paper_mesh, -1,
                                       &trainer->routines);
}

static stc_status plan(const chooser *c, bool keep_packs, stc_family **out_family) {
    stc_trainer *trainer = c->trainer;
    const stc_trainer_options *options = c->options;
    stc_deployment_options deploying = {
        .recording = trainer->catalog.options,
        .scheduler = options->scheduler,
        .ranks = options->ranks,
        .replicas = options->replicas,
        .threads = options->threads,
        .layers_per_stage = c->counts,
        .recompute = options->recompute,
        .sharding = options->sharding,
        .offload = options->offload,
        .optimizer = options->optimizer,
        .keep_packs = keep_packs,
    };
    stc_clear_layout(trainer);
    STC_TRY(stc_deploy(&deploying, c->wirings, options->variants, &trainer->deployment));
    STC_TRY(build_routines(trainer));
    trainer->site = (stc_site){&trainer->deployment, &trainer->routines};
    if (options->purpose == STC_TRAIN) {
        STC_TRY(stc_lower_update(&trainer->site, &trainer->update));
        STC_TRY(stc_lower_flush(&trainer->site, &trainer->flush));
    }
    for (int rank = 0; rank < options->ranks; rank++) {
        trainer->needs[rank] = trainer->deployment.needs[rank];
        trainer->needs[rank].bytes[STC_SPACE_HELD] = 0; // until synchronization is turned off
        if (trainer->update.ranks)
            stc_needs_cover(&trainer->needs[rank], &trainer->update.ranks[rank].needs);
    }
    stc_pass_key key;
    STC_TRY(stc_pass_key_of(trainer, c->examples, &key));
    return stc_catalog_propose(&trainer->catalog, &trainer->site, c->examples, key, out_family);
}

// What the options have left open, and the one choice that is always ours.
typedef struct ladder {
    bool open_recompute;
    bool open_strategy;
    bool keep_packs;
} ladder;

// Takes the next leaner choice, if there is one. Each thing that is given up costs more time than
// the one before: the split backward, the packs, the gathered weights, and last the activations.
static bool step_down(const chooser *c, ladder *l) {
    stc_trainer_options *options = c->options;
    if (c->trainer->chooses_scheduler && options->scheduler == &stc_zero_bubble) {
        options->scheduler = &stc_one_forward_one_backward;
        return true;
    }
    l->keep_packs = !l->keep_packs;
    if (!l->keep_packs)
        return true;
    if (l->open_strategy && options->sharding.strategy == STC_SHARD_GRAD_OP) {
        options->sharding.strategy = STC_SHARD_FULL;
        return true;
    }
    if (l->open_strategy)
        options->sharding.strategy = STC_SHARD_GRAD_OP;
    return l->open_recompute && options->recompute++ < STC_RECOMPUTE_ALWAYS;
}

static stc_status plan_first_that_fits(const chooser *c) {
    stc_trainer *trainer = c->trainer;
    stc_trainer_options *options = c->options;
    ladder l = {!options->recompute, !options->sharding.strategy && options->replicas > 1, true};
    if (!options->sharding.strategy)
        options->sharding.strategy = l.open_strategy ? STC_SHARD_GRAD_OP : STC_SHARD_NONE;
    if (l.open_recompute)
        options->recompute = STC_RECOMPUTE_NEVER;
    // Recomputed activations would wait for their W, which undoes what recomputation saves.
    if (trainer->chooses_scheduler && options->ranks > 1 &&
        options->recompute == STC_RECOMPUTE_NEVER)
        options->scheduler = &stc_zero_bubble;
    for (;;) {
        stc_family *family = NULL;
        STC_TRY(plan(c, l.keep_packs, &family));
        stc_status refusal = stc_fit_family(trainer, family, trainer->needs);
        if (!refusal) {
            trainer->same_bits = family->passes[0].plan.same_bits;
            return stc_catalog_adopt(&trainer->catalog, family);
        }
        stc_family_destroy(family);
        if (!step_down(c, &l))
            return refusal;
        stc_status_free(refusal);
    }
}

stc_status stc_choose_layout(stc_trainer *trainer, const stc_cut *examples) {
    const stc_wiring *wiring = &examples->full->wiring;
    chooser c = {
        .trainer = trainer,
        .options = &trainer->options,
        .examples = examples,
        .wirings = STC_NEW(&trainer->heap, const stc_wiring *, trainer->options.variants),
        .layers = wiring->layer_count,
        .costs = STC_NEW(&trainer->heap, double, wiring->layer_count),
        .counts = STC_NEW(&trainer->heap, int, wiring->layer_count),
    };
    if (!c.wirings || !c.costs || !c.counts)
        return stc_out_of_memory();
    for (int variant = 0; variant < trainer->options.variants; variant++)
        c.wirings[variant] = &examples[variant].full->wiring;
    for (int layer = 0; layer < c.layers; layer++)
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            c.costs[layer] += wiring->layers[layer].cost[phase];

    STC_TRY(choose_mesh(&c));
    STC_TRY(choose_cut(&c));
    trainer->options.layers_per_stage = c.counts;
    trainer->needs = STC_NEW(&trainer->heap, stc_needs, trainer->options.ranks);
    return trainer->needs ? plan_first_that_fits(&c) : stc_out_of_memory();
}
