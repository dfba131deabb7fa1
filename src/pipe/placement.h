// A placement is what stays fixed for a whole run: which rank has which layers, and where each
// unit of parameters lives. Its ranks are those of the pipeline, and every replica is laid out
// alike.
#ifndef STC_PIPE_PLACEMENT_H
#define STC_PIPE_PLACEMENT_H

#include <stagecoach/checkpoint.h>
#include <stagecoach/schedule.h>

#include "fsdp/flat_parameter.h"
#include "model/compiled_model.h"
#include "optim/optimizer.h"
#include "program/program.h"

typedef struct stc_placement_options {
    stc_compiled_model_options compiled;
    const stc_scheduler *scheduler;
    int ranks;
    int replicas;
    int workers;                 // the threads that may share one of a rank's kernels
    const int *layers_per_stage; // each at least 1, and together the model's layers
    stc_recompute recompute;
    stc_sharding sharding; // resolved
    unsigned offload;
    stc_optimizer optimizer;
    bool prepack;
} stc_placement_options;

// A unit's weights on one rank.
typedef struct stc_weight_replica {
    int rank;
    stc_buffer_slice shard;
    bool gathered;          // layers cannot read the shard itself
    stc_buffer_slice whole; // what they read; it has no bytes if it is gathered anew at each use
    int64_t *packs;         // by slot: where its kept pack is, or -1
    stc_buffer_slice
        host_mirror; // of running moments: host memory where each update leaves the shard
} stc_weight_replica;

// A sum of a unit's gradients on one rank. With nothing to reduce, all three places are one.
typedef struct stc_accumulator {
    int rank;
    int layer;                // whose gradients it takes; -1 for all
    stc_buffer_slice whole;   // before any reduction, unless that comes at each use
    stc_buffer_slice partial; // after the first
    stc_buffer_slice total;   // after all
} stc_accumulator;

// A unit has a copy on each rank that uses it. A tied one has an accumulator for each layer that
// trains it, even where two such layers share a rank: their sums meet only at the update, in layer
// order, so the cut cannot change the bits. The rank of the first accumulator owns the unit. It
// holds the optimizer's state, makes the update, and sends the result to the other copies.
typedef struct stc_unit_state {
    STC_LIST(stc_weight_replica) weight_replicas;
    STC_LIST(stc_accumulator) accumulators;
    stc_buffer_slice states[STC_MAX_STATES];
} stc_unit_state;

typedef struct stc_slot_index {
    int unit;
    int slot;
} stc_slot_index;

// Zero is an empty placement.
typedef struct stc_placement {
    stc_heap heap;
    stc_placement_options options;
    stc_shard_layout shard_layout;
    int stages;
    int *rank_of_stage;
    int *first_layer; // by stage, and one more for the end
    int *stage_of_layer;

    stc_units units;
    stc_unit_state *states;  // by unit
    stc_slot_index *slot_of; // by parameter id
    stc_needs *needs;        // by rank: all that outlives a program
} stc_placement;

// The signatures, one for each variant, say which layers use which parameters. Clear the result
// even after a failure.
STC_MUST_USE stc_status stc_place_model(const stc_placement_options *options,
                                        const stc_model_signature *const *signatures,
                                        int signature_count, stc_placement *out_placement);
void stc_placement_clear(stc_placement *placement);

// Fails if a signature uses, trains or tracks a parameter where the placement has no room for that.
STC_MUST_USE stc_status stc_placement_serves(const stc_placement *placement,
                                             const stc_model_signature *signature);

static inline int stc_rank_of_layer(const stc_placement *placement, int layer) {
    return placement->rank_of_stage[placement->stage_of_layer[layer]];
}

static inline const stc_slot *stc_slot_of(const stc_placement *placement, int parameter) {
    stc_slot_index address = placement->slot_of[parameter];
    return &placement->units.items[address.unit].slots.items[address.slot];
}

// Each gives NULL if there is none.
stc_weight_replica *stc_find_weight_replica(const stc_placement *placement, int unit, int rank);
stc_accumulator *stc_find_accumulator(const stc_placement *placement, int unit, int layer);

// `count` elements of an argument, from `first` on.
stc_buffer_slice stc_slice_elements(stc_buffer_slice slice, stc_dtype dtype, int64_t first,
                                    int64_t count);

#endif
