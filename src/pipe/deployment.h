// A deployment is what stays fixed for a whole run: which rank has which layers, and where each
// unit of parameters lives. Its ranks are those of the pipeline, and every replica is laid out
// alike.
#ifndef STC_PIPE_DEPLOYMENT_H
#define STC_PIPE_DEPLOYMENT_H

#include <stagecoach/checkpoint.h>
#include <stagecoach/schedule.h>

#include "fsdp/units.h"
#include "optim/optimizer.h"
#include "pipe/plan.h"
#include "pipe/recording.h"

typedef struct stc_deployment_options {
    stc_recording_options recording;
    const stc_scheduler *scheduler;
    int ranks;
    int replicas;
    int workers;                 // the threads that may share one of a rank's kernels
    const int *layers_per_stage; // each at least 1, and together the model's layers
    stc_recompute recompute;
    stc_sharding sharding; // resolved
    unsigned offload;
    stc_optimizer optimizer;
    bool keep_packs;
} stc_deployment_options;

// A unit's weights on one rank.
typedef struct stc_copy {
    int rank;
    stc_operand shard;
    bool gathered;     // layers cannot read the shard itself
    stc_operand whole; // what they read; it has no bytes if it is gathered anew at each use
    int64_t *packs;    // by seat: where its kept pack is, or -1
    stc_operand echo;  // of running moments: host memory where each update leaves the shard
} stc_copy;

// A sum of a unit's gradients on one rank. With nothing to reduce, all three places are one.
typedef struct stc_tally {
    int rank;
    int layer;           // whose gradients it takes; -1 for all
    stc_operand whole;   // before any reduction, unless that comes at each use
    stc_operand partial; // after the first
    stc_operand total;   // after all
} stc_tally;

// A unit has a copy on each rank that uses it. A tied one has a tally for each layer that trains
// it, even where two such layers share a rank: their sums meet only at the update, in layer order,
// so the cut cannot change the bits. The rank of the first tally owns the unit. It holds the
// optimizer's state, makes the update, and sends the result to the other copies.
typedef struct stc_home {
    STC_LIST(stc_copy) copies;
    STC_LIST(stc_tally) tallies;
    stc_operand states[STC_MAX_STATES];
} stc_home;

typedef struct stc_address {
    int unit;
    int seat;
} stc_address;

// Zero is an empty deployment.
typedef struct stc_deployment {
    stc_heap heap;
    stc_deployment_options options;
    stc_arrangement arrangement;
    int stages;
    int *rank_of_stage;
    int *first_layer; // by stage, and one more for the end
    int *stage_of_layer;

    stc_units units;
    stc_home *homes;        // by unit
    stc_address *addresses; // by parameter id
    stc_needs *needs;       // by rank: all that outlives a plan
} stc_deployment;

// The wirings, one for each variant, say which layers use which parameters. Clear the result even
// after a failure.
STC_MUST_USE stc_status stc_deploy(const stc_deployment_options *options,
                                   const stc_wiring *const *wirings, int wiring_count,
                                   stc_deployment *out_deployment);
void stc_deployment_clear(stc_deployment *deployment);

// Fails if a wiring uses, trains or tracks a parameter where the deployment has no room for that.
STC_MUST_USE stc_status stc_deployment_serves(const stc_deployment *deployment,
                                              const stc_wiring *wiring);

static inline int stc_rank_of_layer(const stc_deployment *deployment, int layer) {
    return deployment->rank_of_stage[deployment->stage_of_layer[layer]];
}

static inline const stc_seat *stc_seat_of(const stc_deployment *deployment, int parameter) {
    stc_address address = deployment->addresses[parameter];
    return &deployment->units.items[address.unit].seats.items[address.seat];
}

// Each gives NULL if there is none.
stc_copy *stc_find_copy(const stc_deployment *deployment, int unit, int rank);
stc_tally *stc_find_tally(const stc_deployment *deployment, int unit, int layer);

// `count` elements of an operand, from `first` on.
stc_operand stc_operand_slice(stc_operand operand, stc_dtype dtype, int64_t first, int64_t count);

#endif
