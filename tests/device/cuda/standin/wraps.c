// Two places where the linker puts the stand-ins between the library and what it calls.
#include "device/cuda/standin/state.h"

#include "device/cuda/cuda.h"

#include <dlfcn.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_dlopen(const char *file, int mode);
void *__wrap_dlopen(const char *file, int mode);
stc_status __real_stc_cuda_backend(const stc_backend **out_backend);
stc_status __wrap_stc_cuda_backend(const stc_backend **out_backend);

// NVIDIA's libraries are found in the program itself.
void *__wrap_dlopen(const char *file, int mode) {
    if (file && strstr(file, "stagecoach-cudnn")) {
        LOCKED;
        return __real_dlopen(standin_settings.cudnn ? NULL : "/no/cuDNN", mode);
    }
    bool stands_in = file && (strstr(file, "libcublasLt.so") || strstr(file, "libnccl.so"));
    return __real_dlopen(stands_in ? NULL : file, mode);
}

// The runtime does not know what a kernel reads and writes, but the back end's caller does. So the
// back end is handed out with a `launch` that first declares the operands.
static const stc_backend *real;
static stc_backend wrapped;

static stc_status open_device(const stc_device_options *options, stc_device **out_device) {
    STC_TRY(real->open(options, out_device));
    (*out_device)->backend = &wrapped;
    return STC_OK;
}

static standin_access access_to(const stc_tensor *tensor, bool writes) {
    return (standin_access){tensor->data, stc_type_bytes(tensor->type), writes};
}

static stc_status launch_kernel(stc_device *device, const stc_choice *choice,
                                const stc_launch *launch) {
    const stc_call *call = &launch->call;
    if (launch->op->on_host) // it may use other streams
        return real->launch(device, choice, launch);
    standin_access accesses[2 * STC_MAX_OPERANDS + 2] = {
        {launch->shared, choice->shared_bytes, true}};
    int count = 1;
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i))
            accesses[count++] = access_to(&call->inputs[i], launch->op->updates >> i & 1U);
    for (int i = 0; i < call->output_count; i++)
        accesses[count++] = access_to(&call->outputs[i], true);
    if (launch->fusion != STC_FUSE_NOTHING)
        accesses[count++] = access_to(&(stc_tensor){call->outputs[0].type, launch->extra},
                                      launch->fusion == STC_FUSE_ACTIVATION);

    // A broken rule fails the launch that follows, or else the next wait.
    cudaStream_t stream = stc_cuda_stream(device);
    if (standin_gpu_of_stream(stream) == standin_current_gpu())
        standin_enqueue(
            stream,
            &(standin_work){.name = launch->op->name, .accesses = accesses, .access_count = count});
    return real->launch(device, choice, launch);
}

stc_status __wrap_stc_cuda_backend(const stc_backend **out_backend) {
    STC_TRY(__real_stc_cuda_backend(out_backend));
    LOCKED;
    if (!real) {
        real = *out_backend;
        wrapped = *real;
        wrapped.open = open_device;
        wrapped.launch = launch_kernel;
    }
    *out_backend = &wrapped;
    return STC_OK;
}
// NOLINTEND(bugprone-reserved-identifier)
