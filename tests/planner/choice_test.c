// What the planner chooses, and what it says when nothing fits.
#include "planner/planned.h"
#include "support/cores.h"
#include "support/grid.h"

#include <stdlib.h>
#include <string.h>

static const char small_gpt2[] = "{\"model_type\": \"gpt2\", \"n_layer\": 4, \"n_embd\": 384, "
                                 "\"n_head\": 6, \"vocab_size\": 4096, \"n_positions\": 256}";

static const char llama_8b[] =
    "{\"model_type\": \"llama\", \"num_hidden_layers\": 32, \"hidden_size\": 4096, "
    "\"intermediate_size\": 14336, \"num_attention_heads\": 32, \"num_key_value_heads\": 8, "
    "\"vocab_size\": 128256, \"max_position_embeddings\": 8192}";

static const stc_precision narrow = {.parameters = STC_BF16};

// Two cores would not show it, since there a rank that waits works as the other's second thread.
Test(choice, cores_become_a_pipeline_only_with_enough_micro_batches) {
    pretend_cores(4);
    for (int64_t rows = 1; rows <= 16; rows += 15) {
        stc_layout layout =
            stc_trainer_layout(planned(configured_model(small_gpt2), language_batch(rows, 64),
                                       (stc_trainer_options){0}, NULL));
        cr_assert(layout.ranks == (rows > 1 ? 4 : 1) && layout.ranks * layout.threads == 4);
    }
}

Test(choice, two_ranks_with_one_micro_batch_are_forecast_to_gain_by_lending_their_cores) {
    pretend_cores(2);
    double seconds[2];
    for (int i = 0; i < 2; i++)
        seconds[i] =
            stc_trainer_layout(planned(configured_model(small_gpt2), language_batch(1, 256),
                                       (stc_trainer_options){.ranks = 1 + i, .threads = 1}, NULL))
                .step_seconds;
    cr_assert(seconds[1] < 0.75 * seconds[0] && seconds[1] > 0.5 * seconds[0], "%g s against %g s",
              seconds[1], seconds[0]);
}

Test(choice, no_layout_that_a_user_could_ask_for_is_clearly_faster_than_the_one_chosen) {
    stc_model *model = configured_model(small_gpt2);
    stc_batch batch = language_batch(16, 256);
    const stc_cluster cluster = {"l40s-48gb", .gpus = 2, .nodes = 2};
    stc_trainer_options open = {.memory_limit = (75 + 32) << 20}; // with cuBLASLt's workspace
    stc_trainer *chosen = planned(model, batch, open, &cluster);
    cr_assert_leq(worst_bytes(chosen), open.memory_limit);
    int fitting = 0, refused = 0;
    for (int variant = 0; variant < 3 * 3 * 2 * 2; variant++) {
        stc_trainer_options fixed = open;
        fixed.ranks = 1 << variant % 3;
        fixed.scheduler = stc_scheduler_at(variant / 3 % 3 * 2);
        fixed.recompute = variant / 9 % 2 ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER;
        fixed.sharding.strategy = variant / 18 ? STC_SHARD_FULL : STC_SHARD_GRAD_OP;
        fixed.memory_limit = 0;
        stc_trainer *other = planned(model, batch, fixed, &cluster);
        if (worst_bytes(other) > open.memory_limit) {
            refused++;
            continue;
        }
        fitting++;
        cr_assert_leq(stc_trainer_layout(chosen).step_seconds,
                      1.05 * stc_trainer_layout(other).step_seconds, "variant %d", variant);
    }
    cr_assert(fitting > 0 && refused > 0, "%d fit, and %d do not", fitting, refused);
}

Test(choice, a_plan_is_the_one_that_creation_follows_and_it_cannot_run) {
    stc_model *model = NULL;
    EXPECT_OK(net_model(transformer(STC_F32, 4), &model));
    stc_batch batch = token_batch(8, 32, 1);
    stc_trainer_options options = {.ranks = 2, .optimizer = stc_adamw(0.01)};
    options.memory_limit = worst_bytes(planned(model, batch, options, NULL)) * 9 / 10;
    stc_trainer *plan = planned(model, batch, options, NULL), *real = NULL;
    EXPECT_OK(stc_trainer_create(model, batch, &options, &real));
    EXPECT_OK(stc_trainer_step(real, batch, NULL));
    cr_assert_eq(stc_trainer_layout(plan).scheduler, stc_trainer_layout(real).scheduler);
    for (int rank = 0; rank < 2; rank++) {
        cr_assert_eq(stc_trainer_memory(plan, rank).planned_bytes,
                     stc_trainer_memory(real, rank).peak_bytes);
        cr_assert_eq(stc_trainer_memory(plan, rank).peak_bytes, 0);
    }
    float weight = 0;
    EXPECT_ERROR(stc_trainer_step(plan, batch, NULL), STC_INVALID, "was only planned");
    EXPECT_ERROR(stc_trainer_read_weights(plan, (stc_parameter){1}, 0, 1, &weight), STC_INVALID,
                 "was only planned");
    stc_trainer_destroy(real);
    stc_model_destroy(model);
}

Test(choice, a_slow_network_is_crossed_by_the_pipeline_and_not_by_the_replicas) {
    stc_model *model = configured_model(llama_8b);
    stc_cluster cluster = {"h100-80gb", .gpus = 8, .nodes = 2, .network_bandwidth = 1e9};
    stc_layout layout = stc_trainer_layout(planned(
        model, language_batch(32, 2048), (stc_trainer_options){.precision = narrow}, &cluster));
    cr_assert(layout.ranks >= 2 && layout.ranks * layout.replicas == 16);
    cr_assert_eq(layout.device, STC_CUDA);

    // About six operations for each parameter and token, at under the GPUs' peak.
    double least_seconds = 6 * 7.5e9 * 32 * 2048 / (16 * 989e12);
    cr_assert(layout.step_seconds > least_seconds && layout.step_seconds < 6 * least_seconds);
    cr_assert(layout.bubble > 0 && layout.bubble < 0.5);
}

Test(choice, what_cannot_fit_is_refused_with_the_shortfall_and_options_that_do_fit) {
    stc_model *model = configured_model(small_gpt2);
    stc_batch batch = language_batch(16, 256);
    stc_trainer_options options = {.ranks = 2,
                                   .micro_batch_rows = 2,
                                   .scheduler = stc_scheduler_find("gpipe"),
                                   .recompute = STC_RECOMPUTE_NEVER};
    int64_t needed = worst_bytes(planned(model, batch, options, NULL));
    options.memory_limit = needed / 2;
    stc_trainer *trainer = NULL;
    stc_status refusal = try_plan(model, batch, options, NULL, &trainer);
    const char *message = stc_status_message(refusal);
    cr_assert(strstr(message,
                     " MiB too little. It would fit with recompute except-last, or with schedule "),
              "%s", message);
    stc_status_free(refusal);
    options.recompute = STC_RECOMPUTE_EXCEPT_LAST;
    cr_assert_leq(worst_bytes(planned(model, batch, options, NULL)), options.memory_limit);
}

Test(choice, a_model_too_large_for_its_gpus_is_told_to_offload_or_how_many_it_needs) {
    stc_model *model = configured_model(llama_8b);
    stc_trainer_options options = {.precision = narrow};
    stc_trainer *trainer = NULL;
    stc_status refusal = try_plan(model, language_batch(8, 512), options,
                                  &(stc_cluster){.gpu = "h100-80gb"}, &trainer);
    const char *message = stc_status_message(refusal);
    cr_assert(strstr(message, "the GPU has room for 75 GiB") &&
                  strstr(message, "with the optimizer offloaded, or with 2 GPUs"),
              "%s", message);
    stc_status_free(refusal);
    EXPECT_ERROR(
        try_plan(model, language_batch(8, 512), options, &(stc_cluster){.gpu = "h100"}, &trainer),
        STC_INVALID, "'h100' is no known kind of GPU; there are a100-80gb, ");
}

static const char deep_gpt2[] = "{\"model_type\": \"gpt2\", \"n_layer\": 15, \"n_embd\": 64, "
                                "\"n_head\": 2, \"vocab_size\": 256, \"n_positions\": 256}";

static const stc_cluster four_gpus = {"h100-80gb", .gpus = 4};

// What the refusal says that the worst rank needs, under a limit.
static double refused_bytes(stc_model *model, int64_t rows, stc_trainer_options options,
                            double limit, bool estimated) {
    stc_trainer *trainer = NULL;
    options.memory_limit = (int64_t)limit;
    stc_status refusal = try_plan(model, language_batch(rows, 256), options, &four_gpus, &trainer);
    const char *message = stc_status_message(refusal), *needs = strstr(message, " needs ");
    cr_assert(needs && !strstr(message, "by an estimate: ") == !estimated, "%s", message);
    char *unit = NULL;
    double amount = strtod(needs + strlen(" needs "), &unit);
    amount *= unit[1] == 'G' ? 0x1p30 : 0x1p20;
    stc_status_free(refusal);
    return amount;
}

Test(choice, a_long_step_is_refused_from_a_short_plan_with_the_figures_of_the_long_one) {
    const char *const schedules[] = {"1f1b", "zb1p", "interleaved", "zbv", "vhalf"};
    stc_model *model = configured_model(deep_gpt2);
    for (int i = 0; i < STC_COUNT(schedules); i = grid_next(i)) {
        bool halved = i >= 2;
        stc_trainer_options options = {.ranks = 4,
                                       .scheduler = stc_scheduler_find(schedules[i]),
                                       .layers_per_stage = halved ? (int[]){3, 5, 4, 4, 2, 6, 4, 4}
                                                                  : (int[]){6, 10, 9, 7},
                                       .stage_count = halved ? 8 : 4,
                                       .recompute = STC_RECOMPUTE_NEVER};
        stc_trainer *whole = planned(model, language_batch(131, 256), options, &four_gpus);
        double needed = (double)worst_bytes(whole);
        cr_assert_float_eq(refused_bytes(model, 131, options, 0.99 * needed, false), needed,
                           1e-3 * needed, "%s", schedules[i]);
    }
}

// GPipe holds all its micro-batches, so no short plan stands for it.
Test(choice, a_long_step_of_gpipe_that_is_far_from_fitting_is_refused_without_its_real_plan,
     .disabled = RACE_STRIDE > 1) { // it has one thread
    stc_model *model = configured_model(deep_gpt2);
    stc_trainer_options options = {.ranks = 4,
                                   .scheduler = stc_scheduler_find("gpipe"),
                                   .layers_per_stage = (int[]){8, 8, 8, 8},
                                   .stage_count = 4,
                                   .recompute = STC_RECOMPUTE_NEVER};
    double few = (double)worst_bytes(planned(model, language_batch(8, 256), options, &four_gpus));
    double more = (double)worst_bytes(planned(model, language_batch(16, 256), options, &four_gpus));
    double expected = few + (more - few) * (1040 - 8) / 8;
    cr_assert_float_eq(refused_bytes(model, 1040, options, 0.7 * expected, true), expected,
                       0.05 * expected);
}

static void normalize_rows(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)tuple;
    stc_value ones = stc_fill(g, STC_TYPE(STC_F32, 3), 1);
    stc_value y = stc_batch_norm(g, stc_batch_input(g, "x"), ones, ones,
                                 *(const stc_running_moments *)data, 1e-3);
    stc_add_loss(g, "sum", stc_sum(g, y), STC_PER_ROW, NULL);
}

// Batch norm refuses a micro-batch of one row, which the advice comes to try.
Test(choice, a_micro_batch_size_that_the_model_refuses_is_only_no_remedy) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_type channels = STC_TYPE(STC_F32, 3);
    stc_parameter_options buffer = {.buffer = true};
    stc_running_moments running = {
        .mean = stc_model_add_parameter(model, channels, buffer, "mean"),
        .variance = stc_model_add_parameter(model, channels, buffer, "variance")};
    stc_model_add_layer(model, normalize_rows, &running, sizeof running, "norm");
    stc_batch batch = {&(stc_batch_tensor){.name = "x", .type = STC_TYPE(STC_F32, 8, 3)}, 1};
    stc_trainer_options options = {.micro_batch_rows = 4, .memory_limit = 64};
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(try_plan(model, batch, options, NULL, &trainer), STC_INVALID,
                 "its memory limit is");
    stc_model_destroy(model);
}
