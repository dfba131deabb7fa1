// Reductions over ranks that are on several nodes.
#include "io/trace/recorded.h"
#include "support/grid.h"
#include "support/world.h"

#include <string.h>

SCRATCH_SUITE(nodes);

enum { LAYERS = 2, WEIGHTS = 2 * LAYERS, ELEMENTS = HIDDEN * WIDTH };

typedef struct findings {
    float gradients[WEIGHTS][ELEMENTS];
    bool held; // the first of two passes keeps its gradients whole
    double norm;
} findings;

static stc_status read_gradients(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    findings *f = run->context;
    for (int pass = 0; f->held && pass < 2; pass++)
        STC_TRY(stc_trainer_announce(trainer, run->batch));
    for (int pass = !f->held; pass < 2; pass++) {
        stc_trainer_synchronize(trainer, pass == 1);
        STC_TRY(stc_trainer_backward(trainer, run->batch, NULL));
    }
    for (int i = 0; i < WEIGHTS; i++)
        STC_TRY(stc_trainer_read(trainer, STC_GRADIENT, (stc_parameter){i + 1}, 0, ELEMENTS,
                                 rank ? NULL : f->gradients[i]));
    stc_result result;
    STC_TRY(stc_trainer_update(trainer, &result));
    if (!rank)
        f->norm = result.gradient_norm;
    return STC_OK;
}

static world_run on_nodes(int node_size, int replicas, stc_sharding sharding, int rounds) {
    return (world_run){
        .net = deep_net(LAYERS),
        .batch = vector_batch(STC_F32, (int64_t)rounds * replicas, 1),
        .options = {.ranks = 1, .replicas = replicas, .micro_batch_rows = 1, .sharding = sharding},
        .node_size = node_size,
        .drive = read_gradients,
        .context = lasting(sizeof(findings))};
}

static const findings *run_on_nodes(world_run *run) {
    EXPECT_OK(run_world(run, run->options.ranks * run->options.replicas));
    return run->context;
}

static stc_sharding hybrid(int shard_size) {
    return (stc_sharding){.strategy = STC_SHARD_HYBRID, .shard_size = shard_size};
}

static int64_t network_bytes(const spy *s) {
    int64_t bytes = 0;
    for (const spy_event *event = s->events; event < s->events + s->count; event++)
        if (!event->waiting && event->label.collective == STC_REDUCE_SCATTER)
            bytes += event->network_bytes;
    return bytes;
}

// Each of two nodes needs the other's sum for its half of a unit, and no reduction can send less.
// Its four ranks share that. In one level, each would send its own half.
Test(nodes, a_node_puts_only_its_sum_on_the_network_and_the_gradients_are_the_plain_ones) {
    enum { UNIT = 24 * 1024, ROUNDS = 2 };
    const struct {
        stc_sharding sharding;
        int reductions; // that cross the network, of each unit
    } cases[] = {{{.strategy = STC_SHARD_NONE}, 1},
                 {{.strategy = STC_SHARD_GRAD_OP}, 1},
                 {{.strategy = STC_SHARD_FULL}, ROUNDS},
                 {hybrid(2), 1},
                 {hybrid(4), 1},
                 {hybrid(8), ROUNDS}};
    for (int index = 0; index < 2 * STC_COUNT(cases); index++) {
        stc_dtype dtype = index % 2 ? STC_BF16 : STC_F32;
        world_run run = on_nodes(4, 8, cases[index / 2].sharding, ROUNDS);
        run.options.precision.reduction = dtype;
        const findings *f = run_on_nodes(&run);
        cr_expect_eq(network_bytes(run.seen),
                     stc_dtype_bytes(dtype) * cases[index / 2].reductions * LAYERS * UNIT / 2 / 4,
                     "case %d sends %d", index, (int)network_bytes(run.seen));
        const outcome *plain = net_run_plain(run.net, run.net->weights, run.batch);
        for (int i = 0; i < WEIGHTS; i++)
            expect_close(&(stc_tensor){plain->gradients[i].type, (void *)f->gradients[i]},
                         &plain->gradients[i], dtype == STC_F32 ? 1e-6 : 0x1p-7, "a gradient");
    }
}

// A replica's own gradient is that of its row alone. Their count is a power of two, so that
// dividing by it changes no digit.
Test(nodes, the_sum_is_that_of_each_node_in_rank_order_and_then_that_of_the_nodes_in_order) {
    enum { REPLICAS = 8, NODE = 2 };
    world_run run = on_nodes(NODE, REPLICAS, (stc_sharding){.strategy = STC_SHARD_FULL}, 1);
    const findings *actual = run_on_nodes(&run), *own[REPLICAS];
    for (int replica = 0; replica < REPLICAS; replica++) {
        world_run alone = on_nodes(0, 1, (stc_sharding){0}, 1);
        for (int i = 0; i < alone.batch.count; i++)
            memcpy((void *)alone.batch.tensors[i].data,
                   (const float *)run.batch.tensors[i].data + (ptrdiff_t)replica * WIDTH,
                   WIDTH * sizeof(float));
        own[replica] = run_on_nodes(&alone);
    }
    int unlike_one_level = 0;
    for (int e = 0; e < ELEMENTS; e++) {
        float total = 0, in_rank_order = 0;
        for (int first = 0; first < REPLICAS; first += NODE) {
            float of_node = 0;
            for (int replica = first; replica < first + NODE; replica++) {
                of_node += own[replica]->gradients[0][e] / REPLICAS;
                in_rank_order += own[replica]->gradients[0][e] / REPLICAS;
            }
            total += of_node;
        }
        cr_assert_eq(actual->gradients[0][e], total, "element %d", e);
        unlike_one_level += total != in_rank_order;
    }
    cr_expect_gt(unlike_one_level, 0);
}

static void expect_same_findings(const findings *a, const findings *b) {
    cr_expect_arr_eq(a->gradients, b->gradients, sizeof a->gradients);
    cr_expect_eq(a->norm, b->norm);
}

// With nodes of 4, the second stage of six replicas begins in the middle of one. With nodes of 6,
// four replicas of one stage have a node to themselves, and those of a second straddle two.
Test(nodes, the_bits_do_not_depend_on_the_stage_count_or_on_where_a_stage_lies) {
    const struct {
        int node_size, replicas;
        stc_sharding sharding;
    } cases[] = {{4, 6, {.strategy = STC_SHARD_FULL}},
                 {4, 6, {.strategy = STC_SHARD_NONE}},
                 {6, 4, {.strategy = STC_SHARD_GRAD_OP}},
                 {2, 8, hybrid(4)}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        const findings *by_stages[2];
        for (int stages = 1; stages <= 2; stages++) {
            world_run run = on_nodes(cases[i].node_size, cases[i].replicas, cases[i].sharding, 3);
            run.options.ranks = stages;
            run.options.scheduler = stc_scheduler_find(stages == 1 ? "1f1b" : "zb1p");
            by_stages[stages - 1] = run_on_nodes(&run);
        }
        expect_same_findings(by_stages[0], by_stages[1]);
    }
}

Test(nodes, under_exact_the_nodes_change_no_bit) {
    stc_sharding exact = {.strategy = STC_SHARD_FULL, .exact = true};
    world_run apart = on_nodes(2, 4, exact, 2), together = on_nodes(0, 4, exact, 2);
    expect_same_findings(run_on_nodes(&apart), run_on_nodes(&together));
}

Test(nodes, gradients_that_were_kept_whole_are_reduced_in_both_levels) {
    const stc_sharding shardings[] = {{.strategy = STC_SHARD_FULL}, hybrid(2), hybrid(8)};
    for (int i = 0; i < STC_COUNT(shardings); i++) {
        world_run run = on_nodes(4, 8, shardings[i], 1);
        ((findings *)run.context)->held = true;
        const findings *f = run_on_nodes(&run);
        const outcome *plain = net_run_plain(run.net, run.net->weights, run.batch);
        for (int w = 0; w < WEIGHTS; w++)
            expect_close(&(stc_tensor){plain->gradients[w].type, (void *)f->gradients[w]},
                         &plain->gradients[w], 1e-6, "a gradient");
    }
}

static stc_status trace_a_step(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    stc_trainer_record(trainer, true);
    STC_TRY(stc_trainer_step(trainer, run->batch, NULL));
    return rank ? STC_OK
                : stc_trace_write(TRACE_FILE, stc_trainer_timeline(trainer),
                                  stc_trainer_layout(trainer));
}

// A second level begins in a later action than its first, and the last round is not full.
Test(nodes, both_levels_pass_the_audit_under_every_schedule) {
    for (int index = 0; index < SCHEDULERS; index = grid_next(index)) {
        stc_sharding sharding = {.strategy = index % 4 ? STC_SHARD_FULL : STC_SHARD_GRAD_OP,
                                 .backward_prefetch = (stc_prefetch)(index % 3)};
        world_run run = on_nodes(2, 4, sharding, 1);
        run.net = dense_net(STC_F32, 4);
        run.batch = vector_batch(STC_F32, 30, 1);
        run.options.ranks = 2;
        run.options.scheduler = scheduler_number(index);
        run.drive = trace_a_step;
        run_on_nodes(&run);
        expect_clean(run.options.scheduler->name);
    }
}
