#include "pipe/simulate.h"

#include "checkpoint/policy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct player {
    int next;
    double clock;
    double memory;
    bool visited;
} player;

// One micro-batch on one stage.
typedef struct visit {
    double made[2]; // when its activation and its gradient were, or NaN
    bool checkpointed;
} visit;

typedef struct simulator {
    const stc_schedule *schedule;
    const stc_stage_cost *costs;
    stc_recompute recompute;
    stc_simulation *result;
    player *players; // by rank
    visit *visits;
} simulator;

static visit *visit_of(const simulator *s, stc_action action) {
    return &s->visits[(int64_t)action.stage * s->schedule->micro_batches + action.micro_batch];
}

static const stc_stage_cost *cost_of(const simulator *s, int stage) {
    static const stc_stage_cost even = {.phases = {1, 1, 1}};
    return s->costs ? &s->costs[stage] : &even;
}

// The action of a neighbouring stage whose output this one reads. Its stage is -1 if there is none.
static stc_action source_of(const simulator *s, stc_action action) {
    if (action.kind == STC_FORWARD)
        action.stage--;
    else if (action.kind == STC_WEIGHT_GRADIENT || ++action.stage == s->schedule->stages)
        action.stage = -1;
    return action;
}

// NaN while its input has not been made.
static double arrival(const simulator *s, int rank, stc_action action) {
    stc_action source = source_of(s, action);
    if (source.stage < 0)
        return 0;
    double made = visit_of(s, source)->made[action.kind != STC_FORWARD];
    if (s->schedule->rank_of_stage[source.stage] == rank)
        return made;
    return made + cost_of(s, action.kind == STC_FORWARD ? source.stage : action.stage)->transfer;
}

static void hold(const simulator *s, int rank, double memory) {
    stc_rank_load *load = &s->result->ranks[rank];
    s->players[rank].memory += memory;
    if (s->players[rank].memory > load->peak_memory)
        load->peak_memory = s->players[rank].memory;
}

static void work(const simulator *s, int rank, double duration) {
    s->players[rank].clock += duration;
    s->result->ranks[rank].busy += duration;
}

static void play(const simulator *s, int rank, stc_action action) {
    const stc_stage_cost *cost = cost_of(s, action.stage);
    visit *v = visit_of(s, action);
    if (action.kind == STC_FORWARD) {
        v->checkpointed = stc_recompute_applies(
            s->recompute, stc_backward_is_next(s->schedule, rank, s->players[rank].next));
        hold(s, rank,
             v->checkpointed ? cost->checkpoint : cost->saved_for_input + cost->saved_for_weight);
    } else if (action.kind == STC_INPUT_GRADIENT) {
        hold(s, rank, cost->left_for_weight - cost->saved_for_input);
    } else {
        bool split = action.kind == STC_WEIGHT_GRADIENT;
        hold(s, rank,
             -cost->saved_for_weight - (split ? cost->left_for_weight : cost->saved_for_input));
    }
    work(s, rank,
         action.kind == STC_BACKWARD
             ? cost->phases[STC_PHASE_INPUT] + cost->phases[STC_PHASE_WEIGHT]
             : cost->phases[action.kind]);
    if (action.kind != STC_WEIGHT_GRADIENT)
        v->made[action.kind != STC_FORWARD] = s->players[rank].clock;
}

// Plays a rank's actions until it has to wait.
static void advance(const simulator *s, int rank) {
    const stc_actions *actions = &s->schedule->actions[rank];
    stc_simulation *result = s->result;
    for (player *p = &s->players[rank]; p->next < actions->count; p->next++) {
        stc_action action = actions->items[p->next];
        visit *v = visit_of(s, action);
        if (v->checkpointed) { // before the wait for the gradient, as lowering has it
            const stc_stage_cost *cost = cost_of(s, action.stage);
            hold(s, rank, cost->saved_for_input + cost->saved_for_weight - cost->checkpoint);
            work(s, rank, cost->phases[STC_PHASE_FORWARD]);
            v->checkpointed = false;
        }
        double ready = arrival(s, rank, action);
        if (isnan(ready))
            return;
        double start = p->clock = ready > p->clock ? ready : p->clock;
        play(s, rank, action);
        if (result->actions)
            result->actions[result->count] =
                (stc_timed_action){rank, p->next, result->count, start, p->clock};
        result->count++;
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

static int count_actions(const stc_schedule *schedule) {
    int total = 0;
    for (int rank = 0; rank < schedule->ranks; rank++)
        total += schedule->actions[rank].count;
    return total;
}

static stc_status simulate(simulator s, stc_heap *heap) {
    stc_simulation *result = s.result;
    int ranks = s.schedule->ranks;
    int64_t visits = (int64_t)s.schedule->stages * s.schedule->micro_batches;
    s.players = STC_NEW(heap, player, ranks);
    s.visits = STC_NEW(heap, visit, visits);
    result->ranks = STC_NEW(heap, stc_rank_load, ranks);
    if (!s.players || !s.visits || !result->ranks)
        return stc_out_of_memory();
    for (int64_t i = 0; i < visits; i++)
        s.visits[i].made[0] = s.visits[i].made[1] = NAN;

    for (int total = count_actions(s.schedule); result->count < total;) {
        int before = result->count;
        for (int rank = 0; rank < ranks; rank++)
            advance(&s, rank);
        if (result->count == before)
            return report_deadlock(&s);
    }
    double busy = 0;
    for (int rank = 0; rank < ranks; rank++) {
        busy += result->ranks[rank].busy;
        result->makespan = fmax(result->makespan, s.players[rank].clock);
    }
    result->bubble = busy > 0 ? fmax(0, 1 - busy / (ranks * result->makespan)) : 0;
    return STC_OK;
}

stc_status stc_simulate(const stc_schedule *schedule, const stc_stage_cost *costs, stc_heap *heap,
                        stc_simulation *out_simulation) {
    stc_timed_action *actions = STC_NEW(heap, stc_timed_action, count_actions(schedule));
    if (!actions)
        return stc_out_of_memory();
    *out_simulation = (stc_simulation){.actions = actions};
    STC_TRY(simulate((simulator){schedule, costs, STC_RECOMPUTE_NEVER, .result = out_simulation},
                     heap));
    qsort(actions, (size_t)out_simulation->count, sizeof *actions, by_end);
    return STC_OK;
}

stc_status stc_simulate_totals(const stc_schedule *schedule, const stc_stage_cost *costs,
                               stc_recompute recompute, stc_heap *heap,
                               stc_simulation *out_simulation) {
    *out_simulation = (stc_simulation){0};
    return simulate((simulator){schedule, costs, recompute, .result = out_simulation}, heap);
}

bool stc_backward_is_next(const stc_schedule *schedule, int rank, int position) {
    const stc_actions *actions = &schedule->actions[rank];
    const stc_action *forward = &actions->items[position];
    return position + 1 < actions->count && forward[1].stage == forward->stage &&
           forward[1].micro_batch == forward->micro_batch;
}
