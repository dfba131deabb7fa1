// A schedule is data: for each rank, the order of its actions. Recomputation and transfers are no
// part of it. They are derived from it, and the result is verified before it runs.
#ifndef STAGECOACH_SCHEDULE_H
#define STAGECOACH_SCHEDULE_H

#include <stagecoach/status.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_action_kind {
    STC_FORWARD,         // F
    STC_INPUT_GRADIENT,  // I
    STC_WEIGHT_GRADIENT, // W
    STC_BACKWARD,        // B: I, then W
} stc_action_kind;

typedef struct stc_action {
    int stage;
    stc_action_kind kind;
    int micro_batch;
} stc_action;

typedef struct stc_schedule stc_schedule;

// A family of schedules, one for each count of ranks and micro-batches.
typedef struct stc_scheduler {
    const char *name;
    int stages_per_rank; // 1

    // The rank that runs a stage. NULL deals the stages out in turn.
    int (*place)(int stage, int ranks);

    // Calls stc_schedule_append with each rank's actions in order.
    stc_status (*generate)(stc_schedule *schedule, int ranks, int micro_batches);
} stc_scheduler;

// The built-in schedulers: "gpipe", "1f1b", "zb1p", "interleaved" with 2 chunks, "zbv" and "vhalf".
// Each call gives NULL where there is none.
const stc_scheduler *stc_scheduler_at(int index);
const stc_scheduler *stc_scheduler_find(const char *name);

// "interleaved" with `chunks` stages on each rank, or 2 for 0.
stc_scheduler stc_scheduler_interleaved(int chunks);

// Generates a schedule and checks it: every action once, after those that it needs, and no
// deadlock.
STC_MUST_USE stc_status stc_schedule_create(const stc_scheduler *scheduler, int ranks,
                                            int micro_batches, stc_schedule **out_schedule);
void stc_schedule_destroy(stc_schedule *schedule);

// Appends an action to the list of its stage's rank. stc_schedule_create reports a bad one.
void stc_schedule_append(stc_schedule *schedule, stc_action action);

// A rank's actions, valid as long as the schedule.
const stc_action *stc_schedule_actions(const stc_schedule *schedule, int rank, int *out_count);

STC_END_DECLARATIONS

#endif
