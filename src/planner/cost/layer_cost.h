// What each layer costs in operations and bytes, read from its signature.
#ifndef STC_PLANNER_COST_LAYER_COST_H
#define STC_PLANNER_COST_LAYER_COST_H

#include <stagecoach/trainer.h>

#include "graph/rank_context.h"
#include "pipe/microbatch.h"

// The bytes of some parameters.
typedef struct stc_weight_bytes {
    double stored;
    double used;
    double converted; // the part of `used` that is stored in another dtype
    double summed;    // the gradients of those that are trained
    double prepacked;
} stc_weight_bytes;

// Some of a layer's collectives.
typedef struct stc_exchanges {
    double bytes; // that a rank sends to each of the others
    int count;
} stc_exchanges;

// What a layer costs, for one micro-batch: the typical one's time, and the largest's memory. Of the
// layout, it depends only on what the model was compiled for.
typedef struct stc_layer_cost {
    double operations[STC_PHASE_COUNT];
    double decoding_bytes[STC_PHASE_COUNT]; // read and written to decode weights, beside those
    int kernels[STC_PHASE_COUNT];
    double share_of_results; // of F, which the last layer of a recomputation leaves out

    // By the axis of the mesh: its all-gathers, and all its other collectives.
    stc_exchanges gathers[STC_PHASE_COUNT][STC_AXIS_COUNT];
    stc_exchanges exchanges[STC_PHASE_COUNT][STC_AXIS_COUNT];

    stc_weight_bytes own;  // of the parameters that it is the first to use
    stc_weight_bytes tied; // of the rest
    int tied_to;           // the layer that is the first to use those, or one of them

    // Of the optimizers of its own parameters: the bytes of their states, and the operations and
    // kernels of those that are not fused, for one tp rank's share of the work.
    double optimizer_states;
    double optimizer_operations;
    double optimizer_kernels;

    double saved_for_input;
    double saved_for_weight;
    double left_for_weight;
    double scratch;
    stc_workspace workspace;
    double passed_on; // all that crosses a cut after this layer
    double sent;      // the same for the typical micro-batch
} stc_layer_cost;

// One for each layer, in `heap`.
STC_MUST_USE stc_status stc_compute_layer_costs(const stc_compiled_model_options *options,
                                                const stc_trainer_options *asked,
                                                const stc_batch_split *split, stc_heap *heap,
                                                const stc_layer_cost **out_costs);

#endif
