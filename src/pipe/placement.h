// A placement is what stays fixed for a whole run: which rank has which stages, and where the
// parameters lie. Its ranks are those of the pipeline, and every replica is laid out alike.
#ifndef STC_PIPE_PLACEMENT_H
#define STC_PIPE_PLACEMENT_H

#include <stagecoach/checkpoint.h>
#include <stagecoach/optimizer.h>
#include <stagecoach/schedule.h>

#include "fsdp/storage.h"
#include "program/auxiliary.h"

typedef struct stc_placement_options {
    stc_compiled_model_options compiled;
    const stc_scheduler *scheduler;
    int ranks;
    int replicas;
    int node_size;               // in ranks; 0 if all are on one node
    int workers;                 // the threads that may share one of a rank's kernels
    const int *layers_per_stage; // each at least 1, and together the model's layers
    stc_recompute recompute;
    const stc_stage_recomputation *recomputation; // by stage; NULL for none
    stc_sharding sharding;                        // resolved
    unsigned offload;
    stc_optimizer optimizer;
    const stc_optimizer_group *groups; // the placement borrows them
    int group_count;
    bool prepack;
} stc_placement_options;

// Zero is an empty placement.
typedef struct stc_placement {
    stc_heap heap;
    stc_placement_options options;
    int stages;
    int *rank_of_stage;
    int *first_layer; // by stage, and one more for the end
    int *stage_of_layer;
    stc_parameter_storage storage;

    // For lowering: the auxiliaries of all ranks, on groups that have no transport.
    stc_mesh meta_mesh;
    stc_auxiliaries auxiliaries;
} stc_placement;

// The signatures, one for each variant, say which layers use which parameters. Clear the result
// even after a failure.
STC_MUST_USE stc_status stc_place_model(const stc_placement_options *options,
                                        const stc_model_signature *const *signatures,
                                        int signature_count, stc_placement *out_placement);
void stc_placement_clear(stc_placement *placement);

// Those of one pipeline rank, or of all with -1. Clear them even after a failure.
STC_MUST_USE stc_status stc_compile_auxiliaries(const stc_placement *placement,
                                                const stc_mesh *mesh, int rank,
                                                stc_auxiliaries *out_auxiliaries);

// False if all of a stage's layers, and all before them, are frozen.
bool stc_stage_has_backward(const stc_placement *placement, const stc_model_signature *signature,
                            int stage);

#endif
