// Where the planner cuts.
#include "planner/planned.h"

#include <math.h>

enum { LAYERS = 9 };

static const stc_cluster two_gpus = {"h100-80gb", .gpus = 2};

// The shortest step of any cut into four stages, each planned by hand.
static double best_of_all_cuts(stc_model *model, stc_batch batch, stc_trainer_options options) {
    double best = INFINITY;
    for (int a = 1; a < LAYERS; a++) {
        for (int b = a + 1; b < LAYERS; b++) {
            for (int c = b + 1; c < LAYERS; c++) {
                stc_trainer *trainer = NULL;
                options.layers_per_stage = (int[]){a, b - a, c - b, LAYERS - c};
                options.stage_count = 4;
                EXPECT_OK(stc_trainer_plan(model, batch, &options, &two_gpus, &trainer));
                best = fmin(best, stc_trainer_layout(trainer).step_seconds);
                stc_trainer_destroy(trainer);
            }
        }
    }
    return best;
}

Test(cut, it_is_the_best_for_the_schedule_in_use) {
    const char *const schedules[] = {"interleaved", "zbv", "vhalf"};
    stc_batch batch = vector_batch(STC_F32, 6, 1);
    for (int seed = 0; seed < 3; seed++) {
        synthetic_layer layers[LAYERS] = {0};
        for (uint32_t i = 0; i < LAYERS; i++)
            layers[i].claimed_operations = 1e12 * (1 + stc_random_bits((uint64_t)seed, i) % 9);
        stc_model *model = synthetic_model(layers, LAYERS);
        stc_trainer_options options = {.ranks = 2,
                                       .scheduler = stc_scheduler_find(schedules[seed])};
        double chosen = stc_trainer_layout(planned(model, batch, options, &two_gpus)).step_seconds;
        double best = best_of_all_cuts(model, batch, options);
        cr_assert_float_eq(chosen, best, 2e-3 * best);
    }
}

// In a V, the rank with the heavy last layer also has the first stage, so that must be short.
Test(cut, a_heavy_layer_is_made_up_for_by_its_ranks_other_stage) {
    synthetic_layer layers[40] = {0};
    for (int i = 0; i < STC_COUNT(layers); i++)
        layers[i].claimed_operations = i + 1 < STC_COUNT(layers) ? 1e12 : 13e12;
    stc_cluster cluster = {"h100-80gb", .gpus = 3};
    stc_layout layout = stc_trainer_layout(planned(
        synthetic_model(layers, STC_COUNT(layers)), vector_batch(STC_F32, 48, 1),
        (stc_trainer_options){.ranks = 3, .scheduler = stc_scheduler_find("zbv")}, &cluster));
    cr_assert_lt(layout.layers_per_stage[0], layout.layers_per_stage[1]);
}

Test(cut, by_memory_the_early_stages_of_1f1b_get_fewer_layers_and_the_worst_rank_holds_less) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 8), &model));
    stc_trainer *plans[2];
    for (int lean = 0; lean < 2; lean++)
        plans[lean] = planned(model, token_batch(8, 512, 1),
                              (stc_trainer_options){.ranks = 4,
                                                    .scheduler = stc_scheduler_find("1f1b"),
                                                    .balance = lean ? STC_BALANCE_MEMORY : 0},
                              NULL);
    const int *cut = stc_trainer_layout(plans[1]).layers_per_stage;
    cr_assert_lt(cut[0], cut[3]);
    cr_assert_lt(worst_bytes(plans[1]), worst_bytes(plans[0]) * 85 / 100);
    stc_model_destroy(model);
}

// The estimate leaves some memory out, so the fastest cut that it admits is often too large.
Test(cut, one_is_found_under_every_limit_that_the_leanest_keeps_to) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 8), &model));
    stc_batch batch = token_batch(8, 512, 1);
    stc_trainer_options options = {
        .ranks = 4, .scheduler = stc_scheduler_find("zb1p"), .recompute = STC_RECOMPUTE_ALWAYS};
    stc_trainer *fastest = planned(model, batch, options, NULL);
    options.balance = STC_BALANCE_MEMORY;
    int64_t least = worst_bytes(planned(model, batch, options, NULL));
    int64_t range = worst_bytes(fastest) - least;
    cr_assert_gt(range, least / 10);
    options.balance = STC_BALANCE_COST;
    for (int part = 0; part < 5; part++) {
        options.memory_limit = least + range * part / 5;
        cr_assert_leq(worst_bytes(planned(model, batch, options, NULL)), options.memory_limit);
    }
    stc_model_destroy(model);
}

Test(cut, ranks_that_share_a_gpu_get_even_stages_though_the_last_recomputes_nothing) {
    synthetic_layer layers[12] = {0};
    for (int i = 0; i < STC_COUNT(layers); i++)
        layers[i].claimed_operations = 1e12;
    stc_trainer_options options = {.ranks = 2,
                                   .scheduler = stc_scheduler_find("1f1b"),
                                   .recompute = STC_RECOMPUTE_EXCEPT_LAST};
    stc_layout layout = stc_trainer_layout(planned(synthetic_model(layers, STC_COUNT(layers)),
                                                   vector_batch(STC_F32, 16, 1), options,
                                                   &(stc_cluster){.gpu = "h100-80gb"}));
    cr_assert_geq(layout.layers_per_stage[0], 4);
}
