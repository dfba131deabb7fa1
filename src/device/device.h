// A device is memory and a compute stream, behind a small table of functions.
//
// A stream runs its work in order, and may run it after the call that queued it has returned. So
// the host reads what a stream has written only after `synchronize`, and reaches device memory only
// through `copy`. A call with no status keeps its error for the next one that has. One thread at a
// time uses a device, and it may be any thread.
#ifndef STC_DEVICE_DEVICE_H
#define STC_DEVICE_DEVICE_H

#include <stagecoach/ext/op.h>
#include <stagecoach/storage.h>

#include "base/integer.h"
#include "base/threads/pool.h"

// What a kernel does beyond its op, in place of the op that reads its first output. Whether a pair
// is fused depends on the order of nodes and on checkpoints, so the last three must give the very
// bits that the two kernels give apart. An accumulation is fused whatever those are.
typedef enum stc_fusion {
    STC_FUSE_NOTHING,
    STC_FUSE_ACCUMULATE,          // it adds its result to extra, which is the output, in its dtype
    STC_FUSE_ADD,                 // it stores result + extra
    STC_FUSE_ACTIVATION,          // it also stores f(result) in extra, which may be the output
    STC_FUSE_ACTIVATION_GRADIENT, // it stores result * f'(extra)
} stc_fusion;

// As `ignored_rows`, it queues the kernels of every count, for a capture that only loads them.
enum { STC_ANY_IGNORED_ROWS = -1 };

// One run of a kernel. During planning it has types and no memory.
typedef struct stc_launch {
    const stc_op *op;
    stc_call call;

    stc_fusion fusion;
    const void *fused_attributes; // of the op that was taken in
    void *extra;                  // it has the type of the first output

    stc_storage_format weight_format; // unless it is 0, input 1 is f32 but lies in this format

    // How many of a head's targets are STC_IGNORE, if the host knows that, and they are at least
    // the choice's `least_ignored_rows`. Otherwise 0.
    int64_t ignored_rows;

    const void *prepacked;   // the choice's `prepacked_input`, prepacked, or NULL
    void *workspace;         // `workspace_bytes` for each worker of the device's pool
    int64_t workspace_bytes; // a multiple of STC_ALIGNMENT
    void *shared;            // the choice's `shared_bytes`, once for all threads
} stc_launch;

// The kernel that a back end has chosen for a launch, from its types alone.
typedef struct stc_choice {
    const void *kernel; // the back end's own handle
    int64_t workspace_bytes;
    int64_t shared_bytes;
    int prepacked_input; // a weight whose prepacking would save work and change no bit, or -1
    bool decodes_weight; // if input 1 is f32, it can take that in any storage format
    int64_t least_ignored_rows; // that a head saves work by being told of; 0 if it never does
    int64_t further_launches;   // on a GPU, of a step whose count of kernels grows with its size
} stc_choice;

typedef struct stc_backend stc_backend;

// The start of each back end's own struct.
struct stc_device {
    const stc_backend *backend;
    int gpu; // of an accelerator
    int64_t allocated_bytes;
    int64_t peak_bytes;

    // `synchronize` asks this again and again while it waits, and gives up with its error.
    stc_status (*watchdog)(void *context, double waited_seconds);
    void *watchdog_context;
};

typedef struct stc_device_options {
    stc_pool_options threads; // for the CPU
    int gpu;
} stc_device_options;

typedef enum stc_stream {
    STC_STREAM_COMPUTE,
    STC_STREAM_PIPELINE,
    STC_STREAM_GATHER,
    STC_STREAM_REDUCE,
    STC_STREAM_HOST, // copies to and from host memory
    STC_STREAM_COUNT,
} stc_stream;

typedef struct stc_event stc_event;
typedef struct stc_replay stc_replay;

// An estimate of what a GPU of this size holds behind our back: the kernels as they load, ours and
// NVIDIA's, and the libraries' handles.
static inline int64_t stc_kernel_bytes(int64_t memory_bytes) {
    return stc_min((int64_t)1 << 30, memory_bytes / 8);
}

// What a device has if it runs beside the host, on memory of its own.
typedef struct stc_accelerator {
    // What a rank can still allocate on a GPU, after stc_kernel_bytes.
    stc_status (*free_bytes)(int gpu, int64_t *out_bytes);

    // Zeroed host memory, or NULL. A copy with any other host memory may make the host wait.
    void *(*pin)(stc_device *device, int64_t bytes);
    void (*unpin)(stc_device *device, void *memory);

    void *(*native)(stc_device *device, stc_stream stream);
    void (*copy)(stc_device *device, stc_stream stream, void *to, const void *from, int64_t bytes);

    // Events are the device's, and are kept for reuse until it closes. `borrow` gives NULL on an
    // error, and the other calls accept that. An event is awaited as it was last recorded, so it
    // may be recorded again or given back as soon as `await` returns. Another device on the same
    // GPU may record and await it too.
    stc_event *(*borrow)(stc_device *device);
    void (*give_back)(stc_device *device, stc_event *event);
    void (*record)(stc_device *device, stc_stream stream, stc_event *event);
    void (*await)(stc_device *device, stc_stream stream, stc_event *event);

    // Waits for the compute stream alone, so the host may call it while transfers are in flight.
    stc_status (*wait_for_compute)(stc_device *device);

    // Does for a launch, which needs no memory yet, what cannot be done once a capture has begun.
    stc_status (*prepare)(stc_device *device, const stc_choice *choice, const stc_launch *launch);

    // Succeeds if cuDNN runs a launch of attention or of its gradient, and otherwise gives
    // STC_INVALID with the reason. A device knows that of the launches that it has prepared. With
    // no device, it is what can be foretold for a GPU of that capability.
    stc_status (*check_cudnn)(stc_device *device, int capability, const stc_launch *launch);

    // Between the first two, the compute stream's work is kept and not run. `end_capture` ends the
    // capture whatever has failed, and loads the kernels, so that `replay` never has to.
    void (*begin_capture)(stc_device *device);
    stc_status (*end_capture)(stc_device *device, stc_replay **out_replay);
    stc_status (*replay)(stc_device *device, stc_replay *replay);
    void (*discard)(stc_device *device, stc_replay *replay);

    // Opens a named range for profilers, or with NULL closes the last.
    void (*annotate)(stc_device *device, const char *name);
} stc_accelerator;

struct stc_backend {
    const char *name;
    const stc_accelerator *accelerator; // NULL for the CPU

    // Planning, which needs no device. `choose` gives false if there is no such kernel.
    bool (*choose)(const stc_launch *launch, stc_choice *out_choice);
    int64_t (*prepack_bytes)(stc_type weight);

    stc_status (*open)(const stc_device_options *options, stc_device **out_device);
    void (*close)(stc_device *device);

    // Zeroed memory, or NULL. Callers go through stc_device_reserve, which keeps count.
    void *(*allocate)(stc_device *device, int64_t bytes);
    void (*release)(stc_device *device, void *memory, int64_t bytes);

    // Work for the stream. Either side of a copy may be host memory, and a NULL source is zeros.
    stc_status (*launch)(stc_device *device, const stc_choice *choice, const stc_launch *launch);
    void (*prepack)(stc_device *device, const stc_tensor *weight, void *prepacked);
    void (*copy)(stc_device *device, void *to, const void *from, int64_t bytes);

    // The time when the stream gets here, on the host's clock. It is there after `synchronize`.
    void (*stamp)(stc_device *device, double *out_seconds);

    // Waits for every stream.
    stc_status (*synchronize)(stc_device *device);
};

STC_MUST_USE stc_status stc_find_backend(stc_device_kind kind, const stc_backend **out_backend);

// An allocation on a device. Zero is an empty one.
typedef struct stc_block {
    char *data;
    int64_t bytes;
} stc_block;

// Makes a block at least `bytes` long. If it has to grow, its contents are lost and it is zero.
STC_MUST_USE stc_status stc_device_reserve(stc_device *device, stc_block *block, int64_t bytes);
void stc_device_release(stc_device *device, stc_block *block);

// The same for a block of host memory, which is pinned for an accelerator. `device` may be NULL.
STC_MUST_USE stc_status stc_reserve_on_host(stc_device *device, stc_block *block, int64_t bytes);
void stc_release_on_host(stc_device *device, stc_block *block);

#endif
