// Lowering a candidate, to learn how much memory it really needs.
#include "planner/search/search.h"

#include <stagecoach/format.h>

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
    plan->host.pass_room = STC_NEW(&plan->heap, int64_t, layout->degrees.ranks);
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
        .node_size = planner->hardware.rates.node_size,
        .workers = (int)stc_max(layout->kernel_threads, planner->hardware.most_threads),
        .layers_per_stage = layout->layers_per_stage,
        .recompute = layout->recompute,
        .recomputation = layout->recomputation,
        .sharding = layout->sharding,
        .offload = layout->offload,
        .optimizer = input->options->optimizer,
        .groups = input->options->groups,
        .group_count = input->options->group_count,
        .prepack = layout->prepack,
    };
    options.compiled.partitioning.dp = layout->degrees.replicas;
    int variants = input->options->variants;
    const stc_model_signature **signatures =
        STC_NEW(&planner->heap, const stc_model_signature *, variants);
    if (!signatures)
        return stc_out_of_memory();
    for (int variant = 0; variant < variants; variant++)
        signatures[variant] = &stc_splits_for(planner, layout)[variant].full->signature;
    return stc_place_model(&options, signatures, variants, &planner->plan->placement);
}

// Of all variants. A split may have a compiled model more than once.
static int64_t compiled_bytes_of(const stc_planner *planner, const stc_batch_split *splits) {
    int64_t bytes = 0;
    for (const stc_batch_split *s = splits; s < splits + planner->input.options->variants; s++) {
        for (int i = 0; i < s->compiled_count; i++) {
            int first = 0;
            while (s->compiled_models[first] != s->compiled_models[i])
                first++;
            bytes += first == i ? s->compiled_models[i]->bytes : 0;
        }
    }
    return bytes;
}

// An evaluation's graphs have no backward.
stc_process_memory stc_process_memory_of(const stc_planner *planner,
                                         const stc_chosen_layout *layout) {
    const stc_planner_input *input = &planner->input;
    stc_process_memory memory = {
        .compiled = compiled_bytes_of(planner, stc_splits_for(planner, layout)),
        .batches = stc_size_multiply(2, input->splits->bytes),
        .other = input->options->reserved_bytes,
        .ranks = planner->hardware.world_size ? 1 : stc_world_size(layout->degrees)};
    if (input->options->purpose == STC_TRAIN)
        memory.compiled += memory.compiled * 2 / 3;
    return memory;
}

static void count_host_memory(stc_planner *planner) {
    stc_plan *plan = planner->plan;
    int64_t auxiliaries = stc_auxiliaries_bytes(&plan->placement.auxiliaries);
    stc_host_memory *host = &plan->host;
    host->auxiliaries = auxiliaries / plan->layout.degrees.ranks;
    host->process = stc_process_memory_of(planner, &plan->layout);
    host->process.other += auxiliaries + stc_heap_bytes(&plan->placement.heap);
    host->compiled_to_plan = compiled_bytes_of(planner, planner->input.splits);
    if (planner->splitter.compiled_models.count)
        host->compiled_to_plan += compiled_bytes_of(planner, planner->given->splits);
    if (planner->selective_splits)
        host->compiled_to_plan += compiled_bytes_of(planner, planner->selective_splits);
    host->recorded_steps = planner->input.options->recorded_steps;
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

// Lowering that was given up leaves no exact figures.
static stc_status refuse_to_lower(stc_planner *planner, const stc_candidate *candidate,
                                  int rounds) {
    stc_plan *plan = planner->plan;
    stc_status_free(stc_plan_check_fit(plan, &planner->hardware, NULL)); // for its demands
    if (candidate->estimates.excess > 0 && !candidate->unseen && candidate->spare == 0)
        return stc_status_wrap(stc_report_shortfall(candidate->estimates.shortfall),
                               "by an estimate");
    int64_t room = stc_room_in_process(&planner->hardware, stc_world_size(plan->layout.degrees));
    return stc_fail(STC_INVALID,
                    "to plan %s micro-batches under %s, a process needs more than the %s that it "
                    "may have; use fewer",
                    stc_format_count(rounds).text, plan->layout.scheduler->name,
                    stc_format_bytes(room).text);
}

// It does nothing after a refusal.
static stc_status lower_pass(stc_planner *planner, const stc_candidate *candidate,
                             const stc_batch_split *split, stc_pass_key key, stc_status *refusal) {
    if (*refusal)
        return STC_OK;
    stc_plan *plan = planner->plan;
    stc_shape_bucket *bucket = NULL;
    stc_memory_meter meter = stc_plan_meter(plan, &planner->hardware);
    stc_status status = stc_plan_lower_bucket(plan, split, key, &meter, &bucket);
    plan->host.first_lowering = meter.peak;
    planner->programs_are_large |= meter.peak > meter.limit / 2;
    if (stc_meter_is_over_limit(&meter)) {
        *refusal = refuse_to_lower(planner, candidate, key.rounds);
        return stc_status_ignore(status, STC_INVALID);
    }
    STC_TRY(status);
    stc_plan_cover_bucket(plan, bucket);
    plan->same_bits = bucket->passes[0].program.same_bits;
    return stc_plan_add_bucket(plan, bucket);
}

static stc_status lower_variant(stc_planner *planner, const stc_candidate *candidate, int variant,
                                int most_rounds, stc_status *refusal) {
    stc_plan *plan = planner->plan;
    const stc_batch_split *split = &stc_splits_for(planner, &plan->layout)[variant];
    stc_pass_key key = {.accumulation = STC_SYNCHRONIZED};
    STC_TRY(stc_count_rounds(split, plan->layout.degrees.replicas, &key.rounds));
    key.rounds = (int)stc_min(key.rounds, most_rounds);
    if (split->usual_bucket)
        STC_TRY(lower_pass(planner, candidate, split, stc_long_rows_key(key), refusal));
    STC_TRY(lower_pass(planner, candidate, split, key, refusal));
    if (*refusal)
        return STC_OK;
    if (planner->input.options->purpose == STC_TRAIN)
        stc_plan_leave_room_for_passes(plan);
    *refusal = stc_plan_check_fit(plan, &planner->hardware, NULL);
    return STC_OK;
}

stc_status stc_lower_candidate(stc_planner *planner, const stc_candidate *candidate,
                               int most_rounds, stc_status *refusal) {
    const stc_trainer_options *options = planner->input.options;
    stc_plan *plan = planner->plan;
    stc_status_free(*refusal);
    *refusal = STC_OK;
    STC_TRY(start_plan(plan, candidate));
    STC_TRY(place_model(planner));
    count_host_memory(planner);
    STC_TRY(lower_update(plan, options->purpose));
    for (int variant = 0; !*refusal && variant < options->variants; variant++)
        STC_TRY(lower_variant(planner, candidate, variant, most_rounds, refusal));
    return STC_OK;
}
