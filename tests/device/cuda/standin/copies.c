// Copies and fills.
#include "device/cuda/standin/state.h"

#include <stdlib.h>
#include <string.h>

typedef struct copy {
    void *to;
    const void *from; // NULL for a fill
    size_t bytes;
    int value;
} copy;

static bool run_copy(void *closure) {
    const copy *c = closure;
    if (c->from)
        memcpy(c->to, c->from, c->bytes);
    else
        memset(c->to, c->value, c->bytes);
    return true;
}

static task *task_of(const char *call, copy c, const standin_access *accesses, int count) {
    return standin_task(&(standin_work){.name = call,
                                        .poll = run_copy,
                                        .closure = &c,
                                        .closure_bytes = sizeof c,
                                        .accesses = accesses,
                                        .access_count = count});
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    RUNTIME_CALL;
    PASS_ON(standin_check_stream(stream, __func__));
    standin_access access = {devPtr, (int64_t)count, true};
    standin_counters.cleared_bytes += stream->capture ? 0 : (int64_t)count;
    return standin_submit(stream,
                          task_of(__func__, (copy){devPtr, NULL, count, value}, &access, 1));
}

static void free_source(void *closure) {
    free((void *)((copy *)closure)->from);
}

// As in the runtime, a pageable source is read during the call, and a pageable destination is
// written by its end.
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    RUNTIME_CALL;
    PASS_ON(standin_check_stream(stream, __func__));
    if (!count)
        return cudaSuccess;
    bool to_device = standin_gpu_of_memory(dst, 1) >= 0;
    bool from_device = standin_gpu_of_memory(src, 1) >= 0;
    RULE(kind == cudaMemcpyDefault || (int)kind == 2 * from_device + to_device,
         "%s is told a direction that its addresses do not have", __func__);
    RULE((uintptr_t)dst - (uintptr_t)src >= count && (uintptr_t)src - (uintptr_t)dst >= count,
         "%s between ranges that overlap", __func__);

    bool to_pageable = standin_is_pageable(dst);
    bool from_pageable = standin_is_pageable(src);
    RULE(!(to_pageable || from_pageable) || !stream->capture, "a capture copies pageable memory");
    standin_counters.pageable_copies += to_pageable || from_pageable;
    standin_access accesses[] = {{dst, to_pageable ? 0 : (int64_t)count, true},
                                 {src, from_pageable ? 0 : (int64_t)count, false}};
    const void *source = from_pageable ? memcpy(standin_allocate(count), src, count) : src;
    task *t = task_of(__func__, (copy){dst, source, count, 0}, accesses, STC_COUNT(accesses));
    t->destroy = from_pageable ? free_source : NULL;
    PASS_ON(standin_submit(stream, t));
    if (to_pageable) {
        vector_clock seen = stream->clock;
        standin_block(standin_end_of(stream));
        standin_merge(&standin_host_clock, &seen);
    }
    return cudaSuccess;
}
