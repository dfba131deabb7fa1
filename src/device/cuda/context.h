// The state of one rank on one GPU, and how the back end's files call the runtime.
#ifndef STC_DEVICE_CUDA_CONTEXT_H
#define STC_DEVICE_CUDA_CONTEXT_H

#include "base/heap.h"
#include "device/cuda/queue.h"
#include "device/device.h"

#include <cuda_runtime_api.h>

// Beside the caller's streams there is one for the back end's own work, which waits for no other.
enum { STC_STREAM_INTERNAL = STC_STREAM_COUNT, STC_CUDA_STREAMS };

// The host launches at most so many groups of so many ops ahead of the GPU. That is a few hundred
// kernels, which is well within the driver's queue.
enum { STC_CUDA_GROUPS_AHEAD = 4, STC_CUDA_GROUP_OPS = 32 };

struct stc_event {
    cudaEvent_t handle;
    stc_event *next;      // among all of the device's
    stc_event *next_free; // among those that are not borrowed
};

typedef struct stc_stamp {
    cudaEvent_t event;
    double *seconds;
} stc_stamp;

typedef struct stc_cuda_context {
    stc_device device;
    stc_cuda_queue queue; // the compute stream
    cudaStream_t streams[STC_CUDA_STREAMS];
    stc_cuda_fault *fault_copy; // pinned
    stc_heap heap;

    stc_status kept; // the error of a call that has no status, for the next that has
    bool capturing;
    bool stuck; // a stream never ended, so whatever would wait for it is left undone

    stc_event *events;
    stc_event *free_events;
    STC_LIST(stc_stamp) stamps; // their events are reused
    int pending_stamps;
    cudaEvent_t anchor; // ties the stamps to the host's clock

    int64_t launched; // ops outside a capture, since the host last waited for all
    cudaEvent_t group_ends[STC_CUDA_GROUPS_AHEAD];

    struct stc_blas *blas;
    struct stc_cudnn *cudnn;
} stc_cuda_context;

static inline stc_cuda_context *stc_context_of(stc_device *device) {
    return (stc_cuda_context *)device;
}

static inline stc_cuda_context *stc_context_of_queue(const stc_cuda_queue *queue) {
    return (stc_cuda_context *)((char *)queue - offsetof(stc_cuda_context, queue));
}

// STC_CUDA_CALL(cudaMalloc, &memory, bytes) is the status of that call, which names it.
#define STC_CUDA_CALL(function, ...) stc_cuda_status(function(__VA_ARGS__), #function)
STC_MUST_USE stc_status stc_cuda_status(cudaError_t error, const char *call);

// Keeps an error for the next call that has a status. Gives true for success.
bool stc_cuda_keep(stc_cuda_context *context, stc_status status);

// Begins a call that has no status: makes the GPU this thread's. Gives false after any error.
bool stc_cuda_enter(stc_cuda_context *context);

// Begins a call that has one, and hands over the kept error.
STC_MUST_USE stc_status stc_cuda_resume(stc_cuda_context *context);

// Polls streams `first` to `end - 1` until they are idle, or the device's watchdog gives up.
STC_MUST_USE stc_status stc_cuda_wait(stc_cuda_context *context, int first, int end);

// Follows an op that was launched outside a capture. Where the GPU is far behind, the host waits
// here, under the device's watchdog, and not inside CUDA for room in its queue.
STC_MUST_USE stc_status stc_cuda_throttle(stc_cuda_context *context);

// Begins a call that frees something, which the runtime would block until the GPU is idle. Gives
// false if the streams do not end within some seconds: a leak is better than a hang.
bool stc_cuda_wait_until_idle(stc_cuda_context *context);

// Between these two, no thread captures, and this one must not be. They are for a call that may
// wait for the whole GPU, which spoils every capture on it, whatever its thread and its mode.
void stc_cuda_exclude_captures(void);
void stc_cuda_admit_captures(void);

// Calls `run` as if this thread were not capturing. NVIDIA's libraries may load code and allocate
// when they first run a shape, and that happens in a capture.
STC_MUST_USE stc_status stc_cuda_run_relaxed(stc_status (*run)(const stc_cuda_queue *queue,
                                                               const stc_launch *launch),
                                             const stc_cuda_queue *queue, const stc_launch *launch);

// ---- The entries of the back end's tables, by file ----

// gpus.c
stc_status stc_cuda_check_gpu(int gpu);
stc_status stc_cuda_free_bytes(int gpu, int64_t *out_bytes);

// memory.c
void *stc_cuda_allocate(stc_device *device, int64_t bytes);
void stc_cuda_release(stc_device *device, void *memory, int64_t bytes);
void *stc_cuda_pin(stc_device *device, int64_t bytes);
void stc_cuda_unpin(stc_device *device, void *memory);
void stc_cuda_copy(stc_device *device, stc_stream stream, void *to, const void *from,
                   int64_t bytes);

// streams.c
stc_status stc_cuda_open_streams(stc_cuda_context *context);
void stc_cuda_close_streams(stc_cuda_context *context);
stc_event *stc_cuda_borrow(stc_device *device);
void stc_cuda_give_back(stc_device *device, stc_event *event);
void stc_cuda_record(stc_device *device, stc_stream stream, stc_event *event);
void stc_cuda_await(stc_device *device, stc_stream stream, stc_event *event);
void stc_cuda_stamp(stc_device *device, double *out_seconds);
stc_status stc_cuda_wait_for_compute(stc_device *device);
stc_status stc_cuda_synchronize(stc_device *device);

// replay.c
void stc_cuda_begin_capture(stc_device *device);
stc_status stc_cuda_end_capture(stc_device *device, stc_replay **out_replay);
stc_status stc_cuda_replay(stc_device *device, stc_replay *replay);
void stc_cuda_discard(stc_device *device, stc_replay *replay);

#endif
