// Plays a schedule through on paper. Each action starts once its rank is free and its input has
// arrived.
#ifndef STC_PIPE_SIMULATE_H
#define STC_PIPE_SIMULATE_H

#include <stagecoach/checkpoint.h>

#include "graph/order.h"
#include "pipe/schedule.h"

// For one micro-batch, in any units of time and of memory.
typedef struct stc_stage_cost {
    double phases[STC_PHASE_COUNT];
    double transfer; // to the next stage or back from it, if that is on another rank

    double saved_for_input;  // from F to I
    double saved_for_weight; // from F to W
    double left_for_weight;  // from I to W
    double checkpoint;       // in place of what is saved, from F until it is recomputed
} stc_stage_cost;

typedef struct stc_timed_action {
    int rank;
    int position; // in the rank's list
    int sequence; // every action comes after those that it needs
    double start;
    double end;
} stc_timed_action;

typedef struct stc_rank_load {
    double busy;
    double peak_memory;
} stc_rank_load;

typedef struct stc_simulation {
    stc_timed_action *actions; // by the time they end: one global order, which no dependency defies
    int count;
    stc_rank_load *ranks;
    double makespan;
    double bubble; // idle time over ranks times the makespan
} stc_simulation;

// `costs` is by stage, or NULL for phases of 1 and nothing else. Each rank's own order must be
// sound. A deadlock is an error that gives the cycle of waits. The result lives in `heap`.
STC_MUST_USE stc_status stc_simulate(const stc_schedule *schedule, const stc_stage_cost *costs,
                                     stc_heap *heap, stc_simulation *out_simulation);

// The same with recomputation, and in linear time, as it lists no actions.
STC_MUST_USE stc_status stc_simulate_totals(const stc_schedule *schedule,
                                            const stc_stage_cost *costs, stc_recompute recompute,
                                            stc_heap *heap, stc_simulation *out_simulation);

// Whether the action after a rank's forward at `position` is that forward's own backward.
bool stc_backward_is_next(const stc_schedule *schedule, int rank, int position);

#endif
