#include "train/plan/planner.h"

// The mesh and the strategy decide the last bits, so they stay as they were chosen from shapes.
static stc_status search_with_a_profile(stc_planner *planner, stc_trainer_options asked,
                                        stc_status *out_refusal) {
    const stc_trainer_options *chosen = &planner->trainer->options;
    stc_trainer_options unprofiled = *chosen;
    asked.ranks = chosen->ranks;
    asked.replicas = chosen->replicas;
    asked.threads = chosen->threads;
    asked.sharding = chosen->sharding;
    STC_TRY(stc_profile_layers(planner, (stc_shape){asked.ranks, asked.replicas, asked.threads}));
    STC_TRY(stc_search(planner, &asked, out_refusal));
    if (!*out_refusal)
        return STC_OK;
    stc_status_free(*out_refusal);
    STC_TRY(stc_search(planner, &unprofiled, out_refusal));
    planner->trainer->cut_gap = !asked.layers_per_stage; // no bound is known for the measured costs
    return STC_OK;
}

static stc_status plan(stc_planner *planner) {
    stc_trainer *trainer = planner->trainer;
    const stc_trainer_options asked = trainer->options;
    STC_TRY(stc_share_status(trainer, stc_compute_layer_costs(planner, asked.micro_batch_rows)));
    STC_TRY(stc_agree_on_run(trainer, planner->examples));
    if (asked.world)
        STC_TRY(stc_share_hardware(asked.world, &trainer->hardware));

    stc_status refusal = STC_OK;
    STC_TRY(stc_search(planner, &asked, &refusal));
    if (refusal)
        return stc_advise(planner, &asked, refusal);
    if (asked.balance == STC_BALANCE_PROFILE)
        STC_TRY(search_with_a_profile(planner, asked, &refusal));
    for (int variant = 0; !refusal && variant < asked.variants; variant++)
        refusal = stc_make_room_for_terms(trainer, &planner->examples[variant].full->signature);
    return stc_share_status(trainer, refusal);
}

stc_status stc_plan_run(stc_trainer *trainer, stc_batch example) {
    stc_planner planner = {.trainer = trainer, .example = example};
    stc_status status = plan(&planner);
    stc_heap_clear(&planner.heap);
    return status;
}
