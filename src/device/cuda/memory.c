// Device memory, pinned memory, and copies.
#include "device/cuda/context.h"

#include "base/integer.h"

#include <string.h>

// Running out of memory leaves the device as it was, and is told by the NULL alone.
static bool allocated(stc_cuda_context *context, stc_status status) {
    if (stc_status_code(status) != STC_OUT_OF_MEMORY)
        return stc_cuda_keep(context, status);
    stc_status_free(status);
    return false;
}

// It waits, so that any stream may use the memory at once.
static stc_status clear(stc_cuda_context *context, void *memory, size_t bytes) {
    STC_TRY(
        STC_CUDA_CALL(cudaMemsetAsync, memory, 0, bytes, context->streams[STC_STREAM_INTERNAL]));
    return stc_cuda_wait(context, STC_STREAM_INTERNAL, STC_STREAM_INTERNAL + 1);
}

void *stc_cuda_allocate(stc_device *device, int64_t bytes) {
    stc_cuda_context *context = stc_context_of(device);
    size_t size = (size_t)stc_max(bytes, 1);
    void *memory = NULL;
    if (!stc_cuda_enter(context) || !allocated(context, STC_CUDA_CALL(cudaMalloc, &memory, size)))
        return NULL;
    if (stc_cuda_keep(context, clear(context, memory, size)))
        return memory;
    stc_cuda_release(device, memory, bytes);
    return NULL;
}

void stc_cuda_release(stc_device *device, void *memory, int64_t bytes) {
    (void)bytes;
    stc_cuda_context *context = stc_context_of(device);
    if (memory && stc_cuda_wait_until_idle(context))
        stc_cuda_keep(context, STC_CUDA_CALL(cudaFree, memory));
}

void *stc_cuda_pin(stc_device *device, int64_t bytes) {
    stc_cuda_context *context = stc_context_of(device);
    size_t size = (size_t)stc_max(bytes, 1);
    void *memory = NULL;
    if (!stc_cuda_enter(context) ||
        !allocated(context, STC_CUDA_CALL(cudaHostAlloc, &memory, size, cudaHostAllocPortable)))
        return NULL;
    return memset(memory, 0, size);
}

void stc_cuda_unpin(stc_device *device, void *memory) {
    stc_cuda_context *context = stc_context_of(device);
    if (memory && stc_cuda_wait_until_idle(context))
        stc_cuda_keep(context, STC_CUDA_CALL(cudaFreeHost, memory));
}

static stc_status fill_with_zeros(void *to, size_t bytes, cudaStream_t stream) {
    struct cudaPointerAttributes where;
    STC_TRY(STC_CUDA_CALL(cudaPointerGetAttributes, &where, to));
    if (where.type != cudaMemoryTypeUnregistered)
        return STC_CUDA_CALL(cudaMemsetAsync, to, 0, bytes, stream);
    memset(to, 0, bytes); // no stream can still be using pageable memory
    return STC_OK;
}

void stc_cuda_copy(stc_device *device, stc_stream stream, void *to, const void *from,
                   int64_t bytes) {
    stc_cuda_context *context = stc_context_of(device);
    if (!bytes || !stc_cuda_enter(context))
        return;
    cudaStream_t handle = context->streams[stream];
    stc_cuda_keep(context, from ? STC_CUDA_CALL(cudaMemcpyAsync, to, from, (size_t)bytes,
                                                cudaMemcpyDefault, handle)
                                : fill_with_zeros(to, (size_t)bytes, handle));
}
