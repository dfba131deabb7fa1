#include "device/device.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"
#include "device/cpu/cpu.h"
#include "device/cuda/cuda.h"

#include <inttypes.h>

stc_status stc_device_reserve(stc_device *device, stc_block *block, int64_t bytes) {
    if (bytes <= block->bytes)
        return STC_OK;
    stc_device_release(device, block);
    block->data = device->backend->allocate(device, bytes);
    if (!block->data) {
        STC_TRY(device->backend->synchronize(device)); // it gives any other cause
        return stc_fail(STC_OUT_OF_MEMORY, "out of memory: the %s has no %" PRId64 " bytes more",
                        device->backend->name, bytes);
    }
    block->bytes = bytes;
    device->allocated_bytes += bytes;
    device->peak_bytes = stc_max(device->peak_bytes, device->allocated_bytes);
    return STC_OK;
}

void stc_device_release(stc_device *device, stc_block *block) {
    if (!block->data)
        return;
    device->backend->release(device, block->data, block->bytes);
    device->allocated_bytes -= block->bytes;
    *block = (stc_block){0};
}

static const stc_accelerator *accelerator_of(const stc_device *device) {
    return device ? device->backend->accelerator : NULL;
}

stc_status stc_reserve_on_host(stc_device *device, stc_block *block, int64_t bytes) {
    if (bytes <= block->bytes)
        return STC_OK;
    stc_release_on_host(device, block);
    const stc_accelerator *accelerator = accelerator_of(device);
    block->data = accelerator ? accelerator->pin(device, bytes) : stc_allocate_pages(bytes);
    block->bytes = block->data ? bytes : 0;
    return block->data ? STC_OK : stc_out_of_memory();
}

void stc_release_on_host(stc_device *device, stc_block *block) {
    if (block->data && accelerator_of(device))
        accelerator_of(device)->unpin(device, block->data);
    else
        stc_free_pages(block->data, block->bytes);
    *block = (stc_block){0};
}

void *stc_cuda_stream(stc_device *device) {
    const stc_accelerator *accelerator = accelerator_of(device);
    return accelerator ? accelerator->native(device, STC_STREAM_COMPUTE) : NULL;
}

stc_device_kind stc_default_device(void) {
    int count = 0;
    stc_status why_none = stc_gpu_count(&count);
    stc_device_kind kind = why_none ? STC_CPU : STC_CUDA;
    stc_status_free(why_none);
    return kind;
}

stc_status stc_find_backend(stc_device_kind kind, const stc_backend **out_backend) {
    STC_REQUIRE(kind == STC_CPU || kind == STC_CUDA, "%d is no kind of device", (int)kind);
    *out_backend = &stc_cpu_backend;
    return kind == STC_CUDA ? stc_cuda_backend(out_backend) : STC_OK;
}
