// The inside of a schedule.
#ifndef STC_PIPE_SCHEDULE_SCHEDULE_H
#define STC_PIPE_SCHEDULE_SCHEDULE_H

#include <stagecoach/schedule.h>

#include "base/heap.h"

enum { STC_MAX_STAGES = 1 << 12, STC_MAX_MICRO_BATCHES = 1 << 12 };

typedef STC_LIST(stc_action) stc_actions;

struct stc_schedule {
    stc_heap heap;
    stc_status error;
    int ranks;
    int stages;
    int micro_batches;
    int *rank_of_stage;
    stc_actions *actions; // by rank
    stc_span *spans;      // of its last simulation, outside the heap
};

extern const stc_scheduler stc_gpipe;
extern const stc_scheduler stc_one_forward_one_backward;
extern const stc_scheduler stc_interleaved;
extern const stc_scheduler stc_zero_bubble;
extern const stc_scheduler stc_zero_bubble_v;
extern const stc_scheduler stc_v_half;

// Down the ranks and up again, so that the first stage and the last share rank 0.
int stc_place_in_v(int stage, int ranks);

// For generators that list more micro-batches than there are: it leaves the extra ones out, which
// cannot make a sound order unsound.
void stc_schedule_offer(stc_schedule *schedule, stc_action action);

static inline int stc_scheduler_stages(const stc_scheduler *scheduler, int ranks) {
    if (scheduler->fixed)
        return scheduler->fixed->stages;
    return ranks * (scheduler->stages_per_rank ? scheduler->stages_per_rank : 1);
}

// Checks the scheduler and the rank count, and gives each stage's rank, in `heap`.
STC_MUST_USE stc_status stc_scheduler_place(const stc_scheduler *scheduler, int ranks,
                                            stc_heap *heap, int **out_rank_of_stage);

// Where an action stands among those of a schedule.
typedef struct stc_position {
    int rank;
    int index;
} stc_position;

// Every action once, after those that it needs, and no deadlock. If one action is at fault,
// `out_fault` is set to it, and is otherwise left alone.
STC_MUST_USE stc_status stc_schedule_check(const stc_schedule *schedule, stc_position *out_fault);

// The forwards alone, on the stages as `scheduler` places them, for evaluation.
STC_MUST_USE stc_status stc_schedule_forwards(const stc_scheduler *scheduler, int ranks,
                                              int micro_batches, stc_schedule **out_schedule);

// Numbers the micro-batches in the order in which stage 0 adds their weight gradients. Binding them
// to data in that order gives the same sums under every schedule. Returns false if some stage has
// another order.
bool stc_schedule_bind_data(const stc_schedule *schedule, int *out_data_order);

// Whether a stage takes its I in that order too, as it must if it adds weight gradients there.
bool stc_schedule_input_follows_data(const stc_schedule *schedule, int stage,
                                     const int *data_order);

// Equal for schedules with the same actions in the same order on each rank.
uint64_t stc_schedule_digest(const stc_schedule *schedule);

// An action as PyTorch writes it: "2F0".
typedef struct stc_action_text {
    char text[32];
} stc_action_text;

stc_action_text stc_action_describe(stc_action action);

#endif
