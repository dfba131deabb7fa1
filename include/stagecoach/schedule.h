// A schedule is data: for each rank, the order of its actions. Recomputation and transfers are no
// part of it. They are derived from it, and the result is verified before it runs.
#ifndef STAGECOACH_SCHEDULE_H
#define STAGECOACH_SCHEDULE_H

#include <stagecoach/status.h>
#include <stagecoach/timeline.h>

#include <stdbool.h>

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

    // In place of those three, one schedule, such as a file's. It fixes the ranks, the stages and
    // the micro-batches of a trainer's example batch. A smaller batch leaves its last ones out.
    const stc_schedule *fixed;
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

// PyTorch's CSV, with a row for each rank. Reading checks the schedule as stc_schedule_create does,
// names a bad cell by its row and column, and passes over the cells that hold communication.
STC_MUST_USE stc_status stc_schedule_read(const char *path, stc_schedule **out_schedule);
STC_MUST_USE stc_status stc_schedule_write(const stc_schedule *schedule, const char *path);

// Appends an action to the list of its stage's rank. stc_schedule_create reports a bad one.
void stc_schedule_append(stc_schedule *schedule, stc_action action);

// A rank's actions, valid as long as the schedule.
const stc_action *stc_schedule_actions(const stc_schedule *schedule, int rank, int *out_count);

typedef struct stc_schedule_shape {
    int ranks;
    int stages;
    int micro_batches;
    const int *rank_of_stage; // valid as long as the schedule
} stc_schedule_shape;

stc_schedule_shape stc_schedule_get_shape(const stc_schedule *schedule);

// Times in any one unit, for one micro-batch. The first three are those of a rank's whole share of
// the model, which its stages divide equally.
typedef struct stc_schedule_costs {
    double forward;
    double input_gradient;
    double weight_gradient;
    double transfer; // from one rank to another; it keeps neither of them busy
} stc_schedule_costs;

typedef struct stc_schedule_outcome {
    double makespan;
    double bubble; // idle time over ranks times the makespan

    // On the worst rank, in whole shares. An activation is held from its F to its W.
    double peak_activations;

    bool same_bits; // all stages add their weight gradients in one order

    // The actions as step 1, from time 0. Valid until the schedule is next simulated or destroyed.
    stc_timeline timeline;
} stc_schedule_outcome;

// Simulates one step: an action starts once its rank is free and its input has arrived.
STC_MUST_USE stc_status stc_schedule_simulate(stc_schedule *schedule, stc_schedule_costs costs,
                                              stc_schedule_outcome *out_outcome);

STC_END_DECLARATIONS

#endif
