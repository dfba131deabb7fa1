// Adds up a rank's host memory, other than its tensors. A process goes through two phases, and the
// plan has room for the larger:
//
//     planning   │ compiled models │ batches │ lowering, of all ranks' programs             │
//     running    │ compiled models │ batches │ its programs │ timeline │ later lowering │ tensors │
#ifndef STC_PLANNER_HOST_MEMORY_H
#define STC_PLANNER_HOST_MEMORY_H

#include "planner/hardware.h"
#include "planner/shape_bucket.h"

typedef struct stc_plan stc_plan;

// Host memory that a process has once, and its ranks share.
typedef struct stc_process_memory {
    int64_t compiled; // the models that run, with room for an evaluation's
    int64_t batches;  // two of the largest, as a caller reads the next while one is at work
    int64_t other;    // what the caller has reserved, and the placement
    int ranks;
} stc_process_memory;

static inline int64_t stc_share_of_process(stc_process_memory memory) {
    return (memory.compiled + memory.batches + memory.other) / memory.ranks;
}

// What a plan's programs do not tell. All but the last two are a process's.
typedef struct stc_host_memory {
    stc_process_memory process;
    int64_t compiled_to_plan; // those that were given, and any that the planner holds beside
    int64_t first_lowering;   // the peak, before there are tensors
    int64_t later_lowering;   // and of a pass that is added beside them
    int64_t recorded_steps;   // as in the trainer's options

    int64_t auxiliaries; // which each rank compiles again for itself
    int64_t *pass_room;  // by pipeline rank: set aside for the programs of passes
} stc_host_memory;

// What a pipeline rank needs, with its share of the process's. `extra` is a bucket that is not yet
// in the plan, or NULL.
int64_t stc_plan_program_bytes(const stc_plan *plan, int rank, const stc_shape_bucket *extra);

// A meter for the next bucket that the planner lowers. Its limit is what the hardware leaves.
stc_memory_meter stc_plan_meter(const stc_plan *plan, const stc_hardware *hardware);

// Sets aside room for the passes that the plan has, and to lower and keep an evaluation's.
void stc_plan_leave_room_for_passes(stc_plan *plan);

// A bucket for a later batch may outgrow the room that was left to hold, compile and lower one.
void stc_plan_cover_later_bucket(stc_plan *plan, const stc_batch_splitter *splitter,
                                 const stc_shape_bucket *extra, const stc_batch_split *split,
                                 const stc_memory_meter *lowering);

// The room for the timeline in each process.
typedef struct stc_timeline_room {
    int64_t steps;
    int64_t step_spans; // of all ranks, at most
    int64_t step_bytes;
} stc_timeline_room;

stc_timeline_room stc_plan_timeline_room(const stc_plan *plan);

#endif
