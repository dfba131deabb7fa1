// Collectives in layers, with a short and an empty micro-batch, however the streams interleave.
#include "collectives/nccl/standin.h"
#include "io/trace/recorded.h"
#include "train/gpu/run.h"
#include "train/layer_collectives/meshed_net.h"

SCRATCH_SUITE(gpu_layer_collectives);

typedef struct meshed_run {
    const net *net;
    stc_batch batch;
    stc_trainer_options options;
    stc_result result; // of rank 0
} meshed_run;

static stc_status step_as_rank(stc_group *world, void *context) {
    meshed_run *r = context;
    stc_trainer_options options = r->options;
    options.world = world;
    stc_trainer *trainer = NULL;
    STC_TRY(net_try_trainer(r->net, r->batch, options, &trainer));
    stc_trainer_record(trainer, true);
    bool first = stc_group_rank(world) == 0;
    stc_status status = stc_trainer_step(trainer, r->batch, first ? &r->result : NULL);
    if (!status && first)
        status =
            stc_trace_write(TRACE_FILE, stc_trainer_timeline(trainer), stc_trainer_layout(trainer));
    stc_trainer_destroy(trainer);
    return status;
}

Test(gpu_layer_collectives, give_the_plain_gradients_and_a_clean_trace_on_one_gpu_and_over_nccl) {
    meshed_run r = {.net =
                        meshed_net((meshed_options){.dtype = STC_F32, .inner_axis = STC_AXIS_TP}),
                    .batch = meshed_batch(STC_F32, 5, NULL, 1),
                    .options = {.device = STC_CUDA,
                                .ranks = 1,
                                .replicas = 2,
                                .tensor_parallel = 2,
                                .context_parallel = 1,
                                .micro_batch_rows = 2,
                                .scheduler = stc_scheduler_find("zb1p"),
                                .recompute = STC_RECOMPUTE_EXCEPT_LAST,
                                .sharding.strategy = STC_SHARD_FULL,
                                .offload = STC_OFFLOAD_ACTIVATIONS}};
    standin_reset((standin_options){.seed = 1});
    stc_trainer *trainer = net_trainer(r.net, r.batch, r.options);
    stc_trainer_record(trainer, true);
    expect_equals_rounds(r.net, trainer, r.batch, "on one GPU");
    stc_result shared;
    EXPECT_OK(stc_trainer_step(trainer, r.batch, &shared));
    save_trace(trainer);
    cr_assert_null(standin_violation());
    expect_clean("on one GPU");

    standin_reset((standin_options){.seed = 2});
    EXPECT_OK(stc_run_ranks(4, 120, step_as_rank, &r));
    cr_assert_null(standin_violation());
    cr_expect(r.result.loss == shared.loss && r.result.gradient_norm == shared.gradient_norm);
    cr_expect_gt(expect_clean("over NCCL").collective_share, 0);
}
