// A candidate's step time and memory under any cut. A stage's cost depends on its own layers alone,
// and a rank's on its own stages:
//
//     layers ──add up──▶ stages ──simulate──▶ makespan ─┐
//                           └─────add up────▶ ranks ────┴──▶ estimates
#ifndef STC_PLANNER_COST_ESTIMATE_H
#define STC_PLANNER_COST_ESTIMATE_H

#include "fsdp/storage_rules.h"
#include "planner/search/search.h"

// The costs of some layers under a candidate, added up.
typedef struct stc_cost_totals {
    stc_stage_cost work;      // with their own collectives, and no other communication
    double exchanging;        // the seconds of those, in all phases
    stc_weight_bytes weights; // that they read
    double updating;          // seconds, once in a step
    stc_demand resident;      // for the whole run, but for copies of tied weights
    double largest_unsharded; // weights of one layer, that are resharded after use
    double largest_summed;
    double scratch;
    double workspace;
    int layers;
    int tied_layers; // that use weights of an earlier layer
} stc_cost_totals;

// It has the layers from `first` on that its totals count.
typedef struct stc_stage {
    int first;
    stc_cost_totals totals;
    stc_stage_cost cost;

    stc_stage_recomputation recomputation;
    double working;                 // bytes that a run takes while it is recomputed
    double inputs_of_runs;          // among what its cost saves for I
    double share_before_backward;   // of the time of F
    double share_of_weight_in_runs; // of the time of W
} stc_stage;

static inline int stc_stage_end(const stc_stage *stage) {
    return stage->first + stage->totals.layers;
}

// What a rank needs apart from what the simulation covers.
typedef struct stc_rank_cost {
    double seconds_once; // in a step
    stc_demand demand;
    double kept_on_device; // the most activations that stay on the device if they are offloaded
} stc_rank_cost;

// Of all the layers before one.
typedef struct stc_running_sums {
    double saved, saved_for_weight, left_for_weight, unsharded; // bytes
    double forward, weight;                                     // seconds
    int with_backward;
} stc_running_sums;

// Counts of a stage's micro-batches.
typedef struct stc_waiting {
    int for_backward;
    int for_weight;
    int backward_is_next; // in all; these do not wait
} stc_waiting;

typedef struct stc_estimator {
    const stc_planner *planner;
    double share_of_process; // of a rank, in bytes of host memory
    stc_hardware hardware;   // without the memory that is to be spared
    const stc_rates *rates;
    const stc_candidate *c; // all but its cut
    stc_simulation *simulation;
    stc_shard_layout shard_layout;
    stc_storage_rules storage_rules[2]; // for weights used as stored, and for converted ones
    bool overlaps;                      // communication with compute
    double speed_of_threads;            // against one
    const stc_layer_cost *layer_costs;
    stc_cost_totals *layers;

    stc_waiting *waiting; // by stage, at the most; NULL unless it recomputes layers or offloads

    // NULL unless the candidate recomputes layers.
    stc_running_sums *before; // by layer, and one more for the end
    int *kept;                // by stage, as recomputation.c explains

    // Of the last estimate. The stages are listed by rank: rank r's begin at `first_of_rank[r]`.
    stc_stage *stages;
    const stc_stage **by_rank;
    int *first_of_rank;
    stc_stage_cost *costs;
    stc_demand *demands;
} stc_estimator;

// ---- cost_model.c ----

// Fills in the part of an estimator that does not depend on the cut.
STC_MUST_USE stc_status stc_cost_model_init(const stc_planner *planner,
                                            const stc_candidate *candidate,
                                            stc_simulation *simulation, stc_heap *heap,
                                            stc_estimator *out_estimator);

stc_stage stc_cost_of_stage(const stc_estimator *e, int index, int first, int layers);

stc_rank_cost stc_cost_of_rank(const stc_estimator *e, const stc_stage *const *stages, int count);

// ---- recomputation.c ----

// Afterwards every layer is recomputed once, if the candidate recomputes layers at all.
STC_MUST_USE stc_status stc_recomputation_init(stc_estimator *e, stc_heap *heap);

// Chooses what a stage recomputes, and changes its cost to match.
void stc_add_recomputation(const stc_estimator *e, int index, stc_stage *stage);

// Each takes the candidate with its estimates, and says whether it has changed what is recomputed.
// The first nests if that brings it nearer to fitting. The second recomputes less for as long as it
// fits, in all stages alike and then perhaps in each.
bool stc_try_nesting(stc_estimator *e, stc_candidate *c);
bool stc_keep_what_fits(stc_estimator *e, stc_candidate *c, bool by_stage);

// ---- estimate.c ----

// The estimator lives in `heap`, and borrows the candidate and the simulation.
STC_MUST_USE stc_status stc_estimator_start(const stc_planner *planner,
                                            const stc_candidate *candidate,
                                            stc_simulation *simulation, stc_heap *heap,
                                            stc_estimator *out_estimator);

stc_estimates stc_estimate(stc_estimator *e, const int *cut);

// The work of one estimate, as the planner counts effort.
int64_t stc_estimate_effort(const stc_estimator *e);

// Lower bounds on `seconds` and `worst_bytes`, which hold for every cut.
double stc_least_seconds(const stc_estimator *e);
double stc_least_bytes(const stc_estimator *e);

#endif
