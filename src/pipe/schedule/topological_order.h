// All of a schedule's actions in one order, each after those that it needs. The order does not
// depend on what the actions cost, so it is computed once and serves many simulations.
#ifndef STC_PIPE_SCHEDULE_TOPOLOGICAL_ORDER_H
#define STC_PIPE_SCHEDULE_TOPOLOGICAL_ORDER_H

#include "pipe/schedule/schedule.h"

// Actions of one cost class cost the same. A stage has two classes for each kind of action: for a
// micro-batch whose backward comes right after its forward, and for any other.
enum { STC_COST_CLASSES_PER_STAGE = 2 * (STC_BACKWARD + 1) };

typedef struct stc_ordered_action {
    int source; // the action whose output it reads, counted from 1; 0 for none
    uint16_t rank;
    uint16_t cost_class;
} stc_ordered_action;

typedef struct stc_action_order {
    stc_ordered_action *actions;
    int count;
} stc_action_order;

static inline int stc_cost_class_stage(int cost_class) {
    return cost_class / STC_COST_CLASSES_PER_STAGE;
}

static inline stc_action_kind stc_cost_class_kind(int cost_class) {
    return (stc_action_kind)(cost_class % STC_COST_CLASSES_PER_STAGE / 2);
}

static inline bool stc_cost_class_backward_is_next(int cost_class) {
    return cost_class % 2;
}

// Each rank's own order must be sound. A deadlock is an error that gives the cycle of waits. The
// result lives in `heap`.
STC_MUST_USE stc_status stc_topological_sort(const stc_schedule *schedule, stc_heap *heap,
                                             stc_action_order *out_order);

// The neighbouring stage whose output an action reads, or -1.
int stc_source_stage(const stc_schedule *schedule, int stage, stc_action_kind kind);

// Whether the action after a rank's forward at `position` is that forward's own backward.
bool stc_backward_is_next(const stc_schedule *schedule, int rank, int position);

#endif
