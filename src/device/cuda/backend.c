// The back end's tables: choosing and launching kernels, and a device's life.
#include "device/cuda/cuda.h"

#include "base/memory.h"
#include "device/cuda/binding.h"
#include "device/cuda/blas.h"
#include "device/cuda/context.h"
#include "device/cuda/cudnn/cudnn.h"

#include <pthread.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)(name)
#define nvtxRangePop() (void)0
#endif

// ---- Kernels ----

static const stc_cuda_binding *choose_among(const stc_cuda_binding *list, const stc_launch *launch,
                                            stc_choice *out_choice) {
    for (const stc_cuda_binding *binding = list; binding->op; binding++) {
        bool fuses = launch->fusion == STC_FUSE_NOTHING || binding->fusions >> launch->fusion & 1U;
        if (binding->op != launch->op || !fuses)
            continue;
        *out_choice = (stc_choice){.kernel = binding, .prepacked_input = -1};
        if (!binding->plan || binding->plan(launch, out_choice))
            return binding;
    }
    return NULL;
}

const stc_cuda_binding *stc_cuda_choose_kernel(const stc_launch *launch, stc_choice *out_choice) {
    const stc_cuda_binding *binding = NULL;
    for (int i = 0; !binding && stc_cuda_kernel_bindings[i]; i++)
        binding = choose_among(stc_cuda_kernel_bindings[i], launch, out_choice);
    return binding;
}

const stc_cuda_binding *stc_cuda_choose_binding(const stc_launch *launch, stc_choice *out_choice) {
    const stc_cuda_binding *lists[] = {stc_cuda_matmul_bindings, stc_cuda_sliced_matmul_bindings,
                                       stc_cuda_cudnn_bindings, stc_cuda_head_bindings,
                                       stc_cuda_batched_matmul_bindings};
    const stc_cuda_binding *binding = NULL;
    for (int i = 0; !binding && i < STC_COUNT(lists); i++)
        binding = choose_among(lists[i], launch, out_choice);
    return binding ? binding : stc_cuda_choose_kernel(launch, out_choice);
}

static bool choose(const stc_launch *launch, stc_choice *out_choice) {
    if (stc_cuda_choose_binding(launch, out_choice))
        return true;
    *out_choice = (stc_choice){.prepacked_input = -1};
    return launch->fusion == STC_FUSE_NOTHING && launch->op->cuda_kernel;
}

static stc_status prepare_launch(stc_device *device, const stc_choice *choice,
                                 const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of(device);
    const stc_cuda_binding *binding = choice->kernel;
    if (!binding || !binding->prepare)
        return STC_OK;
    STC_TRY(stc_cuda_resume(context));
    return binding->prepare(&context->queue, launch);
}

static stc_status launch_kernel(stc_device *device, const stc_choice *choice,
                                const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of(device);
    const stc_cuda_binding *binding = choice->kernel;
    if (!context->capturing)
        STC_TRY(prepare_launch(device, choice, launch));
    STC_TRY(stc_cuda_resume(context));
    cudaGetLastError(); // an error that the program's own calls left on this thread is not ours
    STC_TRY(binding ? binding->run(&context->queue, launch)
                    : launch->op->cuda_kernel(&launch->call));
    STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
    return context->capturing || launch->op->on_host ? STC_OK : stc_cuda_throttle(context);
}

// No choice asks for a prepacked weight.
static int64_t prepack_bytes(stc_type weight) {
    (void)weight;
    return 0;
}

static void prepack(stc_device *device, const stc_tensor *weight, void *memory) {
    (void)device, (void)weight, (void)memory;
}

// ---- Devices ----

static void close_device(stc_device *device) {
    stc_cuda_context *context = stc_context_of(device);
    bool idle = stc_cuda_wait_until_idle(context);
    stc_blas_close(context->blas, idle);
    stc_cudnn_close(context->cudnn, idle);
    if (idle) {
        stc_cuda_release(device, context->queue.fault, 0);
        stc_cuda_unpin(device, context->fault_copy);
        stc_cuda_close_streams(context);
    }
    stc_status_free(context->kept);
    stc_heap_clear(&context->heap);
    stc_free(context);
}

static stc_status prepare(stc_cuda_context *context) {
    STC_TRY(stc_cuda_resume(context));
    STC_TRY(stc_cuda_open_streams(context));
    context->queue.fault = stc_cuda_allocate(&context->device, sizeof(stc_cuda_fault));
    context->fault_copy = stc_cuda_pin(&context->device, sizeof(stc_cuda_fault));
    STC_TRY(stc_cuda_resume(context));
    if (!context->queue.fault || !context->fault_copy)
        return stc_fail(STC_OUT_OF_MEMORY, "%s failed: out of memory",
                        context->queue.fault ? "cudaHostAlloc" : "cudaMalloc");
    STC_TRY(stc_blas_open(&context->blas));
    return stc_cudnn_open(context->device.gpu, &context->cudnn);
}

static const stc_backend backend;

static stc_status open_device(const stc_device_options *options, stc_device **out_device) {
    STC_TRY(stc_cuda_check_gpu(options->gpu));
    stc_cuda_context *context = stc_allocate(1, sizeof *context);
    if (!context)
        return stc_out_of_memory();
    context->device.backend = &backend;
    context->device.gpu = options->gpu;
    stc_status status = prepare(context);
    if (status)
        close_device(&context->device);
    else
        *out_device = &context->device;
    return stc_status_wrap(status, "cannot open GPU %d", options->gpu);
}

static void copy_in_order(stc_device *device, void *to, const void *from, int64_t bytes) {
    stc_cuda_copy(device, STC_STREAM_COMPUTE, to, from, bytes);
}

// Whoever asks for a stream is about to use it, so its GPU becomes this thread's.
static void *native(stc_device *device, stc_stream stream) {
    stc_cuda_context *context = stc_context_of(device);
    stc_cuda_enter(context);
    return context->streams[stream];
}

// NVTX fills in its table at its first call, while other threads would read it unguarded.
static void start_nvtx(void) {
    nvtxRangePushA("stagecoach");
    nvtxRangePop();
}

static void annotate(stc_device *device, const char *name) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    (void)device;
    pthread_once(&started, start_nvtx);
    if (name)
        nvtxRangePushA(name);
    else
        nvtxRangePop();
}

static const stc_accelerator accelerator = {
    .free_bytes = stc_cuda_free_bytes,
    .pin = stc_cuda_pin,
    .unpin = stc_cuda_unpin,
    .native = native,
    .copy = stc_cuda_copy,
    .borrow = stc_cuda_borrow,
    .give_back = stc_cuda_give_back,
    .record = stc_cuda_record,
    .await = stc_cuda_await,
    .wait_for_compute = stc_cuda_wait_for_compute,
    .prepare = prepare_launch,
    .check_cudnn = stc_cudnn_check,
    .begin_capture = stc_cuda_begin_capture,
    .end_capture = stc_cuda_end_capture,
    .replay = stc_cuda_replay,
    .discard = stc_cuda_discard,
    .annotate = annotate,
};

static const stc_backend backend = {
    .name = "GPU",
    .accelerator = &accelerator,
    .choose = choose,
    .prepack_bytes = prepack_bytes,
    .open = open_device,
    .close = close_device,
    .allocate = stc_cuda_allocate,
    .release = stc_cuda_release,
    .launch = launch_kernel,
    .prepack = prepack,
    .copy = copy_in_order,
    .stamp = stc_cuda_stamp,
    .synchronize = stc_cuda_synchronize,
};

stc_status stc_cuda_backend(const stc_backend **out_backend) {
    int count = 0;
    stc_status status = stc_gpu_count(&count);
    *out_backend = status ? NULL : &backend;
    return status;
}
