// A device is memory and one compute stream, behind a small table of functions.
//
// The stream runs its work in order, and may run it after the call that queued it has returned.
// So the host reads what the stream has written only after `synchronize`, and reaches device memory
// only through `copy`. One thread at a time uses a device.
#ifndef STC_DEVICE_DEVICE_H
#define STC_DEVICE_DEVICE_H

#include <stagecoach/ext/op.h>

#include "base/pool.h"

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

// One run of a kernel. During planning it has types and no memory.
typedef struct stc_launch {
    const stc_op *op;
    stc_call call;

    stc_fusion fusion;
    const void *fused_attributes; // of the op that was taken in
    void *extra;                  // it has the type of the first output

    const void *pack;        // the kept pack of the choice's `packed_input`, or NULL
    void *workspace;         // `workspace_bytes` for each of the device's threads
    int64_t workspace_bytes; // a multiple of STC_ALIGNMENT
    void *shared;            // the choice's `shared_bytes`, once for all threads
} stc_launch;

// The kernel that a back end has chosen for a launch, from its types alone.
typedef struct stc_choice {
    const void *kernel; // the back end's own handle
    int64_t workspace_bytes;
    int64_t shared_bytes;
    int packed_input; // a weight whose kept pack would save work and change no bit, or -1
} stc_choice;

typedef struct stc_backend stc_backend;

// The start of each back end's own struct.
typedef struct stc_device {
    const stc_backend *backend;
    int64_t allocated_bytes;
    int64_t peak_bytes;
} stc_device;

struct stc_backend {
    const char *name;

    // Planning, which needs no device. `choose` gives false if there is no such kernel.
    bool (*choose)(const stc_launch *launch, stc_choice *out_choice);
    int64_t (*pack_bytes)(stc_type weight);

    stc_status (*open)(const stc_pool_options *threads, stc_device **out_device);
    void (*close)(stc_device *device);

    // Zeroed memory, or NULL. Callers go through stc_device_reserve, which keeps count.
    void *(*allocate)(stc_device *device, int64_t bytes);
    void (*release)(stc_device *device, void *memory, int64_t bytes);

    // Work for the stream. Either side of a copy may be host memory, and a NULL source is zeros.
    stc_status (*launch)(stc_device *device, const stc_choice *choice, const stc_launch *launch);
    void (*pack)(stc_device *device, const stc_tensor *weight, void *pack);
    void (*copy)(stc_device *device, void *to, const void *from, int64_t bytes);
    void (*stamp)(stc_device *device, double *out_seconds); // the time when the stream gets here

    stc_status (*synchronize)(stc_device *device);
};

// An allocation on a device. Zero is an empty one.
typedef struct stc_block {
    char *data;
    int64_t bytes;
} stc_block;

// Makes a block at least `bytes` long. If it has to grow, its contents are lost and it is zero.
STC_MUST_USE stc_status stc_device_reserve(stc_device *device, stc_block *block, int64_t bytes);
void stc_device_release(stc_device *device, stc_block *block);

// The same for a block of host memory, which stc_free_pages releases.
STC_MUST_USE stc_status stc_reserve_on_host(stc_block *block, int64_t bytes);

#endif
