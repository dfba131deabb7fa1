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
    const stc_cut *example;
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
    *out_efficiency =
        total / (stages * worst) * c->example->count / (c->example->count + ranks - 1);
    return STC_OK;
}

static stc_status choose_ranks(const chooser *c) {
    stc_trainer_options *options = c->options;
    int per_rank = stc_scheduler_stages(options->scheduler, 1);
    if (options->layers_per_stage) {
        options->ranks = (int)stc_max(1, options->stage_count / per_rank);
        return STC_OK;
    }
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

static stc_status choose_cut(const chooser *c) {
    stc_trainer_options *options = c->options;
    if (!options->ranks)
        STC_TRY(choose_ranks(c));
    if (!options->threads)
        options->threads = (int)stc_max(1, c->trainer->machine.cores / options->ranks);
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

stc_status stc_fit_family(const stc_trainer *trainer, const stc_family *family, stc_needs *needs) {
    const stc_trainer_options *options = &trainer->options;
    int64_t total = 0;
    for (int rank = 0; rank < options->ranks; rank++) {
        for (int i = 0; i < family->pass_count; i++)
            stc_needs_cover(&needs[rank], &family->passes[i].plan.ranks[rank].needs);
        int64_t bytes = stc_needs_bytes(&needs[rank]);
        total = stc_size_add(total, bytes);
        STC_REQUIRE(!options->memory_limit || bytes <= options->memory_limit,
                    "rank %d needs %.4g MiB, of which %.4g MiB are activations, but its memory "
                    "limit is %.4g MiB; raise the limit, or use more ranks, recomputation, or "
                    "smaller micro-batches",
                    rank, mebibytes(bytes), mebibytes(needs[rank].bytes[STC_SPACE_ACTIVATIONS]),
                    mebibytes(options->memory_limit));
    }
    STC_REQUIRE(options->memory_limit || total <= trainer->machine.memory_bytes,
                "the run needs %.0f MiB, but this machine has %.0f MiB of memory; use a smaller "
                "model, recomputation, or smaller micro-batches",
                mebibytes(total), mebibytes(trainer->machine.memory_bytes));
    return STC_OK;
}

static stc_status plan(const chooser *c, stc_recompute recompute, bool keep_packs,
                       stc_family **out_family) {
    stc_trainer *trainer = c->trainer;
    const stc_trainer_options *options = c->options;
    stc_deployment_options deploying = {
        .model = trainer->model,
        .backend = trainer->catalog.backend,
        .scheduler = options->scheduler,
        .ranks = options->ranks,
        .threads = options->threads,
        .layers_per_stage = c->counts,
        .recompute = recompute,
        .states = stc_optimizer_states(&options->optimizer),
        .keep_packs = keep_packs,
    };
    stc_deployment_clear(&trainer->deployment);
    stc_plan_clear(&trainer->update);
    STC_TRY(stc_deploy(&deploying, &c->example->full->wiring, &trainer->deployment));
    if (options->purpose == STC_TRAIN)
        STC_TRY(stc_lower_update(&trainer->deployment, &options->optimizer, &trainer->update));
    for (int rank = 0; rank < options->ranks; rank++) {
        trainer->needs[rank] = trainer->deployment.needs[rank];
        if (trainer->update.ranks)
            stc_needs_cover(&trainer->needs[rank], &trainer->update.ranks[rank].needs);
    }
    return stc_catalog_propose(&trainer->catalog, &trainer->deployment, c->example, out_family);
}

// From the fastest to the leanest. Packs go before activations do: they save far less time.
static stc_status plan_first_that_fits(const chooser *c) {
    stc_trainer *trainer = c->trainer;
    stc_recompute asked = c->options->recompute;
    stc_recompute last = asked ? asked : STC_RECOMPUTE_ALWAYS;
    for (stc_recompute recompute = asked ? asked : STC_RECOMPUTE_NEVER;; recompute++) {
        for (int keep_packs = 1; keep_packs >= 0; keep_packs--) {
            stc_family *family = NULL;
            STC_TRY(plan(c, recompute, keep_packs, &family));
            stc_status refusal = stc_fit_family(trainer, family, trainer->needs);
            if (!refusal) {
                c->options->recompute = recompute;
                trainer->same_bits = family->passes[0].plan.same_bits;
                return stc_catalog_adopt(&trainer->catalog, family);
            }
            stc_family_destroy(family);
            if (recompute == last && !keep_packs)
                return refusal;
            stc_status_free(refusal);
        }
    }
}

stc_status stc_choose_layout(stc_trainer *trainer, const stc_cut *example) {
    const stc_wiring *wiring = &example->full->wiring;
    chooser c = {
        .trainer = trainer,
        .options = &trainer->options,
        .example = example,
        .layers = wiring->layer_count,
        .costs = STC_NEW(&trainer->heap, double, wiring->layer_count),
        .counts = STC_NEW(&trainer->heap, int, wiring->layer_count),
    };
    if (!c.costs || !c.counts)
        return stc_out_of_memory();
    for (int layer = 0; layer < c.layers; layer++)
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            c.costs[layer] += wiring->layers[layer].cost[phase];

    STC_TRY(choose_cut(&c));
    trainer->options.layers_per_stage = c.counts;
    trainer->needs = STC_NEW(&trainer->heap, stc_needs, trainer->options.ranks);
    return trainer->needs ? plan_first_that_fits(&c) : stc_out_of_memory();
}
