// The checks of a layout's options, as a program makes them before it has a model or a batch.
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
