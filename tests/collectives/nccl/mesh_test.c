// A trainer's mesh over NCCL: what it connects, and that its axes work together.
#include "collectives/group.h"
#include "collectives/nccl/standin.h"
#include "models/small.h"
#include "support/grid.h"
#include "support/samples.h"

#include <math.h>

SCRATCH_SUITE(nccl_mesh);

enum { STEPS = 2, MOST_RANKS = 16, MOST_PARAMETERS = 64 };

typedef struct mesh_run {
    const stc_language_model *model;
    stc_trainer_options options;
    int node_size; // 0 puts all ranks on one

    stc_batch batch, short_batch;
    stc_result results[STEPS], evaluation;
    stc_tensor weights[MOST_PARAMETERS];
    int64_t connections_in_passes;
} mesh_run;

static stc_language_model open_llama(int blocks) {
    char changes[512];
    snprintf(changes, sizeof changes,
             WITH_DROPOUT ", \"num_attention_heads\": 4, \"num_key_value_heads\": 4, "
                          "\"head_dim\": 4, \"intermediate_size\": 12, \"num_hidden_layers\": %d",
             blocks);
    stc_language_model model;
    EXPECT_OK(open_small("llama", changes, NULL, &model));
    return model;
}

static mesh_run on_mesh(const stc_language_model *model, int pp, int dp, int cp, int tp) {
    mesh_run run = {.model = model,
                    .options = {.device = STC_CUDA,
                                .ranks = pp,
                                .replicas = dp,
                                .context_parallel = cp,
                                .tensor_parallel = tp,
                                .micro_batch_rows = 1,
                                .scheduler = stc_scheduler_find("1f1b"),
                                .sharding.strategy = STC_SHARD_NONE,
                                .optimizer = stc_sgd(0.5)},
                    .batch = ragged_batch(5, (int32_t[]){5, 1, 4, 5, 2}, 5),
                    .short_batch = ragged_batch(2, (int32_t[]){3, 2}, 3)};
    run.options.optimizer.clip = 0.2;
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        run.weights[i] =
            lasting_tensor(stc_model_parameter(model->model, (stc_parameter){i + 1})->type);
    return run;
}

// No rank goes on before all have counted.
static stc_status count_connections(stc_group *world, int64_t *out_count) {
    if (!world)
        return STC_OK;
    STC_TRY(stc_group_barrier(world));
    *out_count = standin_nccl_count().connections;
    return stc_group_barrier(world);
}

static stc_status take_steps(mesh_run *run, stc_trainer *trainer, stc_group *world) {
    bool first = stc_group_rank(world) == 0;
    int64_t before = 0, after = 0;
    STC_TRY(count_connections(world, &before));
    for (int step = 0; step < STEPS; step++)
        STC_TRY(stc_trainer_step(trainer, run->batch, first ? &run->results[step] : NULL));
    STC_TRY(count_connections(world, &after));
    if (first)
        run->connections_in_passes += after - before;
    for (int i = 0; i < stc_model_parameter_count(run->model->model); i++)
        STC_TRY(stc_trainer_read_weights(trainer, (stc_parameter){i + 1}, 0,
                                         stc_type_elements(run->weights[i].type),
                                         first ? run->weights[i].data : NULL));
    return STC_OK;
}

// It is of another shape, so its collectives have other sizes.
static stc_status evaluate(mesh_run *run, stc_trainer *trainer, stc_group *world) {
    bool first = stc_group_rank(world) == 0;
    int64_t before = 0, after = 0;
    STC_TRY(stc_trainer_prepare(trainer, STC_EVALUATE, run->short_batch));
    STC_TRY(count_connections(world, &before));
    STC_TRY(stc_trainer_evaluate(trainer, run->short_batch, first ? &run->evaluation : NULL));
    STC_TRY(count_connections(world, &after));
    if (first)
        run->connections_in_passes += after - before;
    return STC_OK;
}

static stc_status run_rank(stc_group *world, void *context) {
    mesh_run *run = context;
    int rank = stc_group_rank(world);
    stc_trainer_options options = run->options;
    options.world = world;
    options.gpus = &rank;
    options.gpu_count = 1;
    if (world && run->node_size)
        world->local_rank = rank % run->node_size;
    stc_trainer *trainer = NULL;
    STC_TRY(stc_trainer_create(run->model->model, run->batch, &options, &trainer));
    stc_status status = options.purpose == STC_TRAIN ? take_steps(run, trainer, world) : STC_OK;
    if (!status)
        status = evaluate(run, trainer, world);
    stc_trainer_destroy(trainer);
    return status;
}

// Gives what the run has added to the stand-in's counts.
static standin_nccl_counts over_nccl(mesh_run *run, uint64_t seed) {
    const stc_trainer_options *o = &run->options;
    standin_reset((standin_options){.gpus = MOST_RANKS, .seed = seed});
    standin_nccl_counts before = standin_nccl_count();
    EXPECT_OK(stc_run_ranks(o->ranks * o->replicas * o->context_parallel * o->tensor_parallel, 120,
                            run_rank, run));
    cr_assert(!standin_violation(), "%s", standin_violation());
    cr_expect_eq(run->connections_in_passes, 0);
    standin_nccl_counts after = standin_nccl_count();
    after.communicators_made -= before.communicators_made;
    after.edges -= before.edges;
    after.reused_edges -= before.reused_edges;
    after.sums -= before.sums;
    after.gathers -= before.gathers;
    return after;
}

static void on_one_gpu(mesh_run *run) {
    standin_reset((standin_options){0});
    EXPECT_OK(run_rank(NULL, run));
}

static void expect_same_run(const mesh_run *actual, const mesh_run *expected, double tolerance) {
    for (int step = 0; step < STEPS; step++) {
        const stc_result *a = &actual->results[step], *b = &expected->results[step];
        cr_expect_leq(fabs(a->loss - b->loss), tolerance * b->loss);
        cr_expect_leq(fabs(a->gradient_norm - b->gradient_norm), tolerance * b->gradient_norm);
    }
    cr_expect_leq(fabs(actual->evaluation.loss - expected->evaluation.loss),
                  tolerance * expected->evaluation.loss);
    for (int i = 0; i < stc_model_parameter_count(actual->model->model); i++)
        expect_close(&actual->weights[i], &expected->weights[i], tolerance, "a weight");
}

// A pair of ranks that exchange both ways has four edges, since each counts its own sides.
static void expect_connections(mesh_run *run, int communicators, int pairs) {
    standin_nccl_counts counts = over_nccl(run, 0);
    cr_expect_eq(counts.communicators_made, communicators, "it makes %d communicators, not %d",
                 (int)counts.communicators_made, communicators);
    cr_expect_eq(counts.edges, 4L * pairs, "it has %d edges, not %d", (int)counts.edges, 4 * pairs);
    cr_expect_eq(counts.reused_edges, counts.edges, "an edge carries nothing");
}

// Eight replicas are 28 pairs.
Test(nccl_mesh, replicas_connect_only_to_those_that_they_reduce_with) {
    stc_language_model model = open_llama(1);
    mesh_run one = on_mesh(&model, 1, 1, 1, 1);
    on_one_gpu(&one);

    // Four shard groups of two, and two groups of four across them.
    mesh_run hybrid = on_mesh(&model, 1, 8, 1, 1);
    hybrid.options.sharding = (stc_sharding){.strategy = STC_SHARD_HYBRID, .shard_size = 2};
    expect_connections(&hybrid, 8 * 3, 4 * 1 + 2 * 6);
    expect_same_run(&hybrid, &one, 1e-5);

    // Two nodes of four, and four pairs between them. The third communicator gathers.
    mesh_run full = on_mesh(&model, 1, 8, 1, 1);
    full.options.sharding.strategy = STC_SHARD_FULL;
    full.options.precision.reduction = STC_BF16;
    full.node_size = 4;
    expect_connections(&full, 8 * 3, 2 * 6 + 4 * 1);
    expect_same_run(&full, &one, 0x1p-7);
    stc_language_model_close(&model);
}

// Of the 15 pairs, five are neighbours, and four more meet for the gradient norm.
Test(nccl_mesh, a_pipeline_rank_connects_to_its_neighbours_and_to_the_first) {
    stc_language_model model = open_llama(2);
    mesh_run run = on_mesh(&model, 6, 1, 1, 1);
    expect_connections(&run, 6, 5 + 4);
    stc_language_model_close(&model);
}

Test(nccl_mesh, an_evaluation_connects_nothing_for_gradients) {
    stc_language_model model = open_llama(1);
    mesh_run run = on_mesh(&model, 2, 2, 1, 1);
    run.options.purpose = STC_EVALUATE;
    standin_nccl_counts counts = over_nccl(&run, 0);
    cr_expect_eq(counts.communicators_made, 4, "each rank has one, for its pipeline");
    cr_expect_eq(counts.edges, 4, "each has one side of one edge");
    stc_language_model_close(&model);
}

// Each of the two groups of a rank has one more to warm up.
Test(nccl_mesh, the_norm_is_nccls_own_sum_along_the_groups_that_gather) {
    stc_language_model model = open_llama(1);
    mesh_run threads = on_mesh(&model, 1, 4, 1, 1), apart = on_mesh(&model, 1, 4, 1, 1);
    threads.options.sharding = apart.options.sharding =
        (stc_sharding){.strategy = STC_SHARD_HYBRID, .shard_size = 2};
    on_one_gpu(&threads);
    cr_expect_eq(over_nccl(&apart, 1).sums, 4L * 2 * (STEPS + 1));
    expect_same_run(&apart, &threads, 0);
    stc_language_model_close(&model);
}

// Odd seeds are drivers that run one of NCCL's kernels at a time.
Test(nccl_mesh, all_four_axes_on_16_gpus_give_the_bits_of_one_under_exact) {
    stc_language_model model = open_llama(1);
    mesh_run one = on_mesh(&model, 1, 1, 1, 1), all = on_mesh(&model, 2, 2, 2, 2);
    one.options.sharding = all.options.sharding =
        (stc_sharding){.strategy = STC_SHARD_FULL, .exact = true};
    all.node_size = 4;
    on_one_gpu(&one);
    over_nccl(&all, 1);
    expect_same_run(&all, &one, 0);
    stc_language_model_close(&model);
}

Test(nccl_mesh, a_layers_collectives_are_warmed_up_and_run_under_every_schedule) {
    stc_language_model model = open_llama(2);
    mesh_run one = on_mesh(&model, 1, 1, 1, 1);
    on_one_gpu(&one);
    for (int index = 0; index < SCHEDULERS; index = grid_next(index)) {
        bool by_tensor = index % 2;
        mesh_run run = on_mesh(&model, 2, 1, by_tensor ? 1 : 2, by_tensor ? 2 : 1);
        run.options.scheduler = scheduler_number(index);
        run.options.sharding.strategy = STC_SHARD_FULL;
        run.options.recompute = index % 3 ? STC_RECOMPUTE_NEVER : STC_RECOMPUTE_ALWAYS;
        standin_nccl_counts counts = over_nccl(&run, (uint64_t)index / 2);
        cr_expect(counts.gathers > 0 && counts.reused_edges == counts.edges);
        expect_same_run(&run, &one, 2e-5);
    }
    stc_language_model_close(&model);
}

// The last rank sends to the first, so a neighbour's send can be waiting behind the other's.
Test(nccl_mesh, a_ring_of_ranks_does_not_depend_on_the_order_of_receives_in_a_kernel) {
    stc_language_model model = open_llama(3);
    mesh_run one = on_mesh(&model, 1, 1, 1, 1);
    one.batch = ragged_batch(8, (int32_t[]){3, 1, 2, 3, 2, 3, 3, 2}, 3);
    on_one_gpu(&one);
    mesh_run ring = on_mesh(&model, 3, 1, 1, 2);
    ring.batch = one.batch;
    ring.options.scheduler = stc_scheduler_find("interleaved");
    over_nccl(&ring, 2);
    expect_same_run(&ring, &one, 2e-5);
    stc_language_model_close(&model);
}

// In a line of ranks, one kernel takes the receives from both neighbours.
Test(nccl_mesh, nor_does_a_line_of_ranks) {
    stc_language_model model = open_llama(2);
    mesh_run one = on_mesh(&model, 1, 1, 1, 1);
    on_one_gpu(&one);
    const char *const schedules[] = {"1f1b", "zbv"};
    for (int i = 0; i < STC_COUNT(schedules); i++) {
        mesh_run line = on_mesh(&model, 3, 1, 1, 2);
        line.options.scheduler = stc_scheduler_find(schedules[i]);
        over_nccl(&line, 2);
        expect_same_run(&line, &one, 2e-5);
    }
    stc_language_model_close(&model);
}
