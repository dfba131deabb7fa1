// Plans the fastest run that fits in memory, and refuses what does not.
#include "train/trainer.h"

#include "base/integer.h"
#include "pipe/schedule.h"

#include <inttypes.h>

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

void stc_clear_plans(stc_trainer *trainer) {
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

static stc_status plan(stc_trainer *trainer, const stc_cut *example,
                       const stc_wiring *const *wirings, bool keep_packs, stc_family **out_family) {
    const stc_trainer_options *options = &trainer->options;
    stc_deployment_options deploying = {
        .recording = trainer->catalog.options,
        .scheduler = options->scheduler,
        .ranks = options->ranks,
        .replicas = options->replicas,
        .threads = options->threads,
        .layers_per_stage = options->layers_per_stage,
        .recompute = options->recompute,
        .sharding = options->sharding,
        .offload = options->offload,
        .optimizer = options->optimizer,
        .keep_packs = keep_packs,
    };
    stc_clear_plans(trainer);
    STC_TRY(stc_deploy(&deploying, wirings, options->variants, &trainer->deployment));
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
    STC_TRY(stc_pass_key_of(trainer, example, &key));
    return stc_catalog_propose(&trainer->catalog, &trainer->site, example, key, out_family);
}

// What the options have left open, and the one choice that is always ours.
typedef struct ladder {
    bool open_recompute;
    bool open_strategy;
    bool keep_packs;
} ladder;

// Takes the next leaner choice, if there is one. Each thing that is given up costs more time than
// the one before: the split backward, the packs, the gathered weights, and last the activations.
static bool step_down(stc_trainer *trainer, ladder *l) {
    stc_trainer_options *options = &trainer->options;
    if (trainer->chooses_scheduler && options->scheduler == &stc_zero_bubble) {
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

stc_status stc_plan_what_fits(stc_trainer *trainer, const stc_cut *examples) {
    stc_trainer_options *options = &trainer->options;
    const stc_wiring **wirings = STC_NEW(&trainer->heap, const stc_wiring *, options->variants);
    trainer->needs = STC_NEW(&trainer->heap, stc_needs, options->ranks);
    if (!wirings || !trainer->needs)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        wirings[variant] = &examples[variant].full->wiring;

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
        STC_TRY(plan(trainer, examples, wirings, l.keep_packs, &family));
        stc_status refusal = stc_fit_family(trainer, family, trainer->needs);
        if (!refusal) {
            trainer->same_bits = family->passes[0].plan.same_bits;
            return stc_catalog_adopt(&trainer->catalog, family);
        }
        stc_family_destroy(family);
        if (!step_down(trainer, &l))
            return refusal;
        stc_status_free(refusal);
    }
}
