// Where each unit's weights, gradients and optimizer state lie, for a whole run. The ranks here are
// those of the pipeline, and the ranks along the other axes are laid out alike. Elements are
// counted within a tp rank's part of a parameter.
#ifndef STC_FSDP_STORAGE_H
#define STC_FSDP_STORAGE_H

#include <stagecoach/ext/optimizer.h>

#include "collectives/mesh.h"
#include "fsdp/flat_parameter.h"
#include "model/compiled_model.h"
#include "program/program.h"

typedef struct stc_storage_options {
    stc_compiled_model_options compiled;
    int ranks;
    int replicas;
    int node_size;         // in ranks; 0 if all are on one node
    stc_sharding sharding; // resolved
    unsigned offload;
    bool prepack;

    // The storage borrows these.
    const int *stage_of_layer;
    const int *rank_of_stage;
    const stc_unit_optimizer *optimizers; // by group number
} stc_storage_options;

// A unit's weights on one rank.
typedef struct stc_weight_replica {
    int rank;
    stc_buffer_slice shard;
    bool gathered;          // layers cannot read the shard itself
    bool copied;            // they read its copy from host memory, with no all-gather
    stc_buffer_slice whole; // what they read; it has no bytes if it is resharded after each use
    int64_t *prepacked;     // by slot: the offset of the prepacked weight, or -1

    // Of running moments: host memory where each update leaves the shard.
    stc_buffer_slice host_mirror;
} stc_weight_replica;

// A sum of a unit's gradients on one rank. With nothing to reduce, all three places are one.
typedef struct stc_accumulator {
    int rank;
    int layer;                // whose gradients it takes; -1 for all
    stc_buffer_slice whole;   // before any reduction, unless that comes at each use
    stc_buffer_slice partial; // after the first
    stc_buffer_slice total;   // after all
} stc_accumulator;

// A unit has a weight replica on each rank that uses it. A tied one has an accumulator for each
// layer that trains it, even where two such layers share a rank: their sums meet only at the
// update, in layer order, so the cut cannot change the bits. The rank of the first accumulator owns
// the unit. It holds the optimizer's state, makes the update, and sends the result to the other
// ranks.
typedef struct stc_unit_state {
    STC_LIST(stc_weight_replica) weight_replicas;
    STC_LIST(stc_accumulator) accumulators;
    stc_buffer_slice optimizer_states[STC_MAX_OPTIMIZER_STATES];
} stc_unit_state;

typedef struct stc_slot_index {
    int unit;
    int slot;
} stc_slot_index;

typedef struct stc_parameter_storage {
    stc_storage_options options;
    stc_shard_layout shard_layout;
    stc_units units;
    stc_unit_state *states;  // by unit
    stc_slot_index *slot_of; // by parameter id
    stc_needs *needs;        // by rank: all that outlives a program
} stc_parameter_storage;

// The signatures, one for each variant, say which layers use which parameters. The result lives in
// `heap`.
STC_MUST_USE stc_status stc_lay_out_storage(const stc_storage_options *options,
                                            const stc_model_signature *const *signatures,
                                            int signature_count, stc_heap *heap,
                                            stc_parameter_storage *out_storage);

// Fails if a signature uses, trains or tracks a parameter where the storage has no memory for that.
STC_MUST_USE stc_status stc_check_storage(const stc_parameter_storage *storage,
                                          const stc_model_signature *signature);

static inline stc_mesh_sizes stc_storage_mesh(const stc_parameter_storage *storage) {
    stc_partitioning partitioning = storage->options.compiled.partitioning;
    return (stc_mesh_sizes){storage->options.ranks, storage->options.replicas, partitioning.cp,
                            partitioning.tp};
}

static inline stc_mesh_shape stc_mesh_shape_of(const stc_parameter_storage *storage) {
    const stc_shard_layout *layout = &storage->shard_layout;
    return (stc_mesh_shape){.sizes = stc_storage_mesh(storage),
                            .shards = layout->shards,
                            .reducers = layout->reducers,
                            .reducers_in_node = layout->reducers_in_node,
                            .across_in_node = layout->across_in_node};
}

static inline int stc_rank_of_layer(const stc_parameter_storage *storage, int layer) {
    return storage->options.rank_of_stage[storage->options.stage_of_layer[layer]];
}

// The unit must be trained.
static inline int stc_unit_owner(const stc_parameter_storage *storage, int unit) {
    return storage->states[unit].accumulators.items[0].rank;
}

static inline const stc_slot *stc_slot_of(const stc_parameter_storage *storage, int parameter) {
    stc_slot_index index = storage->slot_of[parameter];
    return &storage->units.items[index.unit].slots.items[index.slot];
}

static inline const stc_parameter_info *stc_info_of_slot(const stc_parameter_storage *storage,
                                                         const stc_slot *slot) {
    return stc_model_parameter(storage->options.compiled.model, (stc_parameter){slot->parameter});
}

// Each gives NULL if there is none.
stc_weight_replica *stc_find_weight_replica(const stc_parameter_storage *storage, int unit,
                                            int rank);
stc_accumulator *stc_find_accumulator(const stc_parameter_storage *storage, int unit, int layer);

#endif
