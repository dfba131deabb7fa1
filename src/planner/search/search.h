// The inside of the planner: its candidates, and the steps of its search.
#ifndef STC_PLANNER_SEARCH_SEARCH_H
#define STC_PLANNER_SEARCH_SEARCH_H

#include "pipe/schedule/simulate.h"
#include "planner/cost/layer_cost.h"
#include "planner/planner.h"

typedef struct stc_planner {
    const stc_planner_input *given;

    // Copies, which change as it tries another tp or cp, and as advice tries other micro-batches
    // and more ranks.
    stc_planner_input input;
    stc_hardware hardware;

    stc_heap heap;
    int layers;
    const stc_layer_cost *layer_costs; // of the first variant
    stc_batch_splitter splitter;       // empty while the splits are those that were given

    // The same under selective recomputation. They are NULL until a search needs them.
    stc_batch_splitter selective_splitter;
    const stc_batch_split *selective_splits;
    const stc_layer_cost *selective_costs;

    double usual_share;         // of the longest rows' length, if those are rare; or else 0
    double speed_with_stealing; // of a single-threaded rank, while another steals its work
    bool advising;              // a candidate whose estimate does not fit is not worth lowering
    bool programs_are_large;    // beside the memory, so that only a whole step tells what fits
    double seconds_to_beat;     // 0, or else candidates that cannot are left out
    bool surveying;             // estimates may be rough
    stc_plan *plan;             // of the last candidate that was tried
} stc_planner;

typedef STC_LIST(stc_degrees) stc_mesh_list;

typedef struct stc_estimates {
    double seconds;
    double unshared_seconds; // if each rank had processors of its own, and stole no work
    double evened_seconds;   // if all ranks had the same work
    double bubble;
    double worst_bytes;
    double smoothed_bytes; // a high power mean of the ranks', which the worst dominate
    stc_shortfall shortfall;
    double excess; // the shortfall, as a share of what there is
} stc_estimates;

static inline void stc_add_demand(stc_demand *sum, double times, stc_demand more) {
    sum->device += times * more.device;
    sum->host += times * more.host;
    sum->graphs += times * more.graphs;
}

// A layout that the search considers.
typedef struct stc_candidate {
    stc_chosen_layout layout;
    double gap;         // no allowed cut has an estimate that is better by more than this share
    bool cut_is_fixed;  // it was given, or there is no other
    int skipped_rounds; // of a long step, which its simulation leaves out
    double spare;       // the share of all memory that its estimate must leave unused

    // If it recomputes layers: whether to recompute fewer where that fits, and whether to do it
    // before the backward rather than within.
    bool may_keep;
    bool prefers_r;
    const bool *keeps_all; // NULL, or by rank: it would hold more if it recomputed

    // By rank, once its cut is final: its estimate, and what a plan has shown that to leave out.
    stc_demand *estimated;
    stc_demand *unseen;

    stc_estimates estimates;
    double least_bytes; // the worst rank's, with all the recomputation that it may have
    double handicap;    // on its seconds, for its memory and what the estimate does not see
    int number;         // the simpler have the lower
} stc_candidate;

// ---- ../cost/layer_time.c ----

// Has the planner work from these splits of the example, and from the costs of their layers.
STC_MUST_USE stc_status stc_use_splits(stc_planner *planner, const stc_batch_split *splits);

// Compiles the splits for selective recomputation, unless that has been done.
STC_MUST_USE stc_status stc_use_selective_splits(stc_planner *planner);

static inline const stc_batch_split *stc_splits_for(const stc_planner *planner,
                                                    const stc_chosen_layout *layout) {
    return layout->selective ? planner->selective_splits : planner->input.splits;
}

// What selective recomputation adds to a layer's I.
double stc_selective_seconds(const stc_planner *planner, int layer, int threads);

// From the profile if there is one, and otherwise modelled from the hardware's rates.
double stc_layer_seconds(const stc_planner *planner, int layer, stc_phase phase, int threads);

// Of all a layer's phases, with its collectives.
double stc_micro_batch_seconds(const stc_planner *planner, int layer, stc_degrees mesh);

// A lower bound on a step, under any schedule and cut.
double stc_least_step_seconds(const stc_planner *planner, stc_degrees mesh);

// Against one thread.
double stc_speed_of_threads(int threads);

// ---- mesh_candidates.c ----

bool stc_depends_on_dp(const stc_planner *planner);

// The meshes that the options allow, with the tp and cp of the planner's splits. There is at least
// one.
STC_MUST_USE stc_status stc_list_meshes(stc_planner *planner, const stc_trainer_options *asked,
                                        stc_mesh_list *out_meshes);

// ---- cut.c ----

// Gives the candidate the cut that was asked for, or else one whose stages are even.
STC_MUST_USE stc_status stc_cut_evenly(stc_planner *planner, const stc_trainer_options *asked,
                                       stc_candidate *candidate);

// Estimates the candidate, improves its cut in place by a local search, chooses what to recompute,
// and sets its gap. A unit of effort takes about as long as to simulate an action, so the result
// depends on no clock.
STC_MUST_USE stc_status stc_improve_cut(const stc_planner *planner, stc_simulation *simulation,
                                        stc_balance_kind balance, int64_t effort,
                                        stc_candidate *candidate);

// ---- lower_candidate.c ----

// Makes the planner's plan the candidate's, and replaces `*refusal`. A plan that does not fit is no
// failure, but a refusal. One with fewer rounds than its example cannot be run.
STC_MUST_USE stc_status stc_lower_candidate(stc_planner *planner, const stc_candidate *candidate,
                                            int most_rounds, stc_status *refusal);

// What a process holds beside its ranks, as far as that is known before a layout is lowered.
stc_process_memory stc_process_memory_of(const stc_planner *planner,
                                         const stc_chosen_layout *layout);

// ---- search.c ----

// Lowers the fastest candidate that fits, or gives the refusal of the leanest.
STC_MUST_USE stc_status stc_search(stc_planner *planner, const stc_trainer_options *asked,
                                   stc_status *out_refusal);

// The estimates of about the best candidate, which is not lowered. They may be infinite if none
// beats `seconds_to_beat`, which is 0 for no bound.
STC_MUST_USE stc_status stc_survey(stc_planner *planner, const stc_trainer_options *asked,
                                   double seconds_to_beat, stc_estimates *out_estimates);

// ---- partitioning_search.c ----

// stc_search, for the tp and cp that promise the most of those that the options leave open. The
// planner is left with their splits.
STC_MUST_USE stc_status stc_search_partitionings(stc_planner *planner,
                                                 const stc_trainer_options *asked,
                                                 stc_status *out_refusal);

// ---- advice.c ----

// Takes a refusal, and adds the nearest options that fit. It spoils the planner and its plan.
STC_MUST_USE stc_status stc_advise(stc_planner *planner, const stc_trainer_options *asked,
                                   stc_status refusal);

#endif
