#include "device/cpu/cpu.h"

#include <stagecoach/machine.h>

#include "base/memory.h"
#include "base/status.h"
#include "device/cpu/binding.h"
#include "device/cpu/kernels/bf16/matmul.h"
#include "device/cpu/widen.h"

#include <string.h>

typedef struct cpu_device {
    stc_device device;
    const stc_isa *isa;
    stc_pool *pool;
} cpu_device;

static bool needs_widening(const stc_binding *binding, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    return binding->f32_input >= 0 && !binding->converts &&
           (stc_is_narrow(&call->inputs[binding->f32_input]) ||
            (call->output_count && stc_is_narrow(&call->outputs[0])));
}

static bool applies(const stc_binding *binding, const stc_launch *launch) {
    if (binding->op != launch->op || (binding->accepts && !binding->accepts(stc_isa_at(0), launch)))
        return false;
    if (needs_widening(binding, launch))
        return !launch->op->updates;
    return binding->f32_input < 0 || stc_is_array(&launch->call.inputs[binding->f32_input]);
}

static const stc_binding *find_binding(const stc_launch *launch) {
    const stc_binding *lists[] = {
        stc_bf16_bindings,        stc_embedding_bindings,      stc_layer_bindings,
        stc_piece_bindings,       stc_pointwise_bindings,      stc_update_bindings,
        stc_window_bindings,      stc_channel_norm_bindings,   stc_head_bindings,
        stc_attention_bindings,   stc_sliced_matmul_bindings,  stc_each_square_bindings,
        stc_sliced_head_bindings, stc_batched_matmul_bindings, stc_gather_bindings,
        stc_permute_bindings,     stc_reduction_bindings};
    for (int i = 0; i < STC_COUNT(lists); i++)
        for (const stc_binding *binding = lists[i]; binding->op; binding++)
            if (applies(binding, launch))
                return binding;
    return NULL;
}

static bool choose(const stc_launch *launch, stc_choice *out_choice) {
    const stc_binding *binding = find_binding(launch);
    bool fused = launch->fusion != STC_FUSE_NOTHING;
    out_choice->kernel = binding;
    if (!binding)
        return !fused && launch->op->kernel;
    if (fused && !(binding->fusions >> launch->fusion & 1U))
        return false;
    if (needs_widening(binding, launch))
        return stc_widened_plan(binding, stc_isa_at(0), launch, out_choice);
    if (binding->plan)
        binding->plan(stc_isa_at(0), launch, out_choice);
    return true;
}

bool stc_cpu_is_vectorized(const stc_choice *choice) {
    return choice->kernel != NULL;
}

double stc_cpu_speedup(stc_dtype dtype) {
    return dtype == STC_BF16 && stc_cpu_multiplies_bf16(stc_isa_at(0)) ? 1.6 : 1;
}

static int64_t prepack_bytes(stc_type weight) {
    return stc_cpu_prepack_bytes(stc_isa_at(0), weight.shape[1], weight.shape[0]);
}

static void close_device(stc_device *device) {
    stc_pool_destroy(((cpu_device *)device)->pool);
    stc_free(device);
}

static stc_status open_device(const stc_device_options *options, stc_device **out_device) {
    cpu_device *cpu = stc_allocate(1, sizeof *cpu);
    if (!cpu)
        return stc_out_of_memory();
    *cpu = (cpu_device){.device.backend = &stc_cpu_backend, .isa = stc_isa_at(0)};
    stc_status status = stc_pool_create(&options->threads, &cpu->pool);
    if (status)
        close_device(&cpu->device);
    else
        *out_device = &cpu->device;
    return status;
}

static void *allocate(stc_device *device, int64_t bytes) {
    (void)device;
    return stc_allocate_pages(bytes);
}

static void release(stc_device *device, void *memory, int64_t bytes) {
    (void)device;
    stc_free_pages(memory, bytes);
}

static stc_status launch_kernel(stc_device *device, const stc_choice *choice,
                                const stc_launch *launch) {
    const cpu_device *self = (const cpu_device *)device;
    const stc_binding *binding = choice->kernel;
    if (!binding)
        return launch->op->kernel(&launch->call);
    stc_cpu cpu = {self->isa, self->pool, launch->workspace, launch->workspace_bytes};
    return needs_widening(binding, launch) ? stc_widened_run(binding, &cpu, launch)
                                           : binding->run(&cpu, launch);
}

static void prepack_weight(stc_device *device, const stc_tensor *weight, void *prepacked) {
    const cpu_device *self = (const cpu_device *)device;
    stc_cpu cpu = {.isa = self->isa, .pool = self->pool};
    stc_cpu_prepack(&cpu, weight->type.shape[1], weight->type.shape[0], stc_transposed(weight),
                    prepacked);
}

static void copy(stc_device *device, void *to, const void *from, int64_t bytes) {
    (void)device;
    if (bytes && from)
        memcpy(to, from, (size_t)bytes);
    else if (bytes)
        memset(to, 0, (size_t)bytes);
}

static void stamp(stc_device *device, double *out_seconds) {
    (void)device;
    *out_seconds = stc_clock_seconds();
}

static stc_status synchronize(stc_device *device) {
    (void)device; // every call above has finished its work when it returns
    return STC_OK;
}

const stc_backend stc_cpu_backend = {
    .name = "CPU",
    .choose = choose,
    .prepack_bytes = prepack_bytes,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .launch = launch_kernel,
    .prepack = prepack_weight,
    .copy = copy,
    .stamp = stamp,
    .synchronize = synchronize,
};
