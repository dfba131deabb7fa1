// A binding ties an op to the CUDA kernels or the library call that runs it.
#ifndef STC_DEVICE_CUDA_BINDING_H
#define STC_DEVICE_CUDA_BINDING_H

#include "device/cuda/queue.h"
#include "device/device.h"

typedef struct stc_cuda_binding {
    const stc_op *op;

    // Queues the work on `queue`, which may be capturing. It neither waits nor allocates device
    // memory. The back end asks the runtime afterwards whether a launch has failed.
    stc_status (*run)(const stc_cuda_queue *queue, const stc_launch *launch);

    // From the types alone: gives false if it cannot run them, and otherwise sets the choice's
    // `shared_bytes`, which `run` finds at the launch's `shared`. NULL takes all and needs nothing.
    bool (*plan)(const stc_launch *launch, stc_choice *choice);

    unsigned fusions; // a bit for each stc_fusion that it can do

    // Comes before `run`, outside any capture, with the types alone. It may be NULL.
    stc_status (*prepare)(const stc_cuda_queue *queue, const stc_launch *launch);
} stc_cuda_binding;

// The bindings to our own kernels: lists that each end with an entry that has no op, and then NULL.
extern const stc_cuda_binding *const stc_cuda_kernel_bindings[];

// The first of those that can run a launch, or NULL.
const stc_cuda_binding *stc_cuda_choose_kernel(const stc_launch *launch, stc_choice *out_choice);

// The bindings to NVIDIA's libraries, which come before them.
extern const stc_cuda_binding stc_cuda_matmul_bindings[];
extern const stc_cuda_binding stc_cuda_batched_matmul_bindings[];
extern const stc_cuda_binding stc_cuda_sliced_matmul_bindings[];
extern const stc_cuda_binding stc_cuda_cudnn_bindings[];
extern const stc_cuda_binding stc_cuda_head_bindings[];

// The first binding of either kind that can run a launch, or NULL.
const stc_cuda_binding *stc_cuda_choose_binding(const stc_launch *launch, stc_choice *out_choice);

#endif
