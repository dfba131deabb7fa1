// What holds on any GPU. scripts/gpu-check runs these on a real one.
#include "device/cuda/launcher.h"

#include "base/status.h"
#include "ops/ops.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <string.h>

static const stc_weight_layout out_in = STC_OUT_IN;

static stc_launch small_matmul(uint64_t seed) {
    stc_tensor inputs[] = {random_tensor(STC_TYPE(STC_F32, 5, 8), seed),
                           random_tensor(STC_TYPE(STC_F32, 4, 8), seed + 1)};
    return launch_of(&stc_op_linear, &out_in, inputs, 2);
}

Test(cuda, a_gpu_is_described_and_has_free_memory) {
    int count = 0;
    stc_gpu gpu;
    EXPECT_OK(stc_gpu_count(&count));
    EXPECT_OK(stc_gpu_describe(count - 1, &gpu));
    cr_assert(gpu.name[0] && strchr(gpu.bus_id, ':') && gpu.capability >= 80);
    int64_t free_bytes = 0;
    stc_device *device = open_gpu(count - 1);
    EXPECT_OK(device->backend->accelerator->free_bytes(count - 1, &free_bytes));
    cr_assert(free_bytes > 0 && free_bytes < gpu.memory_bytes);
    close_gpu(device);
    EXPECT_ERROR(stc_gpu_describe(count, &gpu), STC_INVALID, "there is no GPU");
}

Test(cuda, fresh_memory_is_zero_on_any_stream_and_a_refusal_does_no_harm) {
    stc_device *device = open_gpu(0);
    stc_block huge = {0}, memory = {0}, pinned = {0};
    EXPECT_ERROR(stc_device_reserve(device, &huge, (int64_t)1 << 45), STC_OUT_OF_MEMORY, "GPU");
    EXPECT_OK(stc_reserve_on_host(device, &pinned, 1000));
    cr_assert(!pinned.data[0] && !pinned.data[999]);
    memset(pinned.data, 7, 1000);
    EXPECT_OK(stc_device_reserve(device, &memory, 1000));
    device->backend->accelerator->copy(device, STC_STREAM_HOST, pinned.data, memory.data, 1000);
    EXPECT_OK(device->backend->synchronize(device));
    cr_assert(memcmp(pinned.data, lasting(1000), 1000) == 0);
    stc_release_on_host(device, &pinned);
    stc_device_release(device, &memory);
    close_gpu(device);
}

Test(cuda, zeros_can_be_copied_to_each_kind_of_memory) {
    stc_device *device = open_gpu(0);
    stc_tensor pageable = random_tensor(STC_TYPE(STC_F32, 16), 1);
    stc_tensor on_gpu = upload(device, pageable);
    stc_block pinned = {0};
    EXPECT_OK(stc_reserve_on_host(device, &pinned, 64));
    memset(pinned.data, 7, 64);
    void *all[] = {pageable.data, on_gpu.data, pinned.data};
    for (int i = 0; i < STC_COUNT(all); i++)
        device->backend->copy(device, all[i], NULL, 64);
    all[1] = download(device, on_gpu).data;
    for (int i = 0; i < STC_COUNT(all); i++)
        cr_assert(memcmp(all[i], lasting(64), 64) == 0);
    stc_release_on_host(device, &pinned);
    close_gpu(device);
}

Test(cuda, one_event_hands_a_value_through_every_stream) {
    stc_device *device = open_gpu(0);
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_tensor value = random_tensor(STC_TYPE(STC_F32, 4096), 1);
    stc_tensor places[STC_STREAM_COUNT + 1] = {upload(device, value)};
    for (int i = 1; i < STC_COUNT(places); i++)
        places[i] = upload(device, (stc_tensor){value.type, NULL});
    stc_event *event = accelerator->borrow(device);
    for (stc_stream stream = 0; stream < STC_STREAM_COUNT; stream++) {
        accelerator->copy(device, stream, places[stream + 1].data, places[stream].data, 4 * 4096L);
        accelerator->record(device, stream, event);
        accelerator->await(device, (stream + 1) % STC_STREAM_COUNT, event);
    }
    accelerator->give_back(device, event);
    cr_assert(accelerator->borrow(device) == event && accelerator->borrow(device) != event);
    stc_tensor result = download(device, places[STC_STREAM_COUNT]);
    expect_close(&result, &value, 0, "the last copy");
    close_gpu(device);
}

Test(cuda, a_capture_runs_nothing_and_each_replay_runs_it_all) {
    stc_device *device = open_gpu(0);
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_launch launch = small_matmul(1);
    stc_tensor expected = run_reference(launch).call.outputs[0];
    launch.fusion = STC_FUSE_ACCUMULATE;
    stc_choice choice = prepare_launch(device, &launch);
    stc_replay *replay = NULL;
    accelerator->annotate(device, "a range");
    accelerator->begin_capture(device);
    EXPECT_OK(device->backend->launch(device, &choice, &launch));
    EXPECT_OK(accelerator->end_capture(device, &replay));
    accelerator->annotate(device, NULL);
    for (int runs = 0; runs < 3; runs++) {
        stc_tensor total = download(device, launch.call.outputs[0]);
        stc_tensor multiple = lasting_tensor(total.type);
        for (int64_t i = 0; i < stc_type_elements(total.type); i++)
            stc_tensor_set(&multiple, i, runs * stc_tensor_get(&expected, i));
        expect_close(&total, &multiple, rounding_of(STC_F32), "the total");
        EXPECT_OK(accelerator->replay(device, replay));
    }
    accelerator->discard(device, replay);
    close_gpu(device);
}

Test(cuda, stamps_are_in_order_on_the_hosts_clock) {
    stc_device *device = open_gpu(0);
    for (int round = 0; round < 2; round++) {
        double stamps[20] = {0};
        double before = stc_clock_seconds();
        for (int i = 0; i < STC_COUNT(stamps); i++)
            device->backend->stamp(device, &stamps[i]);
        EXPECT_OK(device->backend->synchronize(device));
        for (int i = 0; i < STC_COUNT(stamps); i++)
            cr_assert(stamps[i] >= (i ? stamps[i - 1] : before - 1e-4));
        cr_assert(stamps[19] <= stc_clock_seconds());
    }
    close_gpu(device);
}

static stc_status copy_on_gpu(const stc_call *call) {
    cudaError_t error = cudaMemcpyAsync(call->outputs[0].data, call->inputs[0].data,
                                        (size_t)stc_type_bytes(call->inputs[0].type),
                                        cudaMemcpyDeviceToDevice, stc_cuda_stream(call->device));
    return error ? stc_fail(STC_FAILED, "%s", cudaGetErrorString(error)) : STC_OK;
}

Test(cuda, a_users_op_runs_if_it_brings_a_kernel_and_is_never_fused) {
    stc_device *device = open_gpu(0);
    stc_tensor x = random_tensor(STC_TYPE(STC_F32, 9), 1);
    stc_op op = {.name = "same", .cuda_kernel = copy_on_gpu};
    stc_launch launch = launch_of(&op, NULL, &x, 1);
    stc_tensor y = run_on_gpu(device, launch, NULL).call.outputs[0];
    expect_close(&y, &x, 0, "y");
    stc_choice choice;
    launch.fusion = STC_FUSE_ADD;
    cr_assert(!device->backend->choose(&launch, &choice));
    launch.fusion = STC_FUSE_NOTHING;
    op.cuda_kernel = NULL;
    cr_assert(!device->backend->choose(&launch, &choice));
    close_gpu(device);
}

static stc_status report_abort(void *context, double waited) {
    (void)context, (void)waited;
    return stc_fail(STC_FAILED, "a peer has failed");
}

Test(cuda, a_wait_asks_the_watchdog_even_if_every_stream_has_ended) {
    stc_device *device = open_gpu(0);
    device->watchdog = report_abort;
    for (int i = 0; i < 20; i++)
        EXPECT_ERROR(device->backend->synchronize(device), STC_FAILED, "a peer has failed");
    close_gpu(device);
}

enum { RANKS = 4, ROUNDS = 10 };

typedef struct rank {
    pthread_t thread;
    stc_device *device;
    stc_launch launch;
    stc_status status;
} rank;

static stc_status capture_once(stc_device *device, stc_launch launch, char *memory) {
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_choice choice;
    stc_replay *replay = NULL;
    device->backend->choose(&launch, &choice);
    launch.call.inputs[0].data = memory;
    launch.call.inputs[1].data = memory + 256;
    launch.call.outputs[0].data = memory + 512;
    launch.shared = memory + 768;
    accelerator->begin_capture(device);
    stc_status status = device->backend->launch(device, &choice, &launch);
    stc_keep_first(&status, accelerator->end_capture(device, &replay));
    if (!status)
        status = accelerator->replay(device, replay);
    stc_keep_first(&status, device->backend->synchronize(device));
    accelerator->discard(device, replay);
    return status;
}

static void *allocate_and_capture(void *argument) {
    rank *self = argument;
    stc_device *device = self->device;
    for (int round = 0; round < ROUNDS && !self->status; round++) {
        stc_block block = {0};
        self->status = stc_device_reserve(device, &block, 1 << 17);
        if (!self->status)
            self->status = capture_once(device, self->launch, block.data);
        stc_device_release(device, &block);
    }
    return NULL;
}

Test(cuda, ranks_on_one_gpu_allocate_and_wait_while_others_capture) {
    rank ranks[RANKS];
    for (rank *r = ranks; r < ranks + RANKS; r++)
        *r = (rank){.device = open_gpu(0), .launch = small_matmul(1)};
    for (rank *r = ranks; r < ranks + RANKS; r++)
        cr_assert(pthread_create(&r->thread, NULL, allocate_and_capture, r) == 0);
    for (rank *r = ranks; r < ranks + RANKS; r++)
        pthread_join(r->thread, NULL);
    for (rank *r = ranks; r < ranks + RANKS; r++) {
        EXPECT_OK(r->status);
        close_gpu(r->device);
    }
}
