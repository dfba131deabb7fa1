// Layers that call collectives give what one rank gives without them, and their traces pass the
// audit.
#include "io/trace/recorded.h"
#include "support/grid.h"
#include "support/world.h"
#include "train/layer_collectives/meshed_net.h"

#include <math.h>
#include <stdio.h>

SCRATCH_SUITE(layer_collectives);

static void expect_right(const net *n, const stc_batch batches[2], stc_trainer_options options,
                         int variant) {
    char what[32];
    snprintf(what, sizeof what, "variant %d", variant);
    stc_trainer *trainer = net_trainer(n, batches[0], options);
    expect_equals_rounds(n, trainer, batches[0], what);
    stc_trainer_record(trainer, true);
    expect_equals_rounds(n, trainer, batches[1], what);
    save_trace(trainer);
    cr_expect_gt(expect_clean(what).collective_share, 0);
}

// Of 2 or 3 replicas with micro-batches of 2 rows, the last round leaves some short or empty.
Test(layer_collectives, every_schedule_recomputation_and_sharding_gives_the_plain_gradients) {
    for (int variant = 0; variant < 4 * SCHEDULERS; variant = grid_next(variant)) {
        int replicas = variant % 5 ? 2 : 3;
        bool along_cp = variant % 3 == 2;
        stc_trainer_options options = {
            .ranks = 2,
            .replicas = replicas,
            .tensor_parallel = along_cp ? 1 : 2,
            .context_parallel = along_cp ? 2 : 1,
            .micro_batch_rows = 2,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = STC_RECOMPUTE_NEVER + variant % 4,
            .sharding = sharding_number((variant + variant / 4) % STRATEGIES, replicas),
        };
        net *n = meshed_net((meshed_options){STC_F64, along_cp ? STC_AXIS_CP : STC_AXIS_TP,
                                             .regions = variant / 4 % 2});
        stc_batch batches[] = {meshed_batch(STC_F64, 7 + variant % 3, NULL, 1),
                               meshed_batch(STC_F64, 1 + variant % 6, NULL, 2)};
        expect_right(n, batches, options, variant);
    }
}

Test(layer_collectives, so_do_exact_sharding_and_offloading) {
    for (int variant = 0; variant < STRATEGIES; variant++) {
        stc_trainer_options options = {.ranks = 2,
                                       .replicas = 2,
                                       .micro_batch_rows = 2,
                                       .sharding = sharding_number(variant, 2),
                                       .offload = variant == 2 ? ALL_OFFLOADS : 0};
        options.sharding.exact = variant != 2;
        stc_batch batches[] = {meshed_batch(STC_F64, 5, NULL, 1),
                               meshed_batch(STC_F64, 2, NULL, 2)};
        expect_right(meshed_net((meshed_options){.dtype = STC_F64}), batches, options, variant);
    }
}

// Within a round the replicas' rows belong to different buckets, and either may have the longer.
Test(layer_collectives, so_do_length_buckets_rare_long_rows_and_padding_free_micro_batches) {
    static const int32_t lengths[][9] = {{3, 8, 24, 2, 14, 1, 5, 0, 7},
                                         {2, 4, 6, 8, 1, 7, 3, 20, 11}};
    for (int variant = 0; variant < 12; variant = grid_next(variant)) {
        stc_trainer_options options = {
            .ranks = 2,
            .replicas = 2,
            .tensor_parallel = 2,
            .micro_batch_rows = 2,
            .row_lengths = "lengths",
            .usual_row_length = variant % 2 ? 8 : 0,
            .padding_free = variant / 2 % 2,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = STC_RECOMPUTE_NEVER + variant % 3,
            .sharding = sharding_number(variant / 3, 2),
        };
        net *n = meshed_net((meshed_options){STC_F64, STC_AXIS_TP, .without_dp = variant / 4 == 1});
        stc_batch batches[] = {meshed_batch(STC_F64, 9, lengths[0], 1),
                               meshed_batch(STC_F64, 9, lengths[1], 2)};
        expect_right(n, batches, options, variant);
    }
}

Test(layer_collectives, the_schedule_the_cut_and_recomputation_change_no_bit) {
    net *n = meshed_net((meshed_options){STC_F32, STC_AXIS_TP, .regions = true});
    stc_batch batch = meshed_batch(STC_F32, 9, NULL, 1);
    stc_tensor expected[NET_PARAMETERS];
    for (int variant = 0; variant < SCHEDULERS - 1; variant++) {
        stc_trainer *trainer =
            net_trainer(n, batch,
                        (stc_trainer_options){.ranks = variant ? 2 : 1,
                                              .replicas = 2,
                                              .tensor_parallel = 2,
                                              .micro_batch_rows = 2,
                                              .scheduler = scheduler_number(variant),
                                              .recompute = STC_RECOMPUTE_NEVER + variant % 4,
                                              .sharding.strategy = STC_SHARD_FULL});
        EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
        for (int i = 0; i < n->parameter_count; i++) {
            stc_tensor gradient = trainer_gradient(trainer, i);
            expected[i] = variant ? expected[i] : gradient;
            expect_close(&gradient, &expected[i], 0, "a gradient");
        }
        stc_trainer_destroy(trainer);
    }
}

enum { PARTIAL_ROWS = 5, WORLD_RANKS = 4 };

typedef struct partial_run {
    const net *net;
    stc_batch batches[WORLD_RANKS]; // alike, until each rank spoils the rows that it does not need
    stc_trainer_options options;
    stc_result result; // of rank 0
} partial_run;

static stc_status step_on_own_rows(stc_group *world, void *context) {
    partial_run *run = context;
    int rank = stc_group_rank(world);
    stc_batch batch = run->batches[rank];
    stc_trainer_options options = run->options;
    options.world = world;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(run->net, batch, options, &trainer));
    bool needed[PARTIAL_ROWS];
    stc_status status = stc_trainer_needed_rows(trainer, STC_TRAIN, batch, needed);
    stc_batch_tensor tensors[8];
    memcpy(tensors, batch.tensors, (size_t)batch.count * sizeof *tensors);
    tensors[batch.count] =
        (stc_batch_tensor){STC_FILLED_ROWS, STC_TYPE(STC_U8, PARTIAL_ROWS), needed, 0};
    for (int row = 0; !status && row < PARTIAL_ROWS; row++)
        if (!needed[row])
            ((float *)tensors[0].data)[(int64_t)row * MESHED_TOKENS * WIDTH] = NAN;
    if (!status)
        status = stc_trainer_step(trainer, (stc_batch){tensors, batch.count + 1},
                                  rank ? NULL : &run->result);
    stc_trainer_destroy(trainer);
    return status;
}

Test(layer_collectives, nor_does_a_world_whose_ranks_have_only_their_own_rows) {
    static const int32_t lengths[PARTIAL_ROWS] = {3, 8, 24, 2, 14};
    partial_run run = {
        .net = meshed_net((meshed_options){.dtype = STC_F32, .inner_axis = STC_AXIS_TP}),
        .options = {.ranks = 1,
                    .replicas = 2,
                    .tensor_parallel = 2,
                    .context_parallel = 1,
                    .micro_batch_rows = 2,
                    .row_lengths = "lengths",
                    .sharding.strategy = STC_SHARD_FULL}};
    for (int rank = 0; rank < WORLD_RANKS; rank++)
        run.batches[rank] = meshed_batch(STC_F32, PARTIAL_ROWS, lengths, 1);
    stc_trainer *trainer = net_trainer(run.net, run.batches[0], run.options);
    stc_result threads;
    EXPECT_OK(stc_trainer_step(trainer, run.batches[0], &threads));
    stc_trainer_destroy(trainer);
    EXPECT_OK(stc_run_ranks(WORLD_RANKS, 0, step_on_own_rows, &run));
    cr_expect(run.result.loss == threads.loss && run.result.gradient_norm == threads.gradient_norm);
}
