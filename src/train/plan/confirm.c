// Making a candidate's real plans, to know what they need.
#include "train/plan/planner.h"

void stc_clear_plans(stc_trainer *trainer) {
    stc_catalog_forget_plans(&trainer->catalog);
    stc_program_clear(&trainer->update);
    stc_program_clear(&trainer->flush);
    stc_placement_clear(&trainer->placement);
}

// The ranks of a world may differ in their threads, so each keeps its own.
static stc_status take_options(stc_trainer *trainer, const stc_candidate *c) {
    stc_trainer_options *options = &trainer->options;
    options->ranks = c->mesh.ranks;
    options->replicas = c->mesh.replicas;
    options->threads = options->world ? trainer->hardware.own_threads : c->mesh.threads;
    options->scheduler = c->scheduler;
    options->stage_count = stc_scheduler_stages(c->scheduler, c->mesh.ranks);
    options->layers_per_stage =
        stc_heap_copy(&trainer->heap, c->cut, (size_t)options->stage_count * sizeof(int));
    options->sharding = c->sharding;
    options->recompute = c->recompute;
    options->offload = c->offload;
    trainer->step_seconds = c->estimates.seconds;
    trainer->bubble = c->estimates.bubble;
    trainer->cut_gap = c->gap;
    trainer->steals_work = c->steals_work;
    trainer->needs = STC_NEW(&trainer->heap, stc_needs, options->ranks);
    trainer->demands = STC_NEW(&trainer->heap, stc_demand, options->ranks);
    return stc_heap_status(&trainer->heap);
}

static stc_status deploy(stc_planner *planner, const stc_candidate *candidate) {
    stc_trainer *trainer = planner->trainer;
    const stc_trainer_options *options = &trainer->options;
    stc_placement_options deploying = {
        .compiled = trainer->catalog.options,
        .scheduler = options->scheduler,
        .ranks = options->ranks,
        .replicas = options->replicas,
        .workers = options->threads + candidate->steals_work,
        .layers_per_stage = options->layers_per_stage,
        .recompute = options->recompute,
        .sharding = options->sharding,
        .offload = options->offload,
        .optimizer = options->optimizer,
        .prepack = candidate->prepack,
    };
    const stc_model_signature **signatures =
        STC_NEW(&planner->heap, const stc_model_signature *, options->variants);
    if (!signatures)
        return stc_out_of_memory();
    for (int variant = 0; variant < options->variants; variant++)
        signatures[variant] = &planner->examples[variant].full->signature;
    stc_clear_plans(trainer);
    return stc_place_model(&deploying, signatures, options->variants, &trainer->placement);
}

static stc_status plan_update(stc_trainer *trainer) {
    if (trainer->options.purpose == STC_TRAIN) {
        STC_TRY(stc_lower_update(&trainer->placement, &trainer->update));
        STC_TRY(stc_lower_flush(&trainer->placement, &trainer->flush));
    }
    for (int rank = 0; rank < trainer->options.ranks; rank++) {
        trainer->needs[rank] = trainer->placement.storage.needs[rank];
        trainer->needs[rank].bytes[STC_SPACE_UNREDUCED] = 0; // until synchronization is turned off
        if (trainer->update.ranks)
            stc_needs_cover(&trainer->needs[rank], &trainer->update.ranks[rank].needs);
    }
    return STC_OK;
}

stc_status stc_confirm(stc_planner *planner, const stc_candidate *candidate, int most_rounds,
                       stc_status *out_refusal) {
    stc_trainer *trainer = planner->trainer;
    STC_TRY(take_options(trainer, candidate));
    STC_TRY(deploy(planner, candidate));
    STC_TRY(plan_update(trainer));
    for (int variant = 0; !*out_refusal && variant < trainer->options.variants; variant++) {
        const stc_batch_split *cut = &planner->examples[variant];
        stc_pass_key key;
        stc_shape_bucket *family = NULL;
        STC_TRY(stc_pass_key_of(trainer, cut, &key));
        key.rounds = key.rounds < most_rounds ? key.rounds : most_rounds;
        STC_TRY(stc_catalog_propose(&trainer->catalog, &trainer->placement, cut, key, &family));
        stc_cover_family(trainer, family, trainer->needs);
        trainer->same_bits = family->passes[0].program.same_bits;
        STC_TRY(stc_catalog_adopt(&trainer->catalog, family));
        *out_refusal = stc_check_fit(trainer, trainer->needs, NULL);
    }
    return STC_OK;
}
