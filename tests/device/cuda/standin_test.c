// The stand-ins can fail: each test breaks one rule, and sees it caught.
#include "device/cuda/launcher.h"

#include "device/cuda/standin/standin.h"
#include "device/cuda/standin/work.h"
#include "ops/ops.h"

#include <cublasLt.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) cr_assert_eq((int)(call), 0, "%s", #call)

// Two streams, an event, two device buffers and a pinned one, on a fresh machine.
static struct {
    cudaStream_t first, second;
    cudaEvent_t event;
    void *x, *y;
    unsigned char *pinned;
} the;

enum { BYTES = 1024 };

static void start(uint64_t seed) {
    standin_reset((standin_options){.seed = seed, .quiet = true, .memory_bytes = 1 << 20});
    OK(cudaSetDevice(0));
    if (the.first) {
        OK(cudaStreamSynchronize(the.first));
        OK(cudaStreamSynchronize(the.second));
        OK(cudaStreamDestroy(the.first));
        OK(cudaStreamDestroy(the.second));
    }
    OK(cudaStreamCreateWithFlags(&the.first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&the.second, cudaStreamNonBlocking));
    OK(cudaEventCreateWithFlags(&the.event, 0));
    OK(cudaMalloc(&the.x, BYTES));
    OK(cudaMalloc(&the.y, BYTES));
    OK(cudaHostAlloc((void **)&the.pinned, BYTES, 0));
}

static cudaError_t copy(void *to, const void *from, cudaStream_t stream) {
    return cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault, stream);
}

static void expect_violation(int result, const char *words) {
    cr_assert_neq(result, 0, "no call failed for: %s", words);
    cr_assert(strstr(standin_violation(), words), "%s", standin_violation());
    cr_assert_neq(cudaMemsetAsync(the.x, 0, 1, the.first), cudaSuccess);
}

Test(standin, work_is_deferred_and_fresh_memory_is_poisoned) {
    start(0);
    memset(the.pinned, 1, BYTES);
    OK(copy(the.pinned, the.x, the.first));
    cr_assert_eq(the.pinned[0], 1);
    OK(cudaStreamSynchronize(the.first));
    cr_assert(the.pinned[0] == 0xff && the.pinned[BYTES - 1] == 0xff);
}

static char order[8];

static bool sign(void *closure) {
    order[strlen(order)] = *(char *)closure;
    return true;
}

Test(standin, seeds_interleave_streams_differently_and_keep_each_in_order) {
    int overtaken = 0;
    for (uint64_t seed = 0; seed < 32; seed++) {
        start(seed);
        memset(order, 0, sizeof order);
        for (const char *letter = "abAB"; *letter; letter++)
            OK(standin_enqueue(*letter >= 'a' ? the.first : the.second,
                               &(standin_work){"sign", sign, letter, 1, NULL, 0, false}));
        OK(cudaStreamSynchronize(the.first));
        OK(cudaStreamSynchronize(the.second));
        cr_assert(strchr(order, 'a') < strchr(order, 'b') &&
                  strchr(order, 'A') < strchr(order, 'B'));
        overtaken += order[0] == 'A';
    }
    cr_assert(overtaken > 4 && overtaken < 28, "%d", overtaken);
}

// Writes x on one stream, reads it on the other, and writes it again on the first.
static cudaError_t write_read_write(void) {
    cudaMemsetAsync(the.x, 5, BYTES, the.first);
    cudaEventRecord(the.event, the.first);
    cudaStreamWaitEvent(the.second, the.event, 0);
    copy(the.pinned, the.x, the.second);
    cudaEventRecord(the.event, the.second);
    cudaStreamWaitEvent(the.first, the.event, 0);
    cudaMemsetAsync(the.x, 6, BYTES, the.first);
    return cudaStreamSynchronize(the.first);
}

Test(standin, each_dropped_wait_is_a_race_whatever_the_seed) {
    for (uint64_t seed = 0; seed < 8; seed++) {
        start(seed);
        OK(write_read_write());
        cr_assert_eq(the.pinned[0], 5);
        for (int nth = 1; nth <= 2; nth++) {
            start(seed);
            standin_drop_wait(nth);
            expect_violation(write_read_write(),
                             nth == 1 ? "a race: cudaMemcpyAsync" : "a race: cudaMemsetAsync");
        }
    }
}

Test(standin, reads_separate_ranges_and_what_the_host_has_awaited_do_not_race) {
    start(0);
    OK(cudaMemsetAsync(the.x, 1, BYTES / 2, the.first));
    OK(cudaMemsetAsync((char *)the.x + BYTES / 2, 2, BYTES / 2, the.second));
    OK(cudaStreamSynchronize(the.first));
    OK(cudaStreamSynchronize(the.second));
    OK(copy(the.y, the.x, the.first));
    OK(copy(the.pinned, the.x, the.second));
    expect_violation(cudaFree(the.x), "may still be using");
}

Test(standin, a_replayed_kernel_races_by_its_operands) {
    standin_reset((standin_options){.quiet = true});
    stc_device *device = open_gpu(0);
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_tensor x = random_tensor(STC_TYPE(STC_F32, 4, 4), 1);
    stc_launch launch = launch_of(&stc_op_linear_gradient, NULL, (stc_tensor[]){x, x}, 2);
    stc_choice choice = prepare_launch(device, &launch);
    stc_replay *replay = NULL;
    accelerator->begin_capture(device);
    EXPECT_OK(device->backend->launch(device, &choice, &launch));
    EXPECT_OK(accelerator->end_capture(device, &replay));
    EXPECT_OK(device->backend->synchronize(device));
    accelerator->copy(device, STC_STREAM_GATHER, launch.call.inputs[1].data, NULL, 4);
    EXPECT_ERROR(accelerator->replay(device, replay), STC_FAILED, "a race: linear_gradient");
    accelerator->discard(device, replay);
    close_gpu(device);
}

Test(standin, streams_events_and_memory_belong_to_their_gpu) {
    cudaStream_t other = NULL;
    for (int rule = 0; rule < 3; rule++) {
        start(0);
        OK(cudaSetDevice(1));
        OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
        if (rule == 0)
            expect_violation(copy(the.y, the.x, the.first), "while GPU 1 is current");
        else if (rule == 1)
            expect_violation(cudaEventRecord(the.event, other), "an event of GPU 0");
        else
            expect_violation(copy(the.y, the.x, other), "uses the memory of GPU 0");
    }
    start(0);
    expect_violation(copy(the.y, the.x, NULL), "the default stream");
    start(0);
    expect_violation(cudaMemsetAsync(the.x, 0, BYTES + 1, the.first), "past the end");
    start(0);
    expect_violation(cudaStreamWaitEvent(the.first, the.event, 0), "never recorded");
}

Test(standin, a_capture_forbids_allocating_waiting_and_pageable_copies) {
    void *memory = NULL;
    cudaGraph_t graph = NULL;
    for (int rule = 0; rule < 4; rule++) {
        start(0);
        OK(cudaStreamBeginCapture(the.first, cudaStreamCaptureModeThreadLocal));
        if (rule == 0)
            expect_violation(cudaMalloc(&memory, 1), "cudaMalloc during this thread's capture");
        else if (rule == 1)
            expect_violation(cudaStreamQuery(the.second), "during this thread's capture");
        else if (rule == 2)
            expect_violation(cudaEventRecord(the.event, the.first), "that is capturing");
        else
            expect_violation(copy(the.x, lasting(BYTES), the.first), "pageable");
        cr_assert_neq(cudaStreamEndCapture(the.first, &graph), cudaSuccess);
    }
}

static atomic_int polls;

static bool never_end(void *closure) {
    (void)closure;
    polls++;
    return false;
}

static void wait_for_peer(cudaStream_t stream) {
    OK(standin_enqueue(
        stream, &(standin_work){.name = "ncclRecv", .poll = never_end, .waits_for_peers = true}));
}

Test(standin, nothing_is_allocated_freed_or_loaded_while_nccl_waits) {
    void *memory = NULL;
    start(0);
    wait_for_peer(the.first);
    while (!polls) // with no call from the host
        usleep(1000);
    expect_violation(cudaMalloc(&memory, 1), "cudaMalloc while an NCCL operation waits");
    cudaStreamSynchronize(the.first);
    start(0);
    wait_for_peer(the.first);
    expect_violation(cudaFree(the.y), "cudaFree while an NCCL operation waits");
    cudaStreamSynchronize(the.first);

    standin_reset((standin_options){.quiet = true});
    stc_device *device = open_gpu(0);
    stc_tensor x = random_tensor(STC_TYPE(STC_F32, 4, 4), 1);
    stc_launch launch = launch_of(&stc_op_linear_gradient, NULL, (stc_tensor[]){x, x}, 2);
    stc_choice choice = prepare_launch(device, &launch);
    wait_for_peer(the.first);
    EXPECT_ERROR(device->backend->launch(device, &choice, &launch), STC_FAILED,
                 "the first launch of a kernel while an NCCL operation waits");
    cudaStreamSynchronize(the.first);
    close_gpu(device);
}

Test(standin, what_makes_the_host_wait_is_counted_and_memory_runs_out) {
    start(0);
    void *memory = NULL;
    standin_counts before = standin_count();
    OK(copy(the.x, the.pinned, the.first));
    OK(copy(the.y, lasting(BYTES), the.first));
    OK(copy(lasting(BYTES), the.x, the.first));
    OK(cudaStreamSynchronize(the.first));
    OK(cudaMalloc(&memory, 1 << 19));
    cr_assert_eq(cudaMalloc(&memory, 1 << 19), cudaErrorMemoryAllocation);
    standin_counts after = standin_count();
    cr_assert_eq(after.pageable_copies - before.pageable_copies, 2);
    cr_assert_eq(after.blocking_calls - before.blocking_calls, 1);
    cr_assert_eq(after.allocations - before.allocations, 1);
    cr_assert_null(standin_violation());
}

Test(standin, host_code_that_reads_device_memory_dies) {
    if (!standin_guards_memory())
        cr_skip_test("this processor has no protection keys");
    start(0);
    OK(write_read_write());
    pid_t child = fork();
    if (!child) {
        signal(SIGSEGV, SIG_DFL);
        _exit(*(volatile char *)the.x);
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

// Matmuls of bf16 matrices, under cuBLASLt's default preference but for `reductions`.
static cublasStatus_t multiply_batch(uint32_t reductions, int offset, int32_t matrices,
                                     int64_t stride) {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatrixLayout_t layout;
    cublasLtMatmulPreference_t wish;
    OK(cublasLtCreate(&handle));
    OK(cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatrixLayoutCreate(&layout, CUDA_R_16BF, 8, 8, 8));
    OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &matrices,
                                        sizeof matrices));
    OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                        &stride, sizeof stride));
    OK(cublasLtMatmulPreferenceCreate(&wish));
    OK(cublasLtMatmulPreferenceSetAttribute(wish, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                            &reductions, sizeof reductions));
    cublasLtMatmulHeuristicResult_t best;
    int count = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle, matmul, layout, layout, layout,
                                                           layout, wish, 1, &best, &count);
    if (!status)
        status = cublasLtMatmul(handle, matmul, &(float){1}, (char *)the.x + offset, layout, the.x,
                                layout, &(float){0}, the.y, layout, the.y, layout, &best.algo,
                                (char *)the.y + 512, 512, the.first);
    cublasLtMatmulPreferenceDestroy(wish);
    cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(matmul);
    cublasLtDestroy(handle);
    return status;
}

static cublasStatus_t multiply(uint32_t reductions, int offset) {
    return multiply_batch(reductions, offset, 1, 0);
}

Test(standin, cublaslt_holds_callers_to_their_alignment_and_to_sums_in_f32) {
    start(0);
    OK(multiply(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 256));
    expect_violation(multiply(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 64), "on the 256 bytes");
    start(0);
    expect_violation(multiply(CUBLASLT_REDUCTION_SCHEME_MASK, 0), "add the parts in 16 bits");
}

Test(standin, cublaslt_holds_every_matrix_of_a_batch_to_the_same) {
    const uint32_t in_f32 = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    start(0);
    OK(multiply_batch(in_f32, 0, 2, 128));
    expect_violation(multiply_batch(in_f32, 0, 2, 64), "on the 256 bytes");
    start(0);
    expect_violation(multiply_batch(in_f32, 0, 2, 0), "the results of a batch overlap");
    start(0);
    expect_violation(multiply_batch(in_f32, 0, 3, 128), "an operand lies in the workspace");
    start(0);
    expect_violation(multiply_batch(in_f32, 0, 65536, 128), "a grid has room for 1 to 65535");
}
