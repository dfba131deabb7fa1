// How the back end fails, which takes the stand-ins to show.
#include "device/cuda/launcher.h"

#include "base/library.h"
#include "base/status.h"
#include "device/cuda/standin/standin.h"
#include "device/cuda/standin/work.h"
#include "ops/ops.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static void expect_no_gpu(standin_options options, const char *words) {
    standin_reset(options);
    int count = 1;
    const stc_backend *backend = NULL;
    EXPECT_ERROR(stc_gpu_count(&count), STC_INVALID, words);
    cr_assert_eq(count, 0);
    EXPECT_ERROR(stc_find_backend(STC_CUDA, &backend), STC_INVALID, words);
}

Test(cuda_failure, a_machine_with_no_usable_gpu_says_why) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    expect_no_gpu((standin_options){.driver = -1}, "no NVIDIA driver is loaded");
    expect_no_gpu((standin_options){.driver = 11080}, "the NVIDIA driver is for CUDA 11.8, but");
    expect_no_gpu((standin_options){.gpus = -1}, "finds no GPU");
    expect_no_gpu((standin_options){.capability = 75}, "is sm_75, but the kernels need sm_80");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    expect_no_gpu((standin_options){0}, "CUDA_VISIBLE_DEVICES is \"\"");
    setenv("CUDA_VISIBLE_DEVICES", "9", 1);
    expect_no_gpu((standin_options){0}, "CUDA_VISIBLE_DEVICES is \"9\"");
}

Test(cuda_failure, a_missing_library_or_function_is_named) {
    void *table[2];
    stc_library absent = {"Nothing", "libnothing.so.1", "/nowhere", "first "};
    EXPECT_ERROR(stc_library_load(&absent, table), STC_INVALID, "Nothing cannot be loaded (lib");
    stc_library old = {"Math", "libm.so.6", NULL, "cos no_such_function "};
    EXPECT_ERROR(stc_library_load(&old, table), STC_INVALID, "libm.so.6 has no no_such_function");
}

// Uses every entry of the tables once.
static stc_status exercise(stc_device *device, stc_block *memory, stc_block *pinned) {
    const stc_accelerator *accelerator = device->backend->accelerator;
    STC_TRY(stc_device_reserve(device, memory, 1 << 17));
    STC_TRY(stc_reserve_on_host(device, pinned, 64));
    stc_tensor inputs[] = {{STC_TYPE(STC_F32, 4, 4), memory->data},
                           {STC_TYPE(STC_F32, 4, 4), memory->data + 64},
                           {STC_TYPE(STC_F32, 4), memory->data + 128}};
    stc_launch launch = launch_of(&stc_op_linear, &(stc_weight_layout){STC_IN_OUT}, inputs, 3);
    launch.call.outputs[0].data = memory->data + 192;
    launch.shared = memory->data + 256;
    stc_choice choice;
    cr_assert(device->backend->choose(&launch, &choice));

    static double stamp;
    stc_replay *replay = NULL;
    device->backend->copy(device, memory->data, NULL, 64);
    accelerator->begin_capture(device);
    stc_status status = device->backend->launch(device, &choice, &launch);
    stc_keep_first(&status, accelerator->end_capture(device, &replay));
    if (!status)
        status = accelerator->replay(device, replay);
    accelerator->discard(device, replay);
    STC_TRY(status);
    stc_event *event = accelerator->borrow(device);
    accelerator->record(device, STC_STREAM_COMPUTE, event);
    accelerator->await(device, STC_STREAM_HOST, event);
    accelerator->copy(device, STC_STREAM_HOST, pinned->data, memory->data + 192, 64);
    device->backend->stamp(device, &stamp);
    return device->backend->synchronize(device);
}

static stc_status live_once(void) {
    const stc_backend *backend = NULL;
    stc_device *device = NULL;
    stc_block memory = {0}, pinned = {0};
    STC_TRY(stc_find_backend(STC_CUDA, &backend));
    STC_TRY(backend->open(&(stc_device_options){0}, &device));
    stc_status status = exercise(device, &memory, &pinned);
    stc_device_release(device, &memory);
    stc_release_on_host(device, &pinned);
    backend->close(device);
    return status;
}

Test(cuda_failure, whichever_call_fails_is_named_and_nothing_is_left_behind) {
    const char *names[] = {NULL, "cudaSetDevice", "cudaStreamQuery"};
    for (int kind = 0; kind < STC_COUNT(names); kind++) {
        int nth = 1;
        for (int reported = 0;; nth++) {
            standin_reset((standin_options){.gpus = 1, .seed = (uint64_t)nth});
            standin_fail_call(names[kind], nth);
            stc_status status = live_once();
            const char *message = stc_status_message(status);
            cr_assert_null(standin_violation());
            cr_assert_eq(standin_count().objects, 0, "after call %d: %s", nth, message);
            if (!standin_count().injected) {
                EXPECT_OK(status);
                cr_assert_geq(reported, kind ? 5 : 40);
                break;
            }
            // Those that are counted by name also run while closing, which has no status.
            cr_assert(status || kind, "call %d failed in silence", nth);
            cr_assert(!status || strstr(message, "cuda") || strstr(message, "cublasLt") ||
                          stc_status_code(status) == STC_OUT_OF_MEMORY,
                      "%s", message);
            reported += status != NULL;
            stc_status_free(status);
        }
    }
}

static atomic_bool peer_has_come;

static bool meet_peer(void *closure) {
    (void)closure;
    return peer_has_come;
}

static stc_status give_up_soon(void *context, double waited) {
    ++*(int *)context;
    return waited < 0.02 ? STC_OK : stc_fail(STC_TIMED_OUT, "the peer is silent");
}

Test(cuda_failure, a_stream_that_never_ends_holds_up_neither_a_wait_nor_closing, .timeout = 60) {
    stc_device *device = open_gpu(0);
    upload(device, (stc_tensor){STC_TYPE(STC_F32, 4), NULL});
    int questions = 0;
    device->watchdog = give_up_soon;
    device->watchdog_context = &questions;
    standin_work receive = {.name = "ncclRecv", .poll = meet_peer, .waits_for_peers = true};
    void *stream = device->backend->accelerator->native(device, STC_STREAM_PIPELINE);
    cr_assert_eq(standin_enqueue(stream, &receive), cudaSuccess);
    EXPECT_ERROR(device->backend->synchronize(device), STC_TIMED_OUT, "the peer is silent");
    cr_assert_gt(questions, 0);
    close_gpu(device);
    cr_assert_null(standin_violation()); // as it would be, had anything been freed
    peer_has_come = true;
    cr_assert_eq(cudaStreamSynchronize(stream), cudaSuccess);
}

Test(cuda_failure, a_device_may_be_closed_in_the_middle_of_a_capture) {
    stc_device *device = open_gpu(0);
    upload(device, (stc_tensor){STC_TYPE(STC_F32, 4), NULL});
    device->backend->accelerator->begin_capture(device);
    close_gpu(device);
    cr_assert_null(standin_violation());
    cr_assert_eq(standin_count().objects, 0);
}

Test(cuda_failure, devices_on_two_gpus_may_take_turns_on_one_thread) {
    stc_device *devices[] = {open_gpu(2), open_gpu(5)};
    stc_block memory[2] = {0}, pinned[2] = {0};
    for (int turn = 0; turn < 4; turn++)
        EXPECT_OK(exercise(devices[turn % 2], &memory[turn % 2], &pinned[turn % 2]));
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(standin_gpu_of_memory(memory[i].data, 1), i ? 5 : 2);
        stc_device_release(devices[i], &memory[i]);
        stc_release_on_host(devices[i], &pinned[i]);
        close_gpu(devices[i]);
    }
    cr_assert_null(standin_violation());
}
