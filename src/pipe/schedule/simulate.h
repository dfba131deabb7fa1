// Simulates a schedule, given its stages' costs. Each action starts once its rank is free and its
// input has arrived.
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

    stc_recompute recompute; // for which micro-batches an R comes before the backward
    double recomputation;    // the time of that
    double checkpoint;       // in place of what is saved, from F until R
} stc_stage_cost;

typedef struct stc_rank_usage {
    double busy;
    double end;
    double memory; // at the end
    double peak_memory;
} stc_rank_usage;

typedef struct stc_simulation {
    const stc_schedule *schedule;
    stc_action_order order;

    // Of the last simulation.
    struct stc_action_cost *action_costs; // by cost class
    double *ends;                         // by place in the order, counted from 1
    stc_rank_usage *ranks;
    double makespan;
    double bubble; // idle time over ranks times the makespan
} stc_simulation;

// Fails as stc_topological_sort does. The result lives in `heap`, and borrows the schedule.
STC_MUST_USE stc_status stc_simulation_prepare(const stc_schedule *schedule, stc_heap *heap,
                                               stc_simulation *out_simulation);

// `costs` is by stage, or NULL for phases of 1 and nothing else.
void stc_simulate(stc_simulation *simulation, const stc_stage_cost *costs);

typedef struct stc_timed_action {
    int rank;
    int position; // in the rank's list
    int sequence; // every action comes after those that it needs
    double start;
    double end;
} stc_timed_action;

// The actions of the last simulation, by the time they end: one global order that respects every
// dependency. NULL if `heap` has failed.
stc_timed_action *stc_list_actions(const stc_simulation *simulation, stc_heap *heap);

#endif
