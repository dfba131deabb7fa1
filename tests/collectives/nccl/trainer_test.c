// How a trainer sets NCCL up for its steps.
#include "collectives/nccl/standin.h"
#include "support/grid.h"
#include "train/gpu/run.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void leave_the_order_open(void) {
    unsetenv("NCCL_LAUNCH_ORDER_IMPLICIT");
}

TestSuite(nccl_trainer, .init = leave_the_order_open, .timeout = 120);

static run run_on(int ranks, int replicas, stc_strategy strategy) {
    run r = sharded_run(STC_CUDA, true);
    r.options.ranks = ranks;
    r.options.replicas = replicas;
    r.options.sharding =
        (stc_sharding){.strategy = strategy, .shard_size = strategy == STC_SHARD_HYBRID ? 2 : 0};
    return r;
}

static standin_nccl_counts count_after(run r, uint64_t seed) {
    standin_reset((standin_options){.seed = seed});
    EXPECT_OK(train(&r));
    cr_assert(!standin_violation(), "%s", standin_violation());
    return standin_nccl_count();
}

Test(nccl_trainer, a_pipelines_receive_waits_on_2_to_4_multiprocessors_and_gathers_have_all) {
    standin_nccl_counts counts = count_after(run_on(2, 2, STC_SHARD_FULL), 0);
    cr_expect(counts.most_ctas_of_a_receive >= 2 && counts.most_ctas_of_a_receive <= 4,
              "a receive has %d", counts.most_ctas_of_a_receive);
    cr_expect_eq(counts.fewest_ctas_of_a_gather, STANDIN_NCCL_CTAS);
    cr_expect_eq(counts.narrow_communicators, 4, "each rank has one, for its pipeline");
}

Test(nccl_trainer, with_no_pipeline_no_communicator_is_limited) {
    standin_nccl_counts counts = count_after(run_on(1, 4, STC_SHARD_HYBRID), 0);
    cr_expect(counts.gathers > 0 && counts.narrow_communicators == 0);
}

// Odd seeds are drivers that run one of NCCL's kernels at a time.
Test(nccl_trainer, communicators_launch_in_the_hosts_order_and_no_schedule_deadlocks_under_it) {
    static const stc_strategy strategies[] = {STC_SHARD_FULL, STC_SHARD_GRAD_OP, STC_SHARD_NONE};
    for (int index = 0; index < 2 * SCHEDULERS; index = grid_next(index)) {
        run r = run_on(2, 2, strategies[index % STC_COUNT(strategies)]);
        r.net = transformer(STC_F32, 2);
        r.options.scheduler = scheduler_number(index / 2);
        count_after(r, (uint64_t)index);
    }
    cr_expect_str_eq(getenv("NCCL_LAUNCH_ORDER_IMPLICIT"), "1");
}

// Its input goes on beside its result, so two values cross to the next stage.
static void dense_and_stash(net_context *c, stc_tuple *tuple) {
    net_stash(c, 0, tuple->values[0]);
    dense(c, tuple);
}

static void fetch_and_dense(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_add(c->graph, tuple->values[0], net_fetch(c, 0));
    dense(c, tuple);
}

typedef struct small_run {
    const net *net;
    stc_batch batch;
    stc_trainer_options options;
    double loss;
} small_run;

static stc_status step_twice(stc_group *world, void *context) {
    small_run *r = context;
    stc_trainer_options options = r->options;
    options.world = world;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(r->net, r->batch, options, &trainer));
    stc_result result = {0};
    stc_status status = stc_trainer_step(trainer, r->batch, NULL);
    if (!status)
        status = stc_trainer_step(trainer, r->batch, &result);
    if (stc_group_rank(world) == 0)
        r->loss = result.loss;
    stc_trainer_destroy(trainer);
    return status;
}

Test(nccl_trainer, receives_in_flight_are_one_kernel_only_where_an_action_has_collectives) {
    net *n = dense_net(STC_F32, 4);
    n->layers[2].forward = dense_and_stash;
    n->layers[3].forward = fetch_and_dense;
    for (int index = 0; index < 4; index++) {
        int replicas = 1 + index / 2;
        small_run r = {n,
                       vector_batch(STC_F32, 8, 1),
                       {.device = STC_CUDA,
                        .ranks = 2,
                        .replicas = replicas,
                        .micro_batch_rows = 1,
                        .layers_per_stage = (int[]){3, 3},
                        .stage_count = 2,
                        .scheduler = stc_scheduler_find("1f1b"),
                        .sharding.strategy = replicas > 1 ? STC_SHARD_FULL : STC_SHARD_NONE,
                        .sharding.exact = index % 2, // then even one replica reduces
                        .optimizer = stc_sgd(0.1)},
                       0};
        standin_reset((standin_options){.seed = (uint64_t)index});
        EXPECT_OK(step_twice(NULL, &r));
        double on_one_gpu = r.loss;
        int64_t before = standin_nccl_count().grouped_receives;
        EXPECT_OK(stc_run_ranks(2 * replicas, 120, step_twice, &r));
        cr_assert(!standin_violation(), "%s", standin_violation());
        cr_expect_eq(r.loss, on_one_gpu);
        cr_expect_eq(standin_nccl_count().grouped_receives > before, replicas > 1, "case %d",
                     index);
    }
}

static void dense_and_mean_of_replicas(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    stc_group *replicas = stc_mesh_group(c->graph, STC_AXIS_DP);
    stc_value x = tuple->values[0];
    tuple->values[0] = stc_add(c->graph, x, stc_all_reduce(c->graph, replicas, x, STC_MEAN));
}

// Beside their pipeline and the two for gradients, only the ranks of the second stage need one.
Test(nccl_trainer, a_collective_along_dp_has_a_communicator_only_in_the_stage_of_its_layer) {
    net *n = dense_net(STC_F32, 2);
    n->layers[2].forward = dense_and_mean_of_replicas;
    small_run r = {n,
                   vector_batch(STC_F32, 6, 1),
                   {.device = STC_CUDA,
                    .ranks = 2,
                    .replicas = 2,
                    .micro_batch_rows = 1,
                    .layers_per_stage = (int[]){2, 2},
                    .stage_count = 2,
                    .scheduler = stc_scheduler_find("1f1b"),
                    .sharding.strategy = STC_SHARD_NONE,
                    .optimizer = stc_sgd(0.1)},
                   0};
    standin_reset((standin_options){.seed = 1});
    EXPECT_OK(step_twice(NULL, &r));
    double on_one_gpu = r.loss;
    EXPECT_OK(stc_run_ranks(4, 120, step_twice, &r));
    cr_assert(!standin_violation(), "%s", standin_violation());
    cr_expect_eq(r.loss, on_one_gpu);
    cr_expect_eq(standin_nccl_count().communicators_made, 4 * 3 + 2);
}

Test(nccl_trainer, an_order_that_the_user_has_turned_off_stays_off) {
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "0", true);
    standin_reset((standin_options){.quiet = true});
    run r = run_on(2, 2, STC_SHARD_FULL);
    stc_status_free(train(&r));
    cr_expect_str_eq(getenv("NCCL_LAUNCH_ORDER_IMPLICIT"), "0");
    cr_expect(standin_violation() && strstr(standin_violation(), "two communicators"));
}

Test(nccl_trainer, a_thread_that_is_reading_the_environment_keeps_its_list_as_it_was) {
    setenv("STC_LAST", "1", true); // the C library now owns the list, and would grow it in place
    char **list = environ;
    int count = 0;
    while (list[count])
        count++;
    const char *first = list[0];
    count_after(run_on(2, 1, STC_SHARD_NONE), 0);
    cr_expect(list[0] == first && !list[count]);
    cr_expect(getenv("STC_LAST") && getenv("NCCL_LAUNCH_ORDER_IMPLICIT"));
}

static atomic_int received;
static int64_t connections_before_the_steps;

// No rank of the four begins its first step until all are set up, and rank 0 has counted.
static void count_connections(int rank, int step) {
    if (step > 0)
        return;
    for (received++; received < 4;)
        sched_yield();
    if (rank == 0) {
        connections_before_the_steps = standin_nccl_count().connections;
        received++;
    }
    while (received < 5)
        sched_yield();
}

Test(nccl_trainer, no_step_connects_anything_under_any_strategy_or_precision) {
    static const stc_strategy strategies[] = {STC_SHARD_FULL, STC_SHARD_GRAD_OP, STC_SHARD_NONE,
                                              STC_SHARD_HYBRID};
    for (int index = 0; index < 2 * STC_COUNT(strategies); index++) {
        stc_strategy strategy = strategies[index / 2];
        run r = strategy == STC_SHARD_HYBRID ? run_on(1, 4, strategy) : run_on(2, 2, strategy);
        r.options.precision.parameters = index % 2 ? STC_BF16 : STC_F32;
        r.interlude = count_connections;
        received = 0;
        int64_t gathers = standin_nccl_count().gathers;
        standin_nccl_counts counts = count_after(r, (uint64_t)index);
        cr_expect(counts.gathers > gathers && counts.connections == connections_before_the_steps,
                  "the steps of case %d made %d connections", index,
                  (int)(counts.connections - connections_before_the_steps));
    }
}
