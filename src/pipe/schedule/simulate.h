// Plays a schedule through on paper. Each action starts once its rank is free and its input has
// arrived.
#ifndef STC_PIPE_SCHEDULE_SIMULATE_H
#define STC_PIPE_SCHEDULE_SIMULATE_H

#include <stagecoach/checkpoint.h>

#include "graph/order.h"
#include "pipe/schedule/topological_order.h"

// For one micro-batch, in any units of time and of memory.
typedef struct stc_stage_cost {
    double phases[STC_PHASE_COUNT];
    double transfer; // to the next stage or back from it, if that is on another rank

    double saved_for_input;  // from F to I
    double saved_for_weight; // from F to W
    double left_for_weight;  // from I to W
    double checkpoint;       // in place of what is saved, from F until it is recomputed
} stc_stage_cost;

// How many times each of a stage's costs is incurred.
typedef stc_stage_cost stc_stage_counts;

void stc_add_counts(stc_stage_counts *sum, double times, const stc_stage_counts *more);

static inline double stc_time_incurred(const stc_stage_counts *counts, const stc_stage_cost *cost) {
    double time = counts->transfer * cost->transfer;
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
        time += counts->phases[phase] * cost->phases[phase];
    return time;
}

static inline double stc_memory_incurred(const stc_stage_counts *counts,
                                         const stc_stage_cost *cost) {
    return counts->saved_for_input * cost->saved_for_input +
           counts->saved_for_weight * cost->saved_for_weight +
           counts->left_for_weight * cost->left_for_weight + counts->checkpoint * cost->checkpoint;
}

typedef struct stc_rank_usage {
    double busy;
    double end;
    double memory; // at the end
    double peak_memory;
} stc_rank_usage;

typedef struct stc_simulation {
    const stc_schedule *schedule;
    stc_action_order order;

    // As it was last played.
    stc_recompute recompute;
    struct stc_action_cost *action_costs; // by sort of action
    double *ends;                         // by leg, counted from 1
    stc_rank_usage *ranks;
    double makespan;
    double bubble; // idle time over ranks times the makespan
} stc_simulation;

// Fails as stc_topological_sort does. The result lives in `heap`, and borrows the schedule.
STC_MUST_USE stc_status stc_simulation_prepare(const stc_schedule *schedule, stc_heap *heap,
                                               stc_simulation *out_simulation);

// `costs` is by stage, or NULL for phases of 1 and nothing else.
void stc_simulate(stc_simulation *simulation, const stc_stage_cost *costs, stc_recompute recompute);

// These explain the last play, with counts by stage: the chain of actions that took the makespan,
// and what a rank held at its peak. The same chain and the same moment exist whatever the costs. So
// for any others, what the counts incur is a lower bound of the makespan, or of that peak.
void stc_explain_makespan(const stc_simulation *simulation, stc_stage_counts *out_counts);
void stc_explain_peak(const stc_simulation *simulation, int rank, stc_stage_counts *out_counts);

typedef struct stc_timed_action {
    int rank;
    int position; // in the rank's list
    int sequence; // every action comes after those that it needs
    double start;
    double end;
} stc_timed_action;

// The actions of the last play, by the time they end: one global order, which no dependency defies.
// NULL if `heap` has failed.
stc_timed_action *stc_list_actions(const stc_simulation *simulation, stc_heap *heap);

#endif
