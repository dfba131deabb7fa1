// How the libraries' stand-ins put work on the runtime's streams.
//
// Work runs later, one piece at a time, on any thread, and under the runtime's lock. Only then can
// device memory be touched. It may call the functions below, but for the first.
#ifndef STC_TESTS_STANDIN_WORK_H
#define STC_TESTS_STANDIN_WORK_H

#include <stagecoach/api.h>

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Device or pinned memory that some work uses. It is checked for bounds, owner and races.
typedef struct standin_access {
    const void *data;
    int64_t bytes;
    bool writes;
} standin_access;

typedef struct standin_work {
    const char *name; // it must outlive the work

    // Gives false to be called again later, which holds up its stream. It must not block.
    bool (*poll)(void *closure);
    const void *closure; // copied, to a multiple of 64
    size_t closure_bytes;

    const standin_access *accesses; // copied
    int access_count;

    // It is an NCCL operation. Until it ends, its GPU may not allocate, free or load a kernel, and
    // a thread polls it whatever the host does.
    bool waits_for_peers;
} standin_work;

cudaError_t standin_enqueue(cudaStream_t stream, const standin_work *work);

// Reports a broken rule.
void standin_violate(const char *format, ...) STC_PRINTF(1);

// Counts a call, and tells whether it must fail: on request, or after a violation.
bool standin_must_fail(const char *name);

// The GPU that owns some device memory or a stream, or -1.
int standin_gpu_of_memory(const void *data, int64_t bytes);
int standin_gpu_of_stream(cudaStream_t stream);

STC_END_DECLARATIONS

#endif
