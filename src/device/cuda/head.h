// What the bindings of the whole head and of the sliced one share.
#ifndef STC_DEVICE_CUDA_HEAD_H
#define STC_DEVICE_CUDA_HEAD_H

#include "device/cuda/bind/bind.h"

// One walk over a head's chunks serves both to plan and to run.
typedef struct stc_head_walk {
    const stc_launch *launch;
    const stc_cuda_queue *queue; // NULL unless it runs, as is the workspace
    char *workspace;
    int64_t rest, rest_bytes; // the part of the workspace that other ops' bindings get
    bool refused;             // one of them cannot run its operands
} stc_head_walk;

// With no queue, it plans.
stc_head_walk stc_head_walk_of(const stc_cuda_queue *queue, const stc_launch *launch);

// What a walk that has planned asks for.
int64_t stc_head_walk_bytes(const stc_head_walk *walk);

static inline void *stc_head_workspace(const stc_head_walk *walk, int64_t offset) {
    return walk->workspace ? walk->workspace + offset : NULL;
}

static inline bool stc_head_accumulates(const stc_head_walk *walk, const stc_tensor *gradient) {
    return walk->launch->fusion == STC_FUSE_ACCUMULATE && gradient == walk->launch->call.outputs;
}

// Runs another op's binding. `inputs` ends at its third or at a NULL.
STC_MUST_USE stc_status stc_head_apply(stc_head_walk *walk, const stc_op *op,
                                       const void *attributes, const stc_tensor *const inputs[3],
                                       stc_tensor output, bool adds);

#define STC_HEAD_INPUTS(...) ((const stc_tensor *const[3]){__VA_ARGS__})

// For the statistics and the gradient.
bool stc_cuda_plan_sliced_head(const stc_launch *launch, stc_choice *choice);
STC_MUST_USE stc_status stc_cuda_run_sliced_head(const stc_cuda_queue *queue,
                                                 const stc_launch *launch);

#endif
