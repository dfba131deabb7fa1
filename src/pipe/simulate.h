// Plays a schedule through on paper. Each action starts once its rank is free and its input has
// been made; transfers take no time.
#ifndef STC_PIPE_SIMULATE_H
#define STC_PIPE_SIMULATE_H

#include "graph/order.h"
#include "pipe/schedule.h"

typedef struct stc_stage_cost {
    double phases[STC_PHASE_COUNT];
} stc_stage_cost;

typedef struct stc_timed_action {
    int rank;
    int position; // in the rank's list
    int sequence; // every action comes after those that it needs
    double end;
} stc_timed_action;

typedef struct stc_simulation {
    stc_timed_action *actions; // by the time they end: one global order, which no dependency defies
    int count;
    double makespan;
} stc_simulation;

// `costs` is by stage, or NULL for 1 throughout. Each rank's own order must be sound. A deadlock is
// an error that gives the cycle of waits. The result lives in `heap`.
STC_MUST_USE stc_status stc_simulate(const stc_schedule *schedule, const stc_stage_cost *costs,
                                     stc_heap *heap, stc_simulation *out_simulation);

#endif
