// Plans the fastest run that fits in memory, and refuses what does not.
#include "train/trainer.h"

#include "base/integer.h"
#include "pipe/schedule.h"

#include <inttypes.h>

stc_status stc_fit_family(const stc_trainer *trainer, const stc_family *family, stc_needs *needs) {
    for (int rank = 0; rank < trainer->options.ranks; rank++) {
        for (const stc_pass *pass = family->passes; pass < family->passes + family->pass_count;
             pass++) {
            stc_needs_cover(&needs[rank], &pass->plan.ranks[rank].needs);
            if (pass->key.accumulation == STC_UNSYNCHRONIZED)
                stc_needs_cover(&needs[rank], &trainer->flush.ranks[rank].needs);
        }
    }
    return stc_check_fit(trainer, needs);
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
    stc_catalog_forget_plans(&trainer->catalog);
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

// One way to settle what the options have left open. Keeping packs is always ours to choose.
typedef struct rung {
    const stc_scheduler *scheduler;
    stc_strategy strategy;
    stc_recompute recompute;
    bool keep_packs;
} rung;

typedef STC_LIST(rung) ladder;

// Without replicas `none` and `grad-op` differ only in their units, and offloading needs small
// ones.
static stc_strategy fastest_strategy(const stc_trainer_options *options) {
    if (options->offload & STC_OFFLOAD_PARAMETERS)
        return STC_SHARD_FULL;
    return options->replicas > 1 || options->offload & STC_OFFLOAD_OPTIMIZER ? STC_SHARD_GRAD_OP
                                                                             : STC_SHARD_NONE;
}

// From the fastest down. Each thing that is given up costs more time than the one before: the split
// backward, the packs, the gathered weights, and last the activations. Prediction mostly has too
// few rows to gain from packs.
static void list_rungs(stc_trainer *trainer, ladder *rungs) {
    const stc_trainer_options *o = &trainer->options;
    stc_strategy fastest = o->sharding.strategy ? o->sharding.strategy : fastest_strategy(o);
    bool gathers = o->replicas > 1 || o->precision.parameters != STC_F32;
    bool tries_full = !o->sharding.strategy && fastest != STC_SHARD_FULL && gathers;
    stc_recompute first = o->recompute ? o->recompute : STC_RECOMPUTE_NEVER;
    stc_recompute last = o->recompute ? o->recompute : STC_RECOMPUTE_ALWAYS;

    // Recomputed activations would wait for their W, which undoes what recomputation saves.
    if (trainer->chooses_scheduler && o->ranks > 1 && first == STC_RECOMPUTE_NEVER)
        STC_PUSH(&trainer->heap, rungs, (rung){&stc_zero_bubble, fastest, first, true});
    for (stc_recompute recompute = first; recompute <= last; recompute++)
        for (int lean = 0; lean <= tries_full; lean++)
            for (int packs = o->purpose != STC_PREDICT; packs >= 0; packs--)
                STC_PUSH(&trainer->heap, rungs,
                         (rung){o->scheduler, lean ? STC_SHARD_FULL : fastest, recompute, packs});
}

static stc_status deploy(stc_trainer *trainer, const stc_cut *examples, rung r) {
    stc_trainer_options *options = &trainer->options;
    options->scheduler = r.scheduler;
    options->sharding.strategy = r.strategy;
    options->recompute = r.recompute;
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
        .keep_packs = r.keep_packs,
    };
    const stc_wiring **wirings = STC_NEW(&trainer->heap, const stc_wiring *, options->variants);
    if (!wirings)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        wirings[variant] = &examples[variant].full->wiring;
    stc_clear_plans(trainer);
    STC_TRY(stc_deploy(&deploying, wirings, options->variants, &trainer->deployment));
    STC_TRY(build_routines(trainer));
    trainer->site = (stc_site){&trainer->deployment, &trainer->routines};
    return STC_OK;
}

static stc_status plan_update(stc_trainer *trainer) {
    if (trainer->options.purpose == STC_TRAIN) {
        STC_TRY(stc_lower_update(&trainer->site, &trainer->update));
        STC_TRY(stc_lower_flush(&trainer->site, &trainer->flush));
    }
    for (int rank = 0; rank < trainer->options.ranks; rank++) {
        trainer->needs[rank] = trainer->deployment.needs[rank];
        trainer->needs[rank].bytes[STC_SPACE_HELD] = 0; // until synchronization is turned off
        if (trainer->update.ranks)
            stc_needs_cover(&trainer->needs[rank], &trainer->update.ranks[rank].needs);
    }
    return STC_OK;
}

// A rung that does not fit is no failure, but a refusal.
static stc_status try_rung(stc_trainer *trainer, const stc_cut *examples, rung r,
                           stc_status *out_refusal) {
    STC_TRY(deploy(trainer, examples, r));
    STC_TRY(plan_update(trainer));
    for (const stc_cut *cut = examples; !*out_refusal && cut < examples + trainer->options.variants;
         cut++) {
        stc_pass_key key;
        stc_family *family = NULL;
        STC_TRY(stc_pass_key_of(trainer, cut, &key));
        STC_TRY(stc_catalog_propose(&trainer->catalog, &trainer->site, cut, key, &family));
        *out_refusal = stc_fit_family(trainer, family, trainer->needs);
        trainer->same_bits = family->passes[0].plan.same_bits;
        STC_TRY(stc_catalog_adopt(&trainer->catalog, family));
    }
    return STC_OK;
}

// The ranks of a world may differ in their memory, so they go down the ladder together.
stc_status stc_plan_what_fits(stc_trainer *trainer, const stc_cut *examples) {
    ladder rungs = {0};
    list_rungs(trainer, &rungs);
    trainer->needs = STC_NEW(&trainer->heap, stc_needs, trainer->options.ranks);
    STC_TRY(stc_settle(trainer, stc_heap_status(&trainer->heap)));
    for (int i = 0;; i++) {
        stc_status refusal = STC_OK;
        stc_status status =
            stc_settle(trainer, try_rung(trainer, examples, rungs.items[i], &refusal));
        refusal = status ? refusal : stc_settle(trainer, refusal);
        if (status || !refusal || i + 1 == rungs.count) {
            stc_keep_first(&status, refusal);
            return status;
        }
        stc_status_free(refusal);
    }
}
