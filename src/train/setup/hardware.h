// Finding out what hardware the ranks have, or reading it from the description of a cluster.
#ifndef STC_TRAIN_SETUP_HARDWARE_H
#define STC_TRAIN_SETUP_HARDWARE_H

#include <stagecoach/plan.h>

#include "base/machine/topology.h"
#include "planner/hardware.h"

// The planner's view of the hardware, and what only this process needs to know.
typedef struct stc_local_hardware {
    stc_hardware hardware;
    stc_topology *topology;
    int own_threads; // of this rank of a world
} stc_local_hardware;

// `cluster` may be NULL. The caller destroys the topology, even after a failure.
STC_MUST_USE stc_status stc_detect_hardware(const stc_trainer_options *options,
                                            const stc_cluster *cluster,
                                            stc_local_hardware *out_local);

// Gives every rank of a world the smallest budget, the most threads and the same rates, so that all
// plan alike. `world` may be NULL.
STC_MUST_USE stc_status stc_share_hardware(stc_group *world, stc_local_hardware *local);

#endif
