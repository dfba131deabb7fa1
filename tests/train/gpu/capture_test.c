// How many CUDA graphs a trainer holds, and that its plan knows.
#include "train/gpu/run.h"

#include <string.h>

TestSuite(gpu_captures, .timeout = 500);

static int64_t graphs_for(const net *n, int64_t rows, stc_trainer_options options) {
    stc_trainer *trainer = net_trainer(n, token_batch(rows, 2, 1), options);
    int64_t graphs = standin_count().graphs;
    cr_assert_eq(planned_graphs(trainer), graphs);
    stc_trainer_destroy(trainer);
    return graphs;
}

Test(gpu_captures, the_plan_counts_them_and_more_micro_batches_add_none) {
    net *n = transformer(STC_F32, 2);
    n->dropout = 0.1;
    for (int variant = 0; variant < 2 * SCHEDULERS; variant++) {
        stc_trainer_options options = {
            .device = STC_CUDA,
            .ranks = 2,
            .replicas = 1 + variant % 2,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = variant % 3 ? STC_RECOMPUTE_NEVER : STC_RECOMPUTE_ALWAYS,
            .sharding.strategy = variant % 2 ? STC_SHARD_FULL : STC_SHARD_NONE,
            .offload = variant % 5 ? 0 : STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER,
            .optimizer = stc_sgd(0.5),
        };
        cr_assert_eq(graphs_for(n, 16, options), graphs_for(n, 128, options), "variant %d",
                     variant);
    }
}

// Each micro-batch has a place of its own for its loss, so the head's forward is left out.
Test(gpu_captures, a_single_stage_replays_every_micro_batch) {
    enum { LAYERS = 6, ROWS = 8 };
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    stc_trainer *trainer =
        net_trainer(dense_net(STC_F32, LAYERS), batch,
                    (stc_trainer_options){.device = STC_CUDA, .ranks = 1, .replicas = 1});
    standin_counts before = standin_count();
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_assert_geq(standin_count().replays - before.replays, 3L * LAYERS * ROWS);
    cr_assert_leq(standin_count().launches - before.launches, 2L * ROWS);
    stc_trainer_destroy(trainer);
}

Test(gpu_captures, kernels_that_are_launched_one_by_one_were_loaded_before_the_step) {
    for (int variant = 0; variant < 3; variant++) {
        run r = sharded_run(STC_CUDA, false);
        r.options.scheduler = scheduler_number(variant);
        r.options.recompute = STC_RECOMPUTE_ALWAYS;
        stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
        standin_counts before = standin_count();
        EXPECT_OK(stc_trainer_step(trainer, run_batch(0), NULL));
        cr_assert_gt(standin_count().launches, before.launches);
        cr_assert_eq(standin_count().kernel_loads, before.kernel_loads);
        cr_assert_eq(standin_count().captures, before.captures);
        stc_trainer_destroy(trainer);
    }
}

// Row `long_row` of five has all 16 positions, and the others have 8.
static stc_batch batch_with_long_row(int long_row) {
    enum { ROWS = 5, POSITIONS = 16 };
    stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
    int32_t *lengths = lasting(ROWS * sizeof *lengths);
    memcpy(tensors, token_batch(ROWS, POSITIONS, 1).tensors, 2 * sizeof *tensors);
    tensors[2] = (stc_batch_tensor){"lengths", STC_TYPE(STC_I32, ROWS), lengths, 0};
    for (int at = 0; at < ROWS * POSITIONS; at++) {
        lengths[at / POSITIONS] = at / POSITIONS == long_row ? POSITIONS : 8;
        if (at % POSITIONS >= lengths[at / POSITIONS])
            ((int64_t *)tensors[1].data)[at] = STC_IGNORE;
    }
    return (stc_batch){tensors, 3};
}

Test(gpu_captures, a_long_row_finds_its_graphs_ready_and_changes_no_bit) {
    stc_tensor weights[2];
    for (int parted = 0; parted < 2; parted++) {
        run r = sharded_run(STC_CUDA, false);
        r.options.sharding.exact = true;
        r.options.micro_batch_rows = 1;
        r.options.offload = STC_OFFLOAD_ACTIVATIONS;
        r.options.row_lengths = "lengths";
        r.options.usual_row_length = parted ? 8 : 0;
        stc_trainer *trainer = net_trainer(r.net, batch_with_long_row(0), r.options);
        standin_counts before = standin_count();
        for (int row = 0; row < 5; row += 2)
            EXPECT_OK(stc_trainer_step(trainer, batch_with_long_row(row), NULL));
        cr_assert_eq(standin_count().kernel_loads, before.kernel_loads);
        cr_assert_eq(standin_count().captures, before.captures);
        cr_assert_leq(standin_count().graphs, planned_graphs(trainer));
        weights[parted] = trainer_weights(trainer, 0);
        stc_trainer_destroy(trainer);
    }
    expect_close(&weights[1], &weights[0], 0, "the embedding");
}

// The evaluation is planned anew for longer rows, in memory that training has already reserved.
Test(gpu_captures, those_of_a_program_that_was_replaced_are_dropped) {
    stc_trainer_options options = {.device = STC_CUDA, .ranks = 1, .replicas = 1};
    stc_trainer *trainer = net_trainer(transformer(STC_F32, 1), token_batch(8, 16, 1), options);
    for (int length = 2; length <= 8; length += 3) {
        EXPECT_OK(stc_trainer_prepare(trainer, STC_EVALUATE, token_batch(2, length, 1)));
        cr_assert_eq(standin_count().graphs, planned_graphs(trainer));
    }
    stc_trainer_destroy(trainer);
}

Test(gpu_captures, a_gpu_must_have_room_for_them_and_the_kernels_but_a_limit_need_not) {
    net *n = transformer(STC_F32, 1);
    stc_trainer_options options = {.device = STC_CUDA, .ranks = 1, .replicas = 1};
    stc_trainer *trainer = net_trainer(n, run_batch(0), options);
    stc_rank_memory memory = stc_trainer_memory(trainer, 0);
    stc_trainer_destroy(trainer);
    cr_assert(memory.kernel_bytes == 1L << 30 && memory.graph_bytes > 4 * memory.planned_bytes);

    options.memory_limit = memory.planned_bytes;
    stc_trainer_destroy(net_trainer(n, run_batch(0), options));
    int64_t enough = (memory.planned_bytes + memory.graph_bytes) * 8 / 7 + 64;
    standin_reset((standin_options){.memory_bytes = enough});
    stc_trainer_destroy(net_trainer(n, run_batch(0), options));
    standin_reset((standin_options){.memory_bytes = enough * 9 / 10});
    EXPECT_ERROR(net_try_trainer(n, run_batch(0), options, &trainer), STC_INVALID,
                 "the GPU has room for");
}

// The stand-ins run nothing until the host asks, so each wait shows how far it would have gone on.
Test(gpu_captures, the_host_polls_before_launches_can_fill_the_drivers_queue) {
    enum { QUEUE = 1024 };
    stc_batch batch = token_batch(48, 2, 1);
    stc_trainer_options options = {
        .device = STC_CUDA, .ranks = 2, .replicas = 1, .scheduler = stc_scheduler_find("gpipe")};
    stc_trainer *trainer = net_trainer(transformer(STC_F32, 2), batch, options);
    standin_counts before = standin_count();
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    int64_t launches = standin_count().launches - before.launches;
    cr_assert_gt(launches, 2L * QUEUE);
    cr_assert_lt(launches / (standin_count().host_waits - before.host_waits), QUEUE / 8);
    stc_trainer_destroy(trainer);
}
