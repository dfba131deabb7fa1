// Planning a run without starting it, for this machine or for a cluster that is only described.
#ifndef STAGECOACH_PLAN_H
#define STAGECOACH_PLAN_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Machines with one process for each GPU. A figure that is 0 is the usual one for the kind.
typedef struct stc_cluster {
    const char *gpu; // one of stc_gpu_kind, or NULL for GPUs like this machine's
    int gpus;        // in each node; 1
    int nodes;       // 1
    int64_t memory_bytes;
    double link_bandwidth;    // bytes a second that a GPU can send to others in its node
    double network_bandwidth; // and to other nodes
} stc_cluster;

// The kinds of GPU that can be described, as "h100-80gb". NULL past the last.
const char *stc_gpu_kind(int index);

// Chooses the layout and checks it as stc_trainer_create does, and stops before it would
// allocate. The trainer serves stc_trainer_layout and stc_trainer_memory, and refuses to run. No
// weights are read, and only STC_BALANCE_PROFILE computes anything. `cluster` may be NULL; with
// one, the options' `device` is ignored, and they can have no world.
STC_MUST_USE stc_status stc_trainer_plan(stc_model *model, stc_batch example,
                                         const stc_trainer_options *options,
                                         const stc_cluster *cluster, stc_trainer **out_trainer);

STC_END_DECLARATIONS

#endif
