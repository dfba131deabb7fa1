#include "device/device.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <inttypes.h>

stc_status stc_device_reserve(stc_device *device, stc_block *block, int64_t bytes) {
    if (bytes <= block->bytes)
        return STC_OK;
    stc_device_release(device, block);
    block->data = device->backend->allocate(device, bytes);
    if (!block->data)
        return stc_fail(STC_OUT_OF_MEMORY, "out of memory: the %s has no %" PRId64 " bytes more",
                        device->backend->name, bytes);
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

stc_status stc_reserve_on_host(stc_block *block, int64_t bytes) {
    if (bytes <= block->bytes)
        return STC_OK;
    stc_free_pages(block->data, block->bytes);
    block->data = stc_allocate_pages(bytes);
    block->bytes = block->data ? bytes : 0;
    return block->data ? STC_OK : stc_out_of_memory();
}
