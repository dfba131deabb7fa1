// The planner's choice of tp, cp and hybrid sharding.
#include "planner/planned.h"

#include "collectives/group.h"
#include "support/cores.h"
#include "support/grid.h"

#include <stdio.h>

static stc_model *llama(int blocks, int width, int mlp, int heads, int key_heads, int vocabulary) {
    char config[512];
    snprintf(config, sizeof config,
             "{\"model_type\": \"llama\", \"num_hidden_layers\": %d, \"hidden_size\": %d, "
             "\"intermediate_size\": %d, \"num_attention_heads\": %d, \"num_key_value_heads\": %d, "
             "\"vocab_size\": %d, \"max_position_embeddings\": 131072}",
             blocks, width, mlp, heads, key_heads, vocabulary);
    return configured_model(config);
}

static stc_model *wide_llama(int key_heads) {
    return llama(2, 4096, 14336, 32, key_heads, 4096);
}

static stc_layout layout_on(stc_cluster cluster, stc_model *model, stc_batch batch,
                            stc_trainer_options options) {
    cluster.gpu = "h100-80gb";
    options.precision.parameters = STC_BF16;
    return stc_trainer_layout(planned(model, batch, options, &cluster));
}

static int within(stc_layout layout) {
    return layout.tensor_parallel * layout.context_parallel;
}

static const stc_cluster one_node = {.gpus = 4};

Test(partitioning, one_row_is_divided_among_all_gpus_as_fast_as_any_degrees_that_could_be_given) {
    stc_model *model = wide_llama(8);
    stc_batch row = language_batch(1, 8192);
    stc_layout chosen = layout_on(one_node, model, row, (stc_trainer_options){0});
    cr_assert_eq(within(chosen), 4);
    for (int tp = 1; tp <= 4; tp *= 2) {
        for (int cp = 1; tp * cp <= 4; cp *= 2) {
            stc_layout given =
                layout_on(one_node, model, row,
                          (stc_trainer_options){.tensor_parallel = tp, .context_parallel = cp});
            cr_assert(given.tensor_parallel == tp && given.context_parallel == cp);
            cr_expect_leq(chosen.step_seconds, given.step_seconds, "tp %d and cp %d", tp, cp);
        }
    }
}

Test(partitioning, neither_is_chosen_for_many_rows_or_given_replicas_or_in_one_process) {
    stc_model *model = wide_llama(8);
    stc_batch row = language_batch(1, 8192);
    const stc_trainer_options open = {0};
    cr_expect_eq(within(layout_on(one_node, model, language_batch(64, 8192), open)), 1);
    cr_expect_eq(within(layout_on(one_node, model, row, (stc_trainer_options){.replicas = 1})), 1);
    pretend_cores(4);
    stc_model *small = llama(2, 512, 1024, 8, 8, 256);
    cr_expect_eq(within(stc_trainer_layout(planned(small, language_batch(1, 512), open, NULL))), 1);
}

Test(partitioning, given_the_pipeline_the_replicas_are_what_the_world_leaves_if_that_fits) {
    stc_model *model = wide_llama(8);
    stc_batch row = language_batch(1, 65536);
    stc_trainer_options options = {.ranks = 1};
    cr_expect_eq(layout_on(one_node, model, row, options).replicas, 4);
    options.context_parallel = 1;
    cr_expect_eq(layout_on(one_node, model, row, options).tensor_parallel, 4);
    options = (stc_trainer_options){.ranks = 1, .memory_limit = (int64_t)7 << 30};
    cr_expect_gt(within(layout_on(one_node, model, row, options)), 1);
}

// The network is as fast as the links, so only the rule keeps tp from crossing it.
Test(partitioning, tp_stays_in_a_node_and_evaluation_takes_no_cp) {
    stc_trainer_options options = {.purpose = STC_EVALUATE};
    stc_layout layout = layout_on((stc_cluster){.gpus = 2, .nodes = 2, .network_bandwidth = 450e9},
                                  wide_llama(8), language_batch(1, 8192), options);
    cr_assert(layout.tensor_parallel == 2 && layout.context_parallel == 1);
}

// With one key head tp is 1. Of 6 ranks, only a cp of 2 divides the 32 heads.
Test(partitioning, degrees_that_the_model_refuses_are_passed_over) {
    stc_layout layout = layout_on((stc_cluster){.gpus = 6}, wide_llama(1), language_batch(1, 8192),
                                  (stc_trainer_options){0});
    cr_assert(layout.tensor_parallel == 1 && layout.context_parallel == 2);
}

Test(partitioning, a_row_that_fits_only_divided_is_divided_or_else_told_so) {
    stc_model *model = wide_llama(8);
    stc_batch rows = language_batch(4, 65536);
    stc_trainer_options options = {.memory_limit = (int64_t)7 << 30};
    cr_assert_gt(within(layout_on(one_node, model, rows, options)), 1);
    options.replicas = 4;
    options.precision.parameters = STC_BF16;
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(try_plan(model, rows, options, &(stc_cluster){"h100-80gb", .gpus = 4}, &trainer),
                 STC_INVALID, "with 4 GPUs, as 1 in the pipeline by ");
}

Test(partitioning, shards_stay_in_a_node_where_the_network_is_slow_and_whole_weights_do_not_fit) {
    stc_cluster cluster = {.gpus = 8, .nodes = 2, .network_bandwidth = 2e9};
    stc_trainer_options options = {.ranks = 1, .replicas = 16, .memory_limit = (int64_t)12 << 30};
    stc_model *model = llama(12, 4096, 14336, 32, 8, 4096);
    stc_batch batch = language_batch(128, 1024);
    stc_layout chosen = layout_on(cluster, model, batch, options);
    cr_assert(chosen.sharding.strategy == STC_SHARD_HYBRID && chosen.sharding.shard_size == 8);
    options.sharding.strategy = STC_SHARD_FULL;
    cr_assert_lt(chosen.step_seconds, layout_on(cluster, model, batch, options).step_seconds / 2);
}

static void add_coordinate(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data, (void)tuple;
    stc_add_loss(graph, "replica",
                 stc_cast(graph, stc_mesh_coordinate(graph, STC_AXIS_DP), STC_F32), STC_PER_ROW,
                 NULL);
}

Test(partitioning, replicas_that_a_layer_depends_on_are_not_the_planners_to_change) {
    pretend_cores(16);
    for (int depends = 0; depends < 2; depends++) {
        stc_model *model = llama(1, 64, 128, 4, 4, 64);
        if (depends)
            stc_model_add_layer(model, add_coordinate, NULL, 0, "coordinate");
        stc_trainer_options exact = {.sharding.exact = true};
        stc_trainer *trainer = planned(model, language_batch(64, 64), exact, NULL);
        cr_expect_eq(stc_trainer_layout(trainer).replicas == 1, depends);
        stc_layout layout = layout_on(one_node, model, language_batch(1, 32768),
                                      (stc_trainer_options){.ranks = 2, .context_parallel = 1});
        cr_expect_eq(layout.replicas == 2, depends);
    }
}

typedef struct world_case {
    stc_model *model;
    stc_batch batch;
    stc_trainer_options options;
    stc_layout layout;
    double losses[2];
} world_case;

static stc_status step_and_evaluate(stc_group *world, void *context) {
    world_case *c = context;
    stc_trainer_options options = c->options;
    options.world = world;
    options.threads = 1;
    options.optimizer = stc_adamw(0.01);
    stc_trainer *trainer = NULL;
    stc_result step = {0}, after = {0};
    STC_TRY(stc_trainer_create(c->model, c->batch, &options, &trainer));
    stc_status status = stc_trainer_step(trainer, c->batch, &step);
    if (!status)
        status = stc_trainer_evaluate(trainer, c->batch, &after);
    if (stc_group_rank(world) == 0) {
        c->layout = stc_trainer_layout(trainer);
        c->losses[0] = step.loss;
        c->losses[1] = after.loss;
    }
    stc_trainer_destroy(trainer);
    return status;
}

Test(partitioning, a_world_trains_with_the_degrees_that_it_chose_also_under_a_profile) {
    enum { LENGTH = 128 };
    static int32_t tokens[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        tokens[i] = i * 7 % 64;
    stc_batch_tensor tensors[] = {{STC_INPUT_IDS, STC_TYPE(STC_I32, 1, LENGTH), tokens, 0},
                                  {STC_TARGETS, STC_TYPE(STC_I32, 1, LENGTH), tokens, 0}};
    world_case alone = {.model = llama(1, 128, 256, 4, 4, 64),
                        .batch = {tensors, 2},
                        .options.sharding.exact = true};
    EXPECT_OK(step_and_evaluate(NULL, &alone));
    for (int profile = 0; profile < 2; profile++) {
        world_case c = alone;
        c.options.balance = profile ? STC_BALANCE_PROFILE : STC_BALANCE_COST;
        EXPECT_OK(stc_run_ranks(2, 60, step_and_evaluate, &c));
        cr_assert_eq(within(c.layout), 2);
        for (int i = 0; i < 2; i++)
            cr_expect_float_eq(c.losses[i], alone.losses[i], 1e-6 * alone.losses[i]);
    }
}

typedef struct nodes_case {
    stc_model *model;
    stc_batch batch;
    int local_ranks[4];
    int tp;
} nodes_case;

static stc_status plan_on_nodes(stc_group *world, void *context) {
    nodes_case *c = context;
    world->local_rank = c->local_ranks[stc_group_rank(world)];
    stc_trainer_options options = {.purpose = STC_EVALUATE, .world = world, .threads = 1};
    stc_trainer *trainer = NULL;
    STC_TRY(stc_trainer_plan(c->model, c->batch, &options, NULL, &trainer));
    if (stc_group_rank(world) == 0)
        c->tp = stc_trainer_layout(trainer).tensor_parallel;
    stc_trainer_destroy(trainer);
    return STC_OK;
}

Test(partitioning, tp_stays_in_a_node_however_a_launcher_deals_out_the_ranks) {
    const nodes_case cases[] = {{.local_ranks = {0, 1, 2, 3}, .tp = 4},
                                {.local_ranks = {0, 1, 0, 1}, .tp = 2},
                                {.local_ranks = {0, 0, 1, 1}, .tp = 1},
                                {.local_ranks = {0, 0, 1, 0}, .tp = 1}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        nodes_case c = cases[i];
        c.model = llama(2, 1024, 4096, 8, 8, 256);
        c.batch = language_batch(1, 512);
        EXPECT_OK(stc_run_ranks(4, 60, plan_on_nodes, &c));
        cr_expect_eq(c.tp, cases[i].tp, "case %d has tp %d", i, c.tp);
    }
}

// These take seconds on one thread, and reach no code that the others do not.
Test(partitioning, llama_405b_is_forecast_a_step_under_54_seconds_on_2048_gpus,
     .disabled = GRID_STRIDE > 1) {
    stc_layout layout =
        layout_on((stc_cluster){.gpus = 8, .nodes = 256}, llama(126, 16384, 53248, 128, 8, 128256),
                  language_batch(2048, 8192), (stc_trainer_options){0});
    double matmuls = 6 * 403.7e9 * 8192 / (0.45 * 989e12); // of one row, as each GPU has
    cr_assert(layout.step_seconds > matmuls && layout.step_seconds < 54, "%g s",
              layout.step_seconds);
}

Test(partitioning, llama_70b_fits_on_64_gpus_with_rows_of_131072, .disabled = GRID_STRIDE > 1) {
    stc_layout layout =
        layout_on((stc_cluster){.gpus = 8, .nodes = 8}, llama(80, 8192, 28672, 64, 8, 128256),
                  language_batch(64, 131072), (stc_trainer_options){0});
    cr_assert_eq(layout.ranks * layout.replicas * within(layout), 64);
    cr_assert_gt(within(layout), 1);
}
