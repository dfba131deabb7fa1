#include "pipe/schedule/simulate.h"

#include "checkpoint/policy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A rank first recomputes, if it must, so that this fills time that would be idle, as lowering has
// it. Then it waits for its input's transfer, and then does the action's own work.
typedef struct stc_action_cost {
    double recompute_time;
    double transfer_time;
    double time;
    double recompute_memory; // what that part adds
    double memory;
} stc_action_cost;

stc_status stc_simulation_prepare(const stc_schedule *schedule, stc_heap *heap,
                                  stc_simulation *out_simulation) {
    stc_simulation *s = out_simulation;
    *s = (stc_simulation){.schedule = schedule};
    STC_TRY(stc_topological_sort(schedule, heap, &s->order));
    s->action_costs =
        STC_NEW(heap, stc_action_cost, (int64_t)schedule->stages * STC_COST_CLASSES_PER_STAGE);
    s->ends = STC_NEW(heap, double, s->order.count + 1);
    s->ranks = STC_NEW(heap, stc_rank_usage, schedule->ranks);
    return s->action_costs && s->ends && s->ranks ? STC_OK : stc_out_of_memory();
}

static const stc_stage_cost *cost_of_stage(const stc_stage_cost *costs, int stage) {
    static const stc_stage_cost even = {.phases = {1, 1, 1}};
    return costs ? &costs[stage] : &even;
}

static stc_action_cost cost_of_work(const stc_stage_cost *c, stc_action_kind kind,
                                    bool backward_is_next) {
    bool checkpointed = stc_recompute_applies(c->recompute, backward_is_next);
    const double *phases = c->phases;
    double saved = c->saved_for_input + c->saved_for_weight;
    if (kind == STC_FORWARD)
        return (stc_action_cost){.time = phases[STC_PHASE_FORWARD],
                                 .memory = checkpointed ? c->checkpoint : saved};
    if (kind == STC_WEIGHT_GRADIENT)
        return (stc_action_cost){.time = phases[STC_PHASE_WEIGHT],
                                 .memory = -c->saved_for_weight - c->left_for_weight};
    bool split = kind == STC_INPUT_GRADIENT;
    return (stc_action_cost){
        .recompute_time = checkpointed ? c->recomputation : 0,
        .time = phases[STC_PHASE_INPUT] + (split ? 0 : phases[STC_PHASE_WEIGHT]),
        .recompute_memory = checkpointed ? saved - c->checkpoint : 0,
        .memory = split ? c->left_for_weight - c->saved_for_input : -saved,
    };
}

static void set_action_costs(stc_simulation *s, const stc_stage_cost *costs) {
    const int *ranks = s->schedule->rank_of_stage;
    for (int cost_class = 0; cost_class < s->schedule->stages * STC_COST_CLASSES_PER_STAGE;
         cost_class++) {
        int stage = stc_cost_class_stage(cost_class);
        stc_action_kind kind = stc_cost_class_kind(cost_class);
        stc_action_cost *cost = &s->action_costs[cost_class];
        *cost = cost_of_work(cost_of_stage(costs, stage), kind,
                             stc_cost_class_backward_is_next(cost_class));
        int source = stc_source_stage(s->schedule, stage, kind);
        if (source >= 0 && ranks[source] != ranks[stage])
            cost->transfer_time = cost_of_stage(costs, source < stage ? source : stage)->transfer;
    }
}

// Unlike fmax it is never a call.
static double later(double a, double b) {
    return a > b ? a : b;
}

static double start_of(const stc_simulation *s, stc_ordered_action action, double rank_is_free) {
    const stc_action_cost *cost = &s->action_costs[action.cost_class];
    return later(rank_is_free + cost->recompute_time, s->ends[action.source] + cost->transfer_time);
}

void stc_simulate(stc_simulation *simulation, const stc_stage_cost *costs) {
    stc_simulation *s = simulation;
    int ranks = s->schedule->ranks;
    set_action_costs(s, costs);
    memset(s->ranks, 0, (size_t)ranks * sizeof *s->ranks);
    for (int at = 0; at < s->order.count; at++) {
        stc_ordered_action action = s->order.actions[at];
        const stc_action_cost *cost = &s->action_costs[action.cost_class];
        stc_rank_usage *usage = &s->ranks[action.rank];
        s->ends[at + 1] = usage->end = start_of(s, action, usage->end) + cost->time;
        usage->busy += cost->recompute_time + cost->time;
        double recomputed = usage->memory + cost->recompute_memory;
        usage->memory = recomputed + cost->memory;
        usage->peak_memory = later(usage->peak_memory, later(recomputed, usage->memory));
    }
    double busy = s->makespan = 0;
    for (int rank = 0; rank < ranks; rank++) {
        busy += s->ranks[rank].busy;
        s->makespan = later(s->makespan, s->ranks[rank].end);
    }
    s->bubble = busy > 0 ? fmax(0, 1 - busy / (ranks * s->makespan)) : 0;
}

static int by_end(const void *left, const void *right) {
    const stc_timed_action *a = left;
    const stc_timed_action *b = right;
    return a->end != b->end ? (a->end > b->end) - (a->end < b->end) : a->sequence - b->sequence;
}

stc_timed_action *stc_list_actions(const stc_simulation *simulation, stc_heap *heap) {
    const stc_simulation *s = simulation;
    stc_timed_action *actions = STC_NEW(heap, stc_timed_action, s->order.count);
    const stc_timed_action **latest = STC_NEW(heap, const stc_timed_action *, s->schedule->ranks);
    if (!actions || !latest)
        return NULL;
    for (int at = 0; at < s->order.count; at++) {
        stc_ordered_action action = s->order.actions[at];
        const stc_timed_action *before = latest[action.rank];
        actions[at] =
            (stc_timed_action){action.rank, before ? before->position + 1 : 0, at,
                               start_of(s, action, before ? before->end : 0), s->ends[at + 1]};
        latest[action.rank] = &actions[at];
    }
    qsort(actions, (size_t)s->order.count, sizeof *actions, by_end);
    return actions;
}
