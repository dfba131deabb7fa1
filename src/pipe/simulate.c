#include "pipe/simulate.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct player {
    int next;
    double clock;
    bool visited;
} player;

typedef struct simulator {
    const stc_schedule *schedule;
    const stc_stage_cost *costs;
    player *players; // by rank
    double *made;    // by stage, micro-batch and direction: when its output was made, or NaN
} simulator;

static double *made_at(const simulator *s, stc_action action) {
    int64_t pair = (int64_t)action.stage * s->schedule->micro_batches + action.micro_batch;
    return &s->made[2 * pair + (action.kind != STC_FORWARD)];
}

// The action of a neighbouring stage whose output this one reads. Its stage is -1 if there is none.
static stc_action source_of(const simulator *s, stc_action action) {
    if (action.kind == STC_FORWARD)
        action.stage--;
    else if (action.kind == STC_WEIGHT_GRADIENT || ++action.stage == s->schedule->stages)
        action.stage = -1;
    return action;
}

static double duration(const simulator *s, stc_action action) {
    stc_stage_cost cost = s->costs ? s->costs[action.stage] : (stc_stage_cost){{1, 1, 1}};
    if (action.kind == STC_BACKWARD)
        return cost.phases[STC_PHASE_INPUT] + cost.phases[STC_PHASE_WEIGHT];
    return cost.phases[action.kind];
}

// Plays a rank's actions until it has to wait.
static void advance(const simulator *s, int rank, stc_simulation *simulation) {
    const stc_actions *actions = &s->schedule->actions[rank];
    for (player *p = &s->players[rank]; p->next < actions->count; p->next++) {
        stc_action action = actions->items[p->next];
        stc_action source = source_of(s, action);
        double ready = source.stage < 0 ? 0 : *made_at(s, source);
        if (isnan(ready))
            return;
        p->clock = fmax(p->clock, ready) + duration(s, action);
        if (action.kind != STC_WEIGHT_GRADIENT)
            *made_at(s, action) = p->clock;
        simulation->actions[simulation->count] =
            (stc_timed_action){rank, p->next, simulation->count, p->clock};
        simulation->count++;
        simulation->makespan = fmax(simulation->makespan, p->clock);
    }
}

static stc_action blocked_at(const simulator *s, int rank) {
    return s->schedule->actions[rank].items[s->players[rank].next];
}

static int awaited_rank(const simulator *s, int rank) {
    return s->schedule->rank_of_stage[source_of(s, blocked_at(s, rank)).stage];
}

// Every blocked rank waits for another blocked rank, so following the waits ends in a cycle.
static stc_status report_deadlock(const simulator *s) {
    int rank = 0;
    while (s->players[rank].next == s->schedule->actions[rank].count)
        rank++;
    for (; !s->players[rank].visited; rank = awaited_rank(s, rank))
        s->players[rank].visited = true;

    char cycle[1024] = "";
    for (; s->players[rank].visited; rank = awaited_rank(s, rank)) {
        s->players[rank].visited = false;
        stc_action action = blocked_at(s, rank);
        size_t used = strlen(cycle);
        snprintf(cycle + used, sizeof cycle - used, "%srank %d waits at %s for stage %d on rank %d",
                 used ? "; " : "", rank, stc_action_describe(action).text,
                 source_of(s, action).stage, awaited_rank(s, rank));
    }
    return stc_fail(STC_INVALID, "deadlock: %s", cycle);
}

static int by_end(const void *left, const void *right) {
    const stc_timed_action *a = left;
    const stc_timed_action *b = right;
    return a->end != b->end ? (a->end > b->end) - (a->end < b->end) : a->sequence - b->sequence;
}

stc_status stc_simulate(const stc_schedule *schedule, const stc_stage_cost *costs, stc_heap *heap,
                        stc_simulation *out_simulation) {
    int total = 0;
    for (int rank = 0; rank < schedule->ranks; rank++)
        total += schedule->actions[rank].count;
    int64_t outputs = 2 * (int64_t)schedule->stages * schedule->micro_batches;
    simulator s = {schedule, costs, STC_NEW(heap, player, schedule->ranks),
                   STC_NEW(heap, double, outputs)};
    *out_simulation = (stc_simulation){.actions = STC_NEW(heap, stc_timed_action, total)};
    if (!s.players || !s.made || !out_simulation->actions)
        return stc_out_of_memory();
    for (int64_t i = 0; i < outputs; i++)
        s.made[i] = NAN;

    while (out_simulation->count < total) {
        int before = out_simulation->count;
        for (int rank = 0; rank < schedule->ranks; rank++)
            advance(&s, rank, out_simulation);
        if (out_simulation->count == before)
            return report_deadlock(&s);
    }
    qsort(out_simulation->actions, (size_t)total, sizeof(stc_timed_action), by_end);
    return STC_OK;
}
