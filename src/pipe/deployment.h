// A deployment is what stays fixed for a whole run: which rank has which layers, and where each
// parameter lives.
#ifndef STC_PIPE_DEPLOYMENT_H
#define STC_PIPE_DEPLOYMENT_H

#include <stagecoach/checkpoint.h>
#include <stagecoach/schedule.h>

#include "optim/optimizer.h"
#include "pipe/plan.h"
#include "pipe/wiring.h"

typedef struct stc_deployment_options {
    const stc_model *model;
    const stc_backend *backend;
    const stc_scheduler *scheduler;
    int ranks;
    int threads;
    const int *layers_per_stage; // each at least 1, and together the model's layers
    stc_recompute recompute;
    int states; // the optimizer's tensors for each parameter
    bool keep_packs;
} stc_deployment_options;

// A tensor of one rank.
typedef struct stc_holding {
    int rank;
    int layer; // of an accumulator
    stc_operand place;
} stc_holding;

// A parameter has a copy on each rank that uses it, and an accumulator for each layer that gives it
// a gradient, even where two such layers share a rank: their sums meet only at the update, in layer
// order, so the cut cannot change the bits. The rank of the first accumulator owns the parameter.
// It holds the optimizer's state, makes the update, and sends the result to the other copies.
typedef struct stc_home {
    STC_LIST(stc_holding) copies;
    STC_LIST(stc_holding) accumulators;
    stc_operand states[STC_MAX_STATES];
} stc_home;

// Zero is an empty deployment.
typedef struct stc_deployment {
    stc_heap heap;
    stc_deployment_options options;
    int stages;
    int *rank_of_stage;
    int *first_layer; // by stage, and one more for the end
    int *stage_of_layer;
    stc_home *homes;  // by parameter id
    stc_needs *needs; // by rank: weights, gradients, states and packs
} stc_deployment;

// The wiring says which layers use which parameters. Clear the result even after a failure.
STC_MUST_USE stc_status stc_deploy(const stc_deployment_options *options, const stc_wiring *wiring,
                                   stc_deployment *out_deployment);
void stc_deployment_clear(stc_deployment *deployment);

static inline int stc_rank_of_layer(const stc_deployment *deployment, int layer) {
    return deployment->rank_of_stage[deployment->stage_of_layer[layer]];
}

// Each gives NULL if there is none.
stc_holding *stc_find_copy(const stc_deployment *deployment, int parameter, int rank);
stc_holding *stc_find_accumulator(const stc_deployment *deployment, int parameter, int layer);

#endif
