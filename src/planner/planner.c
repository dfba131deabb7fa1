#include "planner/search/search.h"

static stc_status plan_from_shapes(stc_planner *planner) {
    const stc_trainer_options *asked = planner->input.options;
    stc_status refusal = STC_OK;
    STC_TRY(stc_search_partitionings(planner, asked, &refusal));
    return refusal ? stc_advise(planner, asked, refusal) : STC_OK;
}

// If nothing that the measured times favour fits, the layout under which they were measured stays.
static stc_status plan_from_profile(stc_planner *planner, const stc_profile *profile) {
    const stc_chosen_layout *measured = &profile->layout;
    stc_trainer_options narrowed = *planner->input.options;
    narrowed.ranks = measured->degrees.ranks;
    narrowed.replicas = measured->degrees.replicas;
    narrowed.threads = measured->degrees.threads;
    narrowed.sharding = measured->sharding;
    planner->hardware.rates.memory = profile->memory_bandwidth;
    stc_status refusal = STC_OK;
    STC_TRY(stc_search(planner, &narrowed, &refusal));
    if (!refusal)
        return STC_OK;
    stc_status_free(refusal);
    narrowed.scheduler = measured->scheduler;
    narrowed.layers_per_stage = measured->layers_per_stage;
    narrowed.stage_count = measured->stages;
    STC_TRY(stc_search(planner, &narrowed, &refusal));
    // No bound is known for the measured costs.
    planner->plan->cut_gap = !planner->input.options->layers_per_stage;
    return refusal;
}

static stc_planner planner_of(const stc_planner_input *input, stc_plan *plan) {
    return (stc_planner){.given = input,
                         .input = *input,
                         .hardware = *input->hardware,
                         .layers = stc_model_layer_count(input->split.compiled.model),
                         .plan = plan};
}

stc_status stc_make_plan(const stc_planner_input *input, stc_plan *out_plan) {
    *out_plan = (stc_plan){0};
    stc_planner planner = planner_of(input, out_plan);
    stc_status status = stc_use_splits(&planner, input->splits);
    if (!status)
        status = input->profile ? plan_from_profile(&planner, input->profile)
                                : plan_from_shapes(&planner);
    stc_heap_clear(&planner.heap);
    bool selective = out_plan->layout.selective;
    out_plan->splitter = selective ? planner.selective_splitter : planner.splitter;
    stc_batch_splitter_clear(selective ? &planner.splitter : &planner.selective_splitter);
    if (status)
        stc_plan_clear(out_plan);
    return status;
}

stc_status stc_plan_fits(const stc_planner_input *input, bool *out_fits) {
    stc_plan plan = {0};
    stc_planner planner = planner_of(input, &plan);
    stc_status refusal = STC_OK;
    stc_status status = stc_use_splits(&planner, input->splits);
    if (!status)
        status = stc_search_partitionings(&planner, input->options, &refusal);
    *out_fits = !status && !refusal;
    stc_status_free(refusal);
    stc_plan_clear(&plan);
    stc_batch_splitter_clear(&planner.selective_splitter);
    stc_batch_splitter_clear(&planner.splitter);
    stc_heap_clear(&planner.heap);
    return status;
}
