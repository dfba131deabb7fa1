// Lowering a candidate, to learn how much memory it really needs.
#include "planner/search.h"

#include "base/integer.h"

static stc_status start_plan(stc_plan *plan, const stc_candidate *candidate) {
    const stc_chosen_layout *layout = &candidate->layout;
    stc_plan_clear(plan);
    plan->layout = *layout;
    plan->layout.layers_per_stage =
        stc_heap_copy(&plan->heap, layout->layers_per_stage, (size_t)layout->stages * sizeof(int));
    plan->layout.recomputation = stc_heap_copy(
        &plan->heap, layout->recomputation, (size_t)layout->stages * sizeof *layout->recomputation);
    plan->step_seconds = candidate->estimates.seconds;
    plan->bubble = candidate->estimates.bubble;
    plan->cut_gap = candidate->gap;
    plan->needs = STC_NEW(&plan->heap, stc_needs, layout->degrees.ranks);
    plan->pass_room = STC_NEW(&plan->heap, int64_t, layout->degrees.ranks);
    plan->demands = STC_NEW(&plan->heap, stc_demand, layout->degrees.ranks);
    return stc_heap_status(&plan->heap);
}

static stc_status place_model(stc_planner *planner) {
    const stc_planner_input *input = &planner->input;
    const stc_chosen_layout *layout = &planner->plan->layout;
    stc_placement_options options = {
        .compiled = input->split.compiled,
        .scheduler = layout->scheduler,
        .ranks = layout->degrees.ranks,
        .replicas = layout->degrees.replicas,
        .workers = (int)stc_max(layout->kernel_threads, planner->hardware.most_threads),
        .layers_per_stage = layout->layers_per_stage,
        .recompute = layout->recompute,
        .recomputation = layout->recomputation,
        .sharding = layout->sharding,
        .offload = layout->offload,
        .optimizer = input->options->optimizer,
        .prepack = layout->prepack,
    };
    int variants = input->options->variants;
    const stc_model_signature **signatures =
        STC_NEW(&planner->heap, const stc_model_signature *, variants);
    if (!signatures)
        return stc_out_of_memory();
    for (int variant = 0; variant < variants; variant++)
        signatures[variant] = &stc_splits_for(planner, layout)[variant].full->signature;
    return stc_place_model(&options, signatures, variants, &planner->plan->placement);
}

static stc_status lower_update(stc_plan *plan, stc_mode purpose) {
    if (purpose == STC_TRAIN) {
        STC_TRY(stc_lower_update(&plan->placement, &plan->update));
        STC_TRY(stc_lower_flush(&plan->placement, &plan->flush));
    }
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++) {
        plan->needs[rank] = plan->placement.storage.needs[rank];
        plan->needs[rank].bytes[STC_SPACE_UNREDUCED] = 0; // until synchronization is turned off
        if (plan->update.ranks)
            stc_needs_cover(&plan->needs[rank], &plan->update.ranks[rank].needs);
    }
    return STC_OK;
}

static stc_status lower_pass(stc_plan *plan, const stc_batch_split *split, stc_pass_key key) {
    stc_shape_bucket *bucket = NULL;
    STC_TRY(stc_plan_lower_bucket(plan, split, key, &bucket));
    stc_plan_cover_bucket(plan, bucket);
    plan->same_bits = bucket->passes[0].program.same_bits;
    return stc_plan_add_bucket(plan, bucket);
}

static stc_status lower_passes(stc_plan *plan, const stc_batch_split *split, int most_rounds) {
    stc_pass_key key = {.accumulation = STC_SYNCHRONIZED};
    STC_TRY(stc_count_rounds(split, plan->layout.degrees.replicas, &key.rounds));
    key.rounds = (int)stc_min(key.rounds, most_rounds);
    if (split->usual_bucket)
        STC_TRY(lower_pass(plan, split, stc_long_rows_key(key)));
    return lower_pass(plan, split, key);
}

stc_status stc_lower_candidate(stc_planner *planner, const stc_candidate *candidate,
                               int most_rounds, stc_status *refusal) {
    const stc_trainer_options *options = planner->input.options;
    stc_plan *plan = planner->plan;
    stc_status_free(*refusal);
    *refusal = STC_OK;
    STC_TRY(start_plan(plan, candidate));
    STC_TRY(place_model(planner));
    STC_TRY(lower_update(plan, options->purpose));
    for (int variant = 0; !*refusal && variant < options->variants; variant++) {
        STC_TRY(lower_passes(plan, &stc_splits_for(planner, &plan->layout)[variant], most_rounds));
        if (options->purpose == STC_TRAIN)
            stc_plan_leave_room_for_passes(plan);
        *refusal = stc_plan_check_fit(plan, &planner->hardware, NULL);
    }
    return STC_OK;
}
