#include "device/cuda/launcher.h"

static _Thread_local stc_block blocks[4096];
static _Thread_local int block_count;

stc_device *open_gpu(int gpu) {
    const stc_backend *backend = NULL;
    stc_device *device = NULL;
    EXPECT_OK(stc_find_backend(STC_CUDA, &backend));
    EXPECT_OK(backend->open(&(stc_device_options){.gpu = gpu}, &device));
    return device;
}

void close_gpu(stc_device *device) {
    while (block_count)
        stc_device_release(device, &blocks[--block_count]);
    device->backend->close(device);
}

static void *reserve(stc_device *device, int64_t bytes) {
    cr_assert(block_count < STC_COUNT(blocks));
    EXPECT_OK(stc_device_reserve(device, &blocks[block_count], bytes));
    return blocks[block_count++].data;
}

stc_tensor upload(stc_device *device, stc_tensor tensor) {
    int64_t bytes = stc_type_bytes(tensor.type);
    void *memory = reserve(device, bytes);
    device->backend->copy(device, memory, tensor.data, bytes);
    return (stc_tensor){tensor.type, memory};
}

stc_tensor download(stc_device *device, stc_tensor tensor) {
    stc_tensor copy = lasting_tensor(tensor.type);
    device->backend->copy(device, copy.data, tensor.data, stc_type_bytes(tensor.type));
    EXPECT_OK(device->backend->synchronize(device));
    return copy;
}

stc_launch launch_of(const stc_op *op, const void *attributes, const stc_tensor *inputs,
                     int count) {
    stc_launch launch = {
        .op = op, .call = {.attributes = attributes, .input_count = count, .output_count = 1}};
    for (int i = 0; i < count; i++) {
        launch.call.inputs[i] = inputs[i];
        launch.call.absent |= (uint32_t)!inputs[i].type.axes << i;
    }
    launch.call.outputs[0].type = inputs[0].type;
    if (op->infer)
        EXPECT_OK(op->infer(&launch.call));
    return launch;
}

stc_launch run_reference(stc_launch launch) {
    for (int i = 0; i < launch.call.output_count; i++)
        launch.call.outputs[i] = lasting_tensor(launch.call.outputs[i].type);
    EXPECT_OK(launch.op->kernel(&launch.call));
    return launch;
}

static stc_choice choose(stc_device *device, const stc_launch *launch,
                         const stc_cuda_binding *binding) {
    stc_choice choice = {.kernel = binding};
    while (binding && binding->op != launch->op)
        choice.kernel = ++binding;
    cr_assert(binding ? binding->plan(launch, &choice) : device->backend->choose(launch, &choice));
    return choice;
}

static stc_choice prepare_with(stc_device *device, stc_launch *launch,
                               const stc_cuda_binding *bindings) {
    stc_call *call = &launch->call;
    stc_choice choice = choose(device, launch, bindings);
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i))
            call->inputs[i] = upload(device, call->inputs[i]);
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = upload(device, call->outputs[i]);
    launch->extra = launch->fusion == STC_FUSE_ACCUMULATE ? call->outputs[0].data : NULL;
    call->device = device;

    // An executable's workspace is aligned no better than this.
    launch->shared = (char *)reserve(device, choice.shared_bytes + 64) + 64;
    return choice;
}

stc_choice prepare_launch(stc_device *device, stc_launch *launch) {
    return prepare_with(device, launch, NULL);
}

stc_launch run_on_gpu(stc_device *device, stc_launch launch, const stc_cuda_binding *bindings) {
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_choice choice = prepare_with(device, &launch, bindings);
    stc_replay *replay = NULL;
    EXPECT_OK(accelerator->prepare(device, &choice, &launch));
    accelerator->begin_capture(device);
    EXPECT_OK(device->backend->launch(device, &choice, &launch));
    EXPECT_OK(accelerator->end_capture(device, &replay));
    EXPECT_OK(accelerator->replay(device, replay));
    for (int i = 0; i < launch.call.output_count; i++)
        launch.call.outputs[i] = download(device, launch.call.outputs[i]);
    accelerator->discard(device, replay);
    return launch;
}
