// A course is all of a schedule's actions in one order, each after those that it needs. The order
// does not depend on what the actions cost, so a course is charted once and played many times.
#ifndef STC_PIPE_SCHEDULE_TOPOLOGICAL_ORDER_H
#define STC_PIPE_SCHEDULE_TOPOLOGICAL_ORDER_H

#include "pipe/schedule/schedule.h"

// The sorts of action that one stage has: each kind, for a micro-batch whose backward comes right
// after its forward and for any other. Actions of one sort cost the same.
enum { STC_SORTS_PER_STAGE = 2 * (STC_BACKWARD + 1) };

typedef struct stc_ordered_action {
    int source; // the leg whose output it reads, counted from 1; 0 for none
    uint16_t rank;
    uint16_t sort;
} stc_ordered_action;

typedef struct stc_action_order {
    stc_ordered_action *actions;
    int count;
} stc_action_order;

static inline int stc_sort_stage(int sort) {
    return sort / STC_SORTS_PER_STAGE;
}

static inline stc_action_kind stc_sort_kind(int sort) {
    return (stc_action_kind)(sort % STC_SORTS_PER_STAGE / 2);
}

static inline bool stc_sort_backward_is_next(int sort) {
    return sort % 2;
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
