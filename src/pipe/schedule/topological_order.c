#include "pipe/schedule/topological_order.h"

#include <stdio.h>
#include <string.h>

_Static_assert(STC_MAX_STAGES <= (UINT16_MAX + 1) / STC_COST_CLASSES_PER_STAGE,
               "a cost class fits in 16 bits");

typedef struct cursor {
    int next;
    bool visited;
} cursor;

// One micro-batch on one stage.
typedef struct progress {
    int producers[2]; // the actions that made its activation and its gradient, counted from 1
    bool backward_is_next;
} progress;

typedef struct sorter {
    const stc_schedule *schedule;
    stc_action_order *order;
    cursor *cursors;    // by rank
    progress *progress; // by micro-batch, then by stage
} sorter;

int stc_source_stage(const stc_schedule *schedule, int stage, stc_action_kind kind) {
    if (kind == STC_FORWARD)
        return stage - 1;
    return kind == STC_WEIGHT_GRADIENT || stage + 1 == schedule->stages ? -1 : stage + 1;
}

bool stc_backward_is_next(const stc_schedule *schedule, int rank, int position) {
    const stc_actions *actions = &schedule->actions[rank];
    const stc_action *forward = &actions->items[position];
    return position + 1 < actions->count && forward[1].stage == forward->stage &&
           forward[1].micro_batch == forward->micro_batch;
}

static progress *progress_of(const sorter *s, int stage, int micro_batch) {
    return &s->progress[(int64_t)micro_batch * s->schedule->stages + stage];
}

// Takes a rank's actions until it has to wait.
static void advance(const sorter *s, int rank) {
    const stc_actions *actions = &s->schedule->actions[rank];
    for (cursor *at = &s->cursors[rank]; at->next < actions->count; at->next++) {
        stc_action action = actions->items[at->next];
        bool backward = action.kind != STC_FORWARD;
        int from = stc_source_stage(s->schedule, action.stage, action.kind);
        int source = from < 0 ? 0 : progress_of(s, from, action.micro_batch)->producers[backward];
        if (from >= 0 && !source)
            return;
        progress *p = progress_of(s, action.stage, action.micro_batch);
        if (!backward)
            p->backward_is_next = stc_backward_is_next(s->schedule, rank, at->next);
        int cost_class =
            action.stage * STC_COST_CLASSES_PER_STAGE + 2 * (int)action.kind + p->backward_is_next;
        s->order->actions[s->order->count++] =
            (stc_ordered_action){source, (uint16_t)rank, (uint16_t)cost_class};
        if (action.kind != STC_WEIGHT_GRADIENT)
            p->producers[backward] = s->order->count;
    }
}

static stc_action blocked_at(const sorter *s, int rank) {
    return s->schedule->actions[rank].items[s->cursors[rank].next];
}

static int awaited_stage(const sorter *s, int rank) {
    return stc_source_stage(s->schedule, blocked_at(s, rank).stage, blocked_at(s, rank).kind);
}

static int awaited_rank(const sorter *s, int rank) {
    return s->schedule->rank_of_stage[awaited_stage(s, rank)];
}

// Every blocked rank waits for another blocked rank, so following the waits ends in a cycle.
static stc_status report_deadlock(const sorter *s) {
    int rank = 0;
    while (s->cursors[rank].next == s->schedule->actions[rank].count)
        rank++;
    for (; !s->cursors[rank].visited; rank = awaited_rank(s, rank))
        s->cursors[rank].visited = true;

    char cycle[1024] = "";
    for (; s->cursors[rank].visited; rank = awaited_rank(s, rank)) {
        s->cursors[rank].visited = false;
        size_t used = strlen(cycle);
        snprintf(cycle + used, sizeof cycle - used, "%srank %d waits at %s for stage %d on rank %d",
                 used ? "; " : "", rank, stc_action_describe(blocked_at(s, rank)).text,
                 awaited_stage(s, rank), awaited_rank(s, rank));
    }
    return stc_fail(STC_INVALID, "deadlock: %s", cycle);
}

static stc_status sort_actions(const sorter *s, int total) {
    if (!s->order->actions || !s->cursors || !s->progress)
        return stc_out_of_memory();
    while (s->order->count < total) {
        int before = s->order->count;
        for (int rank = 0; rank < s->schedule->ranks; rank++)
            advance(s, rank);
        if (s->order->count == before)
            return report_deadlock(s);
    }
    return STC_OK;
}

stc_status stc_topological_sort(const stc_schedule *schedule, stc_heap *heap,
                                stc_action_order *out_order) {
    int total = 0;
    for (int rank = 0; rank < schedule->ranks; rank++)
        total += schedule->actions[rank].count;
    *out_order = (stc_action_order){.actions = STC_NEW(heap, stc_ordered_action, total)};
    stc_heap scratch = {0};
    sorter s = {schedule, out_order, STC_NEW(&scratch, cursor, schedule->ranks),
                STC_NEW(&scratch, progress, (int64_t)schedule->stages * schedule->micro_batches)};
    stc_status status = sort_actions(&s, total);
    stc_heap_clear(&scratch);
    return status;
}
