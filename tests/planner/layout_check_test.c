// The checks of a layout's options, as a program makes them before it has a model or a batch.
#include "planner/planned.h"
#include "support/expect.h"

#include <stagecoach/plan.h>

enum { LAYERS = 6 };

Test(layout_check, it_fills_in_the_counts_that_the_other_options_fix) {
    stc_trainer_options options = {0};
    EXPECT_OK(stc_layout_check(&options, LAYERS, 4, NULL));
    cr_assert(!options.ranks && !options.replicas);

    options = (stc_trainer_options){.scheduler = stc_scheduler_find("interleaved"),
                                    .layers_per_stage = (int[]){1, 2, 2, 1},
                                    .stage_count = 4};
    EXPECT_OK(stc_layout_check(&options, LAYERS, 6, NULL));
    cr_assert(options.ranks == 2 && options.replicas == 3);
    EXPECT_ERROR(stc_layout_check(&options, LAYERS + 1, 6, NULL), STC_INVALID,
                 ".layers_per_stage adds up to 6 layers, but this model has 7");
}

Test(layout_check, a_fixed_schedule_fixes_the_pipeline_ranks) {
    stc_schedule *schedule = NULL;
    EXPECT_OK(stc_schedule_create(stc_scheduler_find("1f1b"), 2, 4, &schedule));
    const stc_scheduler fixed = {.name = "own", .fixed = schedule};
    const struct {
        stc_trainer_options options;
        int started, replicas;
    } cases[] = {
        {{.layers_per_stage = (int[]){3, 3}, .stage_count = 2}, 0, 1},
        {{.replicas = 3}, 0, 3},
        {{0}, 4, 2},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_trainer_options options = cases[i].options;
        options.scheduler = &fixed;
        EXPECT_OK(stc_layout_check(&options, LAYERS, cases[i].started, NULL));
        cr_expect(options.ranks == 2 && options.replicas == cases[i].replicas,
                  "case %d gives %d ranks of %d replicas", i, options.ranks, options.replicas);
    }
    stc_trainer_options other = {.scheduler = &fixed, .ranks = 3};
    EXPECT_ERROR(stc_layout_check(&other, LAYERS, 0, NULL), STC_INVALID,
                 "has rows for 2 ranks, but .ranks is 3");
    stc_schedule_destroy(schedule);
}

Test(layout_check, tp_and_cp_count_among_the_ranks_and_cp_among_those_that_shard) {
    stc_trainer_options options = {.ranks = 2,
                                   .tensor_parallel = 2,
                                   .context_parallel = 3,
                                   .sharding = {STC_SHARD_HYBRID, .shard_size = 6}};
    EXPECT_OK(stc_layout_check(&options, LAYERS, 24, NULL));
    cr_assert_eq(options.replicas, 2);
    options.sharding.shard_size = 4;
    EXPECT_ERROR(stc_layout_check(&options, LAYERS, 24, NULL), STC_INVALID,
                 ".shard_size 4 does not divide .replicas 2 times .context_parallel 3");
}

// With 12 heads of 4 entries.
static stc_model *placed_model(void) {
    stc_model *model = synthetic_model((synthetic_layer[LAYERS]){0}, LAYERS);
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 48, 8),
                            (stc_parameter_options){.placement = {STC_AXIS_TP, .head_size = 4}},
                            "heads");
    return model;
}

Test(layout_check, degrees_that_do_not_fit_are_refused_with_those_that_would) {
    const stc_sharding exact = {.exact = true};
    const struct {
        stc_trainer_options options;
        int started;
        const char *message;
    } cases[] = {
        {{.tensor_parallel = 5}, 0, "divisor is 12; use .tensor_parallel 1, 2, 3, 4, 6 or 12"},
        {{.tensor_parallel = 5, .sharding = exact}, 0, "use .tensor_parallel 1, 2 or 4"},
        {{.tensor_parallel = 2, .context_parallel = 4, .sharding = exact},
         0,
         "4 slices, which .tensor_parallel 2 .context_parallel 4 does not divide; make "
         ".tensor_parallel times .context_parallel 1, 2 or 4"},
        {{.tensor_parallel = 3}, 16, "start a multiple of 3, or use .tensor_parallel 1, 2 or 4"},
        {{.tensor_parallel = 2, .context_parallel = 4}, 12, "use .context_parallel 1, 2, 3 or 6"},
        {{.ranks = 4, .tensor_parallel = 2}, 12, "multiple of 8, or use .ranks 1, 2, 3 or 6"},
        {{.ranks = 2, .replicas = 2}, 12, "or use .replicas 6, or .tensor_parallel 3"},
        {{.ranks = 3, .replicas = 2, .tensor_parallel = 2}, 8, "out, or use .ranks 2"},
        {{.ranks = 4096, .replicas = 4096, .context_parallel = 4096}, 0, "that a run may have"},
    };
    stc_model *model = placed_model();
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_trainer_options options = cases[i].options;
        EXPECT_ERROR(stc_layout_check_model(&options, model, cases[i].started, NULL), STC_INVALID,
                     cases[i].message);
        stc_cluster cluster = {"h100-80gb", .gpus = cases[i].started};
        stc_trainer *trainer = NULL;
        EXPECT_ERROR(
            try_plan(model, vector_batch(STC_F32, 4, 1), cases[i].options, &cluster, &trainer),
            STC_INVALID, cases[i].message);
    }
    stc_trainer_options options = cases[0].options;
    EXPECT_ERROR(stc_layout_check_model(&options, model, 0,
                                        &(stc_layout_wording){.tensor_parallel = "--tp"}),
                 STC_INVALID, "; use --tp 1, 2, 3");
}

Test(layout_check, replicas_stay_open_only_where_tp_or_cp_may_take_their_ranks) {
    stc_model *placed = placed_model(), *plain = synthetic_model((synthetic_layer[2]){0}, 2);
    for (int i = 0; i < 3; i++) {
        stc_trainer_options options = {
            .ranks = 2, .tensor_parallel = i == 2 ? 2 : 0, .context_parallel = i == 2};
        EXPECT_OK(stc_layout_check_model(&options, i == 1 ? plain : placed, 8, NULL));
        cr_expect_eq(options.replicas, ((int[]){0, 4, 2})[i]);
    }
}

Test(layout_check, a_model_that_has_no_use_for_tp_refuses_it) {
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(try_plan(synthetic_model((synthetic_layer[2]){0}, 2), vector_batch(STC_F32, 4, 1),
                          (stc_trainer_options){.tensor_parallel = 2}, NULL, &trainer),
                 STC_INVALID, "no parameter of this model declares a placement");
}
