// The planner on its own, with no trainer, on hardware that is only written down.
#include "planner/planned.h"

#include "base/integer.h"
#include "device/cpu/cpu.h"
#include "pipe/schedule/schedule.h"
#include "planner/planner.h"

#include <string.h>

enum { ROWS = 8 };

typedef struct request {
    stc_trainer_options options;
    stc_hardware hardware;
    stc_batch_splitter splitter;
    stc_planner_input input;
} request;

static request *request_for(stc_model *model, stc_batch example, stc_trainer_options options,
                            int cores) {
    request *r = lasting(sizeof *r);
    r->options = options;
    r->options.variants = 1;
    r->options.optimizer = stc_adamw(0.01);
    r->hardware = (stc_hardware){
        .backend = &stc_cpu_backend,
        .machine.cores = cores,
        .budget = {STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY, STC_TOO_MANY},
        .rates = {.operations = 1e9,
                  .kernel_seconds = 1e-6,
                  .memory = 1e10,
                  .host_link = 1e9,
                  .link = 1e9,
                  .network = 1e9,
                  .processors = cores}};
    r->splitter.options = (stc_split_options){.compiled = {.model = model,
                                                           .backend = &stc_cpu_backend,
                                                           .partitioning = STC_UNPARTITIONED},
                                              .micro_batch_rows = 4};
    r->input = (stc_planner_input){.split = r->splitter.options,
                                   .example = example,
                                   .options = &r->options,
                                   .hardware = &r->hardware};
    EXPECT_OK(stc_split_example(&r->splitter, STC_TRAIN, 1, example, &r->input.splits));
    return r;
}

static stc_model *transformer_model(void) {
    stc_model **model = lasting(sizeof *model);
    EXPECT_OK(net_model(transformer(STC_F32, 3), model));
    return *model;
}

static request *transformer_request(stc_trainer_options options, int cores) {
    return request_for(transformer_model(), token_batch(ROWS, 32, 1), options, cores);
}

// It also checks that the planner has left its input as it was.
static stc_status plan_unchanged(request *r, stc_plan *out_plan) {
    char before[sizeof *r], splits[sizeof *r->input.splits];
    memcpy(before, r, sizeof before);
    memcpy(splits, r->input.splits, sizeof splits);
    stc_status status = stc_make_plan(&r->input, out_plan);
    cr_assert_arr_eq(before, r, sizeof before);
    cr_assert_arr_eq(splits, r->input.splits, sizeof splits);
    return status;
}

static stc_plan *plan_of(request *r) {
    stc_plan *plan = lasting(sizeof *plan);
    EXPECT_OK(plan_unchanged(r, plan));
    return plan;
}

static int64_t most_bytes(const stc_plan *plan) {
    int64_t most = 0;
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++)
        most = stc_max(most, (int64_t)stc_plan_demand(plan, rank, NULL).device);
    return most;
}

Test(planner, the_same_input_gives_the_same_plan_with_nothing_left_open) {
    for (int cores = 1; cores <= 4; cores++) {
        request *r = transformer_request((stc_trainer_options){0}, cores);
        const stc_plan *first = plan_of(r), *second = plan_of(r);
        const stc_chosen_layout *a = &first->layout, *b = &second->layout;
        cr_assert_eq(stc_world_size(a->degrees) * a->degrees.threads, cores);
        cr_assert(a->scheduler && a->recompute && a->sharding.strategy);
        cr_assert_arr_eq(&a->degrees, &b->degrees, sizeof a->degrees);
        cr_assert(a->scheduler == b->scheduler && a->stages == b->stages &&
                  a->recompute == b->recompute && a->sharding.strategy == b->sharding.strategy &&
                  a->prepack == b->prepack && a->kernel_threads == b->kernel_threads);
        cr_assert_arr_eq(a->layers_per_stage, b->layers_per_stage, (size_t)a->stages * sizeof(int));
        cr_assert(first->step_seconds == second->step_seconds &&
                  most_bytes(first) == most_bytes(second));
    }
}

// Or the memory would follow the timings. The layers' times make packing all or nothing of a step.
Test(planner, a_profile_leaves_the_choice_of_prepacking_as_it_was) {
    for (int prepack = 0; prepack < 2; prepack++) {
        request *r =
            request_for(transformer_model(), token_batch(64, 32, 1), (stc_trainer_options){0}, 1);
        int count = stc_model_layer_count(r->input.split.compiled.model) * STC_PHASE_COUNT;
        double *seconds = lasting(count * (int64_t)sizeof *seconds);
        for (int i = 0; i < count; i++)
            seconds[i] = prepack ? 1e-2 : 1e-9;
        stc_profile profile = {plan_of(r)->layout, seconds, 1e9};
        profile.layout.prepack = prepack;
        r->input.profile = &profile;
        cr_expect_eq(plan_of(r)->layout.prepack, prepack);
    }
}

Test(planner, what_was_asked_for_is_kept_and_its_programs_come_with_it) {
    int cut[] = {1, transformer(STC_F32, 3)->layer_count - 1};
    request *r = transformer_request((stc_trainer_options){.scheduler = &stc_gpipe,
                                                           .layers_per_stage = cut,
                                                           .stage_count = 2,
                                                           .recompute = STC_RECOMPUTE_ALWAYS},
                                     2);
    const stc_plan *plan = plan_of(r);
    cr_assert(plan->layout.scheduler == &stc_gpipe && plan->layout.degrees.ranks == 2 &&
              plan->layout.recompute == STC_RECOMPUTE_ALWAYS);
    cr_assert_neq(plan->layout.layers_per_stage, cut);
    cr_assert_arr_eq(plan->layout.layers_per_stage, cut, sizeof cut);
    cr_assert_eq(plan->update.rank_count, 2);
    cr_assert(stc_plan_find_pass(plan, r->input.splits,
                                 (stc_pass_key){.rounds = 2, .accumulation = STC_SYNCHRONIZED}));
}

Test(planner, the_bytes_of_the_lowered_programs_decide_what_fits) {
    request *r = transformer_request((stc_trainer_options){.ranks = 1, .threads = 1}, 1);
    const stc_plan *roomy = plan_of(r);
    r->hardware.budget.limit = most_bytes(roomy) - 1;
    cr_assert_leq(most_bytes(plan_of(r)), r->hardware.budget.limit);
}

Test(planner, advice_tries_other_hardware_and_micro_batches_and_still_changes_no_input) {
    request *r = transformer_request((stc_trainer_options){.ranks = 1, .threads = 1}, 1);
    stc_plan plan;
    stc_status refusal = STC_OK;
    while (!(refusal = plan_unchanged(r, &plan))) {
        r->hardware.budget.limit = most_bytes(&plan) - 1;
        stc_plan_clear(&plan);
    }
    cr_assert(strstr(stc_status_message(refusal), "a micro-batch size of 2"), "%s",
              stc_status_message(refusal));
    EXPECT_ERROR(refusal, STC_INVALID, "in the pipeline");
    cr_assert(!plan.layout.scheduler && !plan.buckets.count && !plan.needs);
}

Test(planner, a_profile_moves_the_cut_and_leaves_the_mesh) {
    enum { LAYERS = 6 };
    const synthetic_layer layers[LAYERS] = {{1e6, 0}, {1e6, 0}, {1e6, 0},
                                            {1e6, 0}, {1e6, 0}, {1e6, 0}};
    request *r = request_for(synthetic_model(layers, LAYERS), vector_batch(STC_F32, 64, 1),
                             (stc_trainer_options){.ranks = 2, .scheduler = &stc_gpipe}, 2);
    const stc_plan *unprofiled = plan_of(r);
    cr_assert_eq(unprofiled->layout.layers_per_stage[0], 3);

    double seconds[LAYERS * STC_PHASE_COUNT];
    for (int i = 0; i < STC_COUNT(seconds); i++)
        seconds[i] = i / STC_PHASE_COUNT == LAYERS - 1 ? 5e-3 : 1e-3;
    r->options.ranks = 0;
    r->input.profile = &(stc_profile){unprofiled->layout, seconds, 1e10};
    const stc_plan *profiled = plan_of(r);
    cr_assert_eq(profiled->layout.degrees.ranks, 2);
    cr_assert_eq(profiled->layout.layers_per_stage[0], 5);
}

Test(planner, the_ranks_of_a_world_get_scratch_for_the_most_threads_and_steal_no_work) {
    request *r = transformer_request((stc_trainer_options){.ranks = 2}, 8);
    r->hardware.world_size = 2;
    r->hardware.rates.threads = 1;
    r->hardware.most_threads = 3;
    const stc_plan *plan = plan_of(r);
    cr_assert(!stc_steals_work(&plan->layout));
    cr_assert_eq(plan->placement.options.workers, 3);
}
