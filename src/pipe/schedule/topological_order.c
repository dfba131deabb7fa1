#include "pipe/schedule/topological_order.h"

#include <stdio.h>
#include <string.h>

_Static_assert(STC_MAX_STAGES <= (UINT16_MAX + 1) / STC_SORTS_PER_STAGE, "a leg holds any sort");

typedef struct walker {
    int next;
    bool visited;
} walker;

// One micro-batch on one stage.
typedef struct visit {
    int makers[2]; // the legs that made its activation and its gradient, counted from 1
    bool backward_is_next;
} visit;

typedef struct charter {
    const stc_schedule *schedule;
    stc_action_order *order;
    walker *walkers; // by rank
    visit *visits;
} charter;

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

static visit *visit_of(const charter *c, int stage, int micro_batch) {
    return &c->visits[(int64_t)micro_batch * c->schedule->stages + stage];
}

// Takes a rank's actions until it has to wait.
static void advance(const charter *c, int rank) {
    const stc_actions *actions = &c->schedule->actions[rank];
    for (walker *w = &c->walkers[rank]; w->next < actions->count; w->next++) {
        stc_action action = actions->items[w->next];
        bool backward = action.kind != STC_FORWARD;
        int from = stc_source_stage(c->schedule, action.stage, action.kind);
        int source = from < 0 ? 0 : visit_of(c, from, action.micro_batch)->makers[backward];
        if (from >= 0 && !source)
            return;
        visit *v = visit_of(c, action.stage, action.micro_batch);
        if (!backward)
            v->backward_is_next = stc_backward_is_next(c->schedule, rank, w->next);
        int sort = action.stage * STC_SORTS_PER_STAGE + 2 * (int)action.kind + v->backward_is_next;
        c->order->actions[c->order->count++] =
            (stc_ordered_action){source, (uint16_t)rank, (uint16_t)sort};
        if (action.kind != STC_WEIGHT_GRADIENT)
            v->makers[backward] = c->order->count;
    }
}

static stc_action blocked_at(const charter *c, int rank) {
    return c->schedule->actions[rank].items[c->walkers[rank].next];
}

static int awaited_stage(const charter *c, int rank) {
    return stc_source_stage(c->schedule, blocked_at(c, rank).stage, blocked_at(c, rank).kind);
}

static int awaited_rank(const charter *c, int rank) {
    return c->schedule->rank_of_stage[awaited_stage(c, rank)];
}

// Every blocked rank waits for another blocked rank, so following the waits ends in a cycle.
static stc_status report_deadlock(const charter *c) {
    int rank = 0;
    while (c->walkers[rank].next == c->schedule->actions[rank].count)
        rank++;
    for (; !c->walkers[rank].visited; rank = awaited_rank(c, rank))
        c->walkers[rank].visited = true;

    char cycle[1024] = "";
    for (; c->walkers[rank].visited; rank = awaited_rank(c, rank)) {
        c->walkers[rank].visited = false;
        size_t used = strlen(cycle);
        snprintf(cycle + used, sizeof cycle - used, "%srank %d waits at %s for stage %d on rank %d",
                 used ? "; " : "", rank, stc_action_describe(blocked_at(c, rank)).text,
                 awaited_stage(c, rank), awaited_rank(c, rank));
    }
    return stc_fail(STC_INVALID, "deadlock: %s", cycle);
}

static stc_status chart(const charter *c, int total) {
    if (!c->order->actions || !c->walkers || !c->visits)
        return stc_out_of_memory();
    while (c->order->count < total) {
        int before = c->order->count;
        for (int rank = 0; rank < c->schedule->ranks; rank++)
            advance(c, rank);
        if (c->order->count == before)
            return report_deadlock(c);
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
    charter c = {schedule, out_order, STC_NEW(&scratch, walker, schedule->ranks),
                 STC_NEW(&scratch, visit, (int64_t)schedule->stages * schedule->micro_batches)};
    stc_status status = chart(&c, total);
    stc_heap_clear(&scratch);
    return status;
}
