// The planner settles what a trainer's options leave open, as the fastest run that fits.
//
//     meshes x schedules ──cut──▶ x recomputation x strategy x prepack ──estimate──▶ candidates
//     candidates, fastest first ──lower──▶ the first whose real plan fits
//
// An estimate costs one simulation, and a real plan a few kilobytes for each layer and micro-batch.
// All ranks of a world run the same search on the same figures.
#ifndef STC_TRAIN_PLAN_PLANNER_H
#define STC_TRAIN_PLAN_PLANNER_H

#include "pipe/schedule/simulate.h"
#include "train/trainer.h"

// The bytes of some parameters.
typedef struct stc_weight_bytes {
    double stored;
    double used;
    double summed; // the gradients of those that are trained
    double prepacked;
} stc_weight_bytes;

// What a layer costs, for one micro-batch. It does not depend on the layout.
typedef struct stc_layer_cost {
    double operations[STC_PHASE_COUNT];
    int kernels[STC_PHASE_COUNT];
    double measured[STC_PHASE_COUNT]; // seconds, after a profile

    stc_weight_bytes own;  // of the parameters that it is the first to use
    stc_weight_bytes tied; // of the rest
    int tied_to;           // the layer that is the first to use those, or one of them

    double saved_for_input;
    double saved_for_weight;
    double left_for_weight;
    double scratch;
    double passed_on; // all that crosses a cut after this layer
} stc_layer_cost;

typedef struct stc_planner {
    stc_trainer *trainer;
    stc_heap heap;
    stc_batch example;
    stc_batch_split *examples; // by variant
    int layers;
    stc_layer_cost *layer_costs; // of the first variant
    double speed_with_stealing;  // of a single-threaded rank, while another steals its work
    bool profiled;
    bool advising; // a run whose estimate does not fit is not worth planning
} stc_planner;

typedef struct stc_shape {
    int ranks;
    int replicas;
    int threads;
} stc_shape;

typedef STC_LIST(stc_shape) stc_shapes;

typedef struct stc_estimates {
    double seconds;
    double unshared_seconds; // if each rank had processors of its own, and stole no work
    double bubble;
    double worst_bytes;
    double smoothed_bytes; // a high power mean of the ranks', which the worst dominate
    stc_shortfall shortfall;
    double excess; // the shortfall, as a share of what there is
} stc_estimates;

// One way to settle all that is open.
typedef struct stc_candidate {
    stc_shape mesh;
    const stc_scheduler *scheduler;
    int *cut;   // layers by stage
    double gap; // no allowed cut has an estimate that is better by more than this share
    stc_sharding sharding;
    stc_recompute recompute;
    unsigned offload;
    bool prepack;
    bool steals_work;   // a rank that waits takes a share of another's kernels
    bool cut_is_fixed;  // it was given, or there is no other
    int skipped_rounds; // of a long step, which its simulation leaves out
    double spare;       // the share of all memory that its estimate must leave unused

    stc_estimates estimates;
    double handicap; // on its seconds, for what the estimate does not see
    int number;      // the simpler have the lower
} stc_candidate;

// ---- layer_cost.c ----

// Compiles the examples in micro-batches of so many rows, and works out the layers' costs.
STC_MUST_USE stc_status stc_compute_layer_costs(stc_planner *planner, int64_t micro_batch_rows);

// Measured, after a profile, and otherwise modelled from the hardware's rates.
double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads);

// Against one thread.
double stc_speed_of_threads(int threads);

// ---- profile.c ----

// Measures the layers and the memory, with as many ranks at work as the mesh would have.
STC_MUST_USE stc_status stc_profile_layers(stc_planner *planner, stc_shape mesh);

// ---- mesh.c ----

// The meshes that the options allow. There is at least one.
STC_MUST_USE stc_status stc_list_meshes(stc_planner *planner, const stc_trainer_options *asked,
                                        stc_shapes *out_meshes);

// ---- cut.c ----

// Gives the candidate the cut that was asked for, or else one whose stages are even.
STC_MUST_USE stc_status stc_cut_evenly(stc_planner *planner, const stc_trainer_options *asked,
                                       stc_candidate *candidate);

// Estimates the candidate, improves its cut in place by a local search, and sets its gap. A unit of
// effort takes about as long as to simulate an action, so the result depends on no clock.
STC_MUST_USE stc_status stc_improve_cut(const stc_planner *planner, stc_simulation *simulation,
                                        stc_balance_kind balance, int64_t effort,
                                        stc_candidate *candidate);

// ---- confirm.c ----

// Gives the trainer the candidate's options, and plans its examples and its update. Plans that do
// not fit are no failure, but a refusal. Those with fewer rounds than their examples cannot be run.
STC_MUST_USE stc_status stc_confirm(stc_planner *planner, const stc_candidate *candidate,
                                    int most_rounds, stc_status *out_refusal);

// ---- search.c ----

// Confirms the fastest candidate that fits, or gives the refusal of the leanest.
STC_MUST_USE stc_status stc_search(stc_planner *planner, const stc_trainer_options *asked,
                                   stc_status *out_refusal);

// ---- advice.c ----

// Takes a refusal, and adds the nearest options that fit. It spoils the trainer.
STC_MUST_USE stc_status stc_advise(stc_planner *planner, const stc_trainer_options *asked,
                                   stc_status refusal);

#endif
