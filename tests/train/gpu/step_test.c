// What the host does, and does not do, in a step on a GPU.
#include "train/gpu/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cuda_runtime_api.h>

TestSuite(gpu_step, .timeout = 500);

Test(gpu_step, it_only_queues_work_and_each_rank_waits_once) {
    run r = sharded_run(STC_CUDA, false);
    r.options.offload = STC_OFFLOAD_ACTIVATIONS | STC_OFFLOAD_OPTIMIZER;
    r.options.micro_batch_rows = 2;
    stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
    standin_counts before = standin_count();
    EXPECT_OK(stc_trainer_step(trainer, run_batch(0), NULL));
    standin_counts after = standin_count();
    cr_assert_gt(after.replays, before.replays);
    cr_assert_eq(after.host_waits - before.host_waits, 4);
    cr_assert_eq(after.captures, before.captures);
    cr_assert_eq(after.kernel_loads, before.kernel_loads);
    cr_assert_eq(after.allocations, before.allocations);
    cr_assert_eq(after.blocking_calls, before.blocking_calls);
    cr_assert_eq(after.pageable_copies, before.pageable_copies);
    stc_trainer_destroy(trainer);
}

// Reading the GPU's clock takes one more wait, on a stream that is idle.
Test(gpu_step, a_traced_one_waits_for_its_work_once_too) {
    run r = sharded_run(STC_CUDA, false);
    stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
    stc_trainer_record(trainer, true);
    int64_t before = standin_count().host_waits;
    EXPECT_OK(stc_trainer_step(trainer, run_batch(0), NULL));
    cr_assert_eq(standin_count().host_waits - before, INT64_C(4) * (1 + 1));
    cr_assert(stc_trainer_timeline(trainer).passes[0].updated);
    stc_trainer_destroy(trainer);
}

Test(gpu_step, a_new_shape_and_a_flush_are_captured_before_anything_is_in_flight) {
    run r = sharded_run(STC_CUDA, false);
    stc_batch longer = token_batch(3, 6, 1);
    stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
    stc_trainer_synchronize(trainer, false);
    EXPECT_OK(stc_trainer_prepare(trainer, STC_TRAIN, longer));
    stc_trainer_synchronize(trainer, true);
    int64_t captures = standin_count().captures;
    EXPECT_OK(stc_trainer_step(trainer, run_batch(0), NULL));
    stc_trainer_synchronize(trainer, false);
    EXPECT_OK(stc_trainer_step(trainer, longer, NULL));
    cr_assert_eq(standin_count().captures, captures);
    stc_trainer_destroy(trainer);
}

static void expect_sound(const stc_trainer *trainer) {
    char path[] = P_tmpdir "/stagecoach-trace-XXXXXX";
    cr_assert_eq(close(mkstemp(path)), 0);
    EXPECT_OK(stc_trace_write(path, stc_trainer_timeline(trainer), stc_trainer_layout(trainer)));
    stc_trace *trace = NULL;
    stc_status status = stc_trace_read(path, &trace);
    unlink(path);
    EXPECT_OK(status);
    stc_audit audit;
    EXPECT_OK(stc_trace_audit(trace, &audit));
    cr_expect_eq(audit.violation_count, 0, "%s", audit.violations[0].message);
    stc_trace_destroy(trace);
}

Test(gpu_step, its_timeline_has_the_spans_of_the_cpus_in_order_on_each_rank) {
    int64_t counts[2];
    for (stc_device_kind device = STC_CPU; device <= STC_CUDA; device++) {
        run r = sharded_run(device, false);
        // The planner's choices depend on the device, and the spans on those.
        r.options.scheduler = stc_scheduler_find("zb1p");
        r.options.layers_per_stage = (int[]){2, r.net->layer_count - 2};
        r.options.stage_count = 2;
        stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
        stc_trainer_record(trainer, true);
        double began = stc_clock_seconds(), busy_until[RUN_RANKS] = {0};
        EXPECT_OK(stc_trainer_step(trainer, run_batch(0), NULL));
        stc_timeline timeline = stc_trainer_timeline(trainer);
        for (const stc_span *s = timeline.spans; s < timeline.spans + timeline.count; s++) {
            cr_assert(began - 1e-3 <= s->start && s->start <= s->end);
            if (!stc_span_is_compute(s->kind))
                continue;
            cr_assert_leq(busy_until[s->rank], s->start);
            busy_until[s->rank] = s->end;
        }
        counts[device] = timeline.count;
        expect_sound(trainer);
        stc_trainer_destroy(trainer);
    }
    cr_assert_eq(counts[STC_CUDA], counts[STC_CPU]);
}

static void pass_gradient(stc_graph *graph, stc_backward *backward) {
    (void)graph;
    backward->input_gradients[0] = backward->output_gradients[0];
}

static stc_status copy_on_gpu(const stc_call *call) {
    cudaError_t error = cudaMemcpyAsync(call->outputs[0].data, call->inputs[0].data,
                                        (size_t)stc_type_bytes(call->inputs[0].type),
                                        cudaMemcpyDeviceToDevice, stc_cuda_stream(call->device));
    return error ? stc_fail(STC_FAILED, "cannot copy") : STC_OK;
}

static stc_status copy_on_host(const stc_call *call) {
    for (int64_t i = 0; i < stc_type_elements(call->inputs[0].type); i++)
        stc_tensor_set(&call->outputs[0], i, stc_tensor_get(&call->inputs[0], i));
    return STC_OK;
}

static stc_op own_op = {.name = "own", .gradient = pass_gradient, .kernel = copy_on_host};

static void dense_then_own(net_context *c, stc_tuple *tuple) {
    dense(c, tuple);
    tuple->values[0] = STC_APPLY(c->graph, &own_op, NULL, tuple->values[0]);
}

Test(gpu_step, a_users_op_runs_with_a_cuda_kernel_of_its_own_and_is_refused_without) {
    net *n = dense_net(STC_F32, 2);
    n->layers[1].forward = dense_then_own;
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer_options options = {.device = STC_CUDA, .ranks = 2};
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, batch, options, &trainer), STC_INVALID, "own(f32[1, 12])");
    own_op.cuda_kernel = copy_on_gpu;
    expect_equals_plain(n, &batch, 1, options);
}

static int64_t bytes_cleared_in_a_step(const net *n, int64_t rows) {
    stc_trainer_options options = {
        .device = STC_CUDA, .ranks = 1, .replicas = 2, .sharding.strategy = STC_SHARD_FULL};
    stc_batch batch = vector_batch(STC_F32, rows, 1);
    stc_trainer *trainer = net_trainer(n, batch, options);
    int64_t before = standin_count().cleared_bytes;
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    int64_t cleared = standin_count().cleared_bytes - before;
    stc_trainer_destroy(trainer);
    expect_equals_plain(n, &batch, 1, options);
    return cleared;
}

// With three rows, one replica's last micro-batch is empty and has nothing to store.
Test(gpu_step, under_full_sharding_a_matmul_stores_its_gradient_without_clearing) {
    enum { LAYERS = 3, WEIGHT_BYTES = LAYERS * WIDTH * WIDTH * 4 };
    net *n = dense_net(STC_F32, LAYERS);
    cr_assert_eq(bytes_cleared_in_a_step(n, 3) - bytes_cleared_in_a_step(n, 4), WEIGHT_BYTES);
}
