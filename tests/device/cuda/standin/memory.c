// Device and pinned memory, and the races on it.
//
// Each allocation is a mapping of its own between two guard pages. Device memory has a protection
// key, which a thread holds only while it runs a stream's work. Where the processor has no such
// keys, the host's touches go unnoticed.
#include "device/cuda/standin/state.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// All ones is NaN in every real dtype. Poisoning more than this would only fill the machine.
enum { POISON = 0xff, MOST_POISONED = 8 << 20, PROMISED_ALIGNMENT = 256, PINNED = -1 };

typedef struct use {
    const char *name;
    int64_t begin, end;
    bool writes;
    mark when;
} use;

typedef struct allocation {
    struct allocation *next;
    char *data, *mapping;
    int64_t bytes;
    size_t mapped_bytes;
    int gpu; // or PINNED

    use *uses; // those that something may still race with
    int use_count, use_capacity;
} allocation;

static allocation *allocations;

static int protection_key(void) {
    static int key = -2;
    if (key == -2)
        key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    return key;
}

bool standin_guards_memory(void) {
    LOCKED;
    return protection_key() >= 0;
}

void standin_expose_memory(bool exposed) {
    if (protection_key() >= 0)
        pkey_set(protection_key(), exposed ? 0 : PKEY_DISABLE_ACCESS);
}

static allocation *find(const void *data) {
    allocation *a = allocations;
    while (a && (uintptr_t)data - (uintptr_t)a->data >= (uint64_t)a->bytes)
        a = a->next;
    return a;
}

static bool holds(const allocation *a, const void *data, int64_t bytes) {
    return a && bytes <= a->data + a->bytes - (const char *)data;
}

int standin_gpu_of_memory(const void *data, int64_t bytes) {
    LOCKED;
    const allocation *a = find(data);
    return holds(a, data, bytes) ? a->gpu : -1;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    RUNTIME_CALL;
    const allocation *a = find(ptr);
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    if (a) {
        attributes->type = a->gpu == PINNED ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
        attributes->device = a->gpu == PINNED ? standin_current_gpu() : a->gpu;
    }
    return cudaSuccess;
}

// ---- Allocating ----

static int64_t free_bytes(int gpu) {
    int64_t bytes = standin_settings.memory_bytes;
    for (const allocation *a = allocations; a; a = a->next)
        bytes -= a->gpu == gpu ? a->bytes : 0;
    return bytes;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    RUNTIME_CALL;
    *free = (size_t)free_bytes(standin_current_gpu());
    *total = (size_t)standin_settings.memory_bytes;
    return cudaSuccess;
}

// The memory ends as near to the second guard page as its alignment allows.
static allocation *map(size_t bytes, int gpu) {
    size_t page = (size_t)getpagesize();
    size_t inner = (bytes + page - 1) / page * page;
    char *mapping =
        mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    char *data = mapping + page + (inner - bytes) / PROMISED_ALIGNMENT * PROMISED_ALIGNMENT;
    mprotect(mapping + page, inner, PROT_READ | PROT_WRITE);
    memset(data, POISON, bytes < MOST_POISONED ? bytes : MOST_POISONED);
    if (gpu != PINNED && protection_key() >= 0)
        pkey_mprotect(mapping + page, inner, PROT_READ | PROT_WRITE, protection_key());
    ASAN_POISON_MEMORY_REGION(mapping + page, data - (mapping + page));
    ASAN_POISON_MEMORY_REGION(data + bytes, mapping + page + inner - (data + bytes));

    allocation *a = standin_allocate(sizeof *a);
    *a = (allocation){.next = allocations,
                      .data = data,
                      .mapping = mapping,
                      .bytes = (int64_t)bytes,
                      .mapped_bytes = inner + 2 * page,
                      .gpu = gpu};
    return allocations = a;
}

static cudaError_t allocate(void **out_memory, size_t bytes, int gpu, const char *call) {
    LOCKED;
    if (standin_must_fail(call))
        return standin_violation() ? standin_refusal() : standin_error(cudaErrorMemoryAllocation);
    PASS_ON(standin_check_not_capturing(call));
    PASS_ON(standin_check_quiet(standin_current_gpu(), call));
    RULE(bytes, "%s of no bytes gives NULL", call);
    allocation *a = gpu == PINNED || bytes <= (size_t)free_bytes(gpu) ? map(bytes, gpu) : NULL;
    if (!a)
        return standin_error(cudaErrorMemoryAllocation);
    *out_memory = a->data;
    standin_counters.allocations++;
    standin_counters.objects++;
    standin_counters.device_bytes += gpu == PINNED ? 0 : a->bytes;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    return allocate(devPtr, size, standin_current_gpu(), __func__);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    (void)flags;
    return allocate(pHost, size, PINNED, __func__);
}

// The runtime may wait for the GPU here, but does not promise to. So it orders nothing.
static cudaError_t release(void *data, bool pinned, const char *call) {
    LOCKED;
    if (!data)
        return cudaSuccess;
    allocation *a = find(data);
    RULE(a && a->data == data && (a->gpu == PINNED) == pinned, "%s of what it did not allocate",
         call);
    int gpu = pinned ? standin_current_gpu() : a->gpu;
    standin_check_not_capturing(call);
    standin_check_quiet(gpu, call);
    for (const use *u = a->uses; u < a->uses + a->use_count; u++)
        if (u->when.tick > standin_host_clock.ticks[u->when.slot])
            standin_violate("%s of memory that %s may still be using", call, u->name);
    for (cudaStream_t s = standin_streams; s < standin_streams + standin_stream_slots; s++)
        if (s->gpu == gpu || standin_violation())
            standin_advance(standin_end_of(s));

    allocation **link = &allocations;
    while (*link != a)
        link = &(*link)->next;
    *link = a->next;
    ASAN_UNPOISON_MEMORY_REGION(a->mapping, a->mapped_bytes);
    munmap(a->mapping, a->mapped_bytes);
    standin_counters.blocking_calls++;
    standin_counters.objects--;
    standin_counters.device_bytes -= pinned ? 0 : a->bytes;
    free(a->uses);
    free(a);
    return standin_violation() ? standin_refusal() : cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    return release(devPtr, false, __func__);
}

cudaError_t cudaFreeHost(void *ptr) {
    return release(ptr, true, __func__);
}

// ---- Races ----

// Whatever comes after a use also comes after those that it was ordered behind. So a use that it
// covers, and that is no stronger, can be forgotten.
static cudaError_t record_use(allocation *a, cudaStream_t stream, use fresh) {
    int kept = 0;
    for (const use *old = a->uses; old < a->uses + a->use_count; old++) {
        bool ordered = old->when.tick <= stream->clock.ticks[old->when.slot];
        bool overlaps = old->begin < fresh.end && fresh.begin < old->end;
        if (overlaps && !ordered && (old->writes || fresh.writes))
            standin_violate("a race: %s on stream %d %s bytes %lld to %lld of %lld, and no event "
                            "orders that after %s on stream %d, which %s them",
                            fresh.name, stream->slot, fresh.writes ? "writes" : "reads",
                            (long long)fresh.begin, (long long)fresh.end, (long long)a->bytes,
                            old->name, old->when.slot, old->writes ? "writes" : "reads");
        bool covered = ordered && fresh.begin <= old->begin && old->end <= fresh.end &&
                       fresh.writes >= old->writes;
        if (!covered && old->when.tick > standin_host_clock.ticks[old->when.slot])
            a->uses[kept++] = *old;
    }
    if (kept == a->use_capacity) {
        a->use_capacity = 2 * kept + 8;
        a->uses = realloc(a->uses, a->use_capacity * sizeof *a->uses);
    }
    a->uses[kept] = fresh;
    a->use_count = kept + 1;
    return standin_violation() ? standin_refusal() : cudaSuccess;
}

cudaError_t standin_check_access(cudaStream_t stream, const char *name, standin_access access,
                                 bool queued) {
    if (!access.bytes)
        return cudaSuccess;
    allocation *a = find(access.data);
    RULE(a, "%s uses memory that is pageable or has been freed", name);
    RULE(holds(a, access.data, access.bytes), "%s uses %lld bytes, past the end of an allocation",
         name, (long long)access.bytes);
    RULE(a->gpu == PINNED || a->gpu == stream->gpu, "%s on GPU %d uses the memory of GPU %d", name,
         stream->gpu, a->gpu);
    int64_t begin = (const char *)access.data - a->data;
    use fresh = {name, begin, begin + access.bytes, access.writes, standin_end_of(stream)};
    return queued ? record_use(a, stream, fresh) : cudaSuccess;
}

bool standin_is_pageable(const void *data) {
    return !find(data);
}
