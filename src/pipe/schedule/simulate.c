#include "pipe/schedule/simulate.h"

#include "checkpoint/policy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A rank first recomputes, if it must, so that this fills time that would be idle, as lowering has
// it. Then it waits for its input's delivery, and then does the action's own work.
typedef enum part { RECOMPUTATION, DELIVERY, WORK, PARTS } part;

typedef struct stc_action_cost {
    double time[PARTS];
    double memory[PARTS]; // what each part adds
} stc_action_cost;

static const stc_stage_counts nothing = {0}, transfer = {.transfer = 1};
static const stc_stage_counts checkpointed_forward = {.phases = {1, 0, 0}, .checkpoint = 1};
static const stc_stage_counts recomputation = {
    .phases = {1, 0, 0}, .saved_for_input = 1, .saved_for_weight = 1, .checkpoint = -1};
static const stc_stage_counts works[] = {
    [STC_FORWARD] = {.phases = {1, 0, 0}, .saved_for_input = 1, .saved_for_weight = 1},
    [STC_INPUT_GRADIENT] = {.phases = {0, 1, 0}, .saved_for_input = -1, .left_for_weight = 1},
    [STC_WEIGHT_GRADIENT] = {.phases = {0, 0, 1}, .saved_for_weight = -1, .left_for_weight = -1},
    [STC_BACKWARD] = {.phases = {0, 1, 1}, .saved_for_input = -1, .saved_for_weight = -1},
};

// What one part of a sort of action incurs, of the costs of one stage.
typedef struct charge {
    const stc_stage_counts *counts;
    int stage;
} charge;

static charge charge_for(const stc_simulation *s, int sort, part which) {
    int stage = stc_sort_stage(sort);
    stc_action_kind kind = stc_sort_kind(sort);
    if (which == DELIVERY) {
        const int *ranks = s->schedule->rank_of_stage;
        int source = stc_source_stage(s->schedule, stage, kind);
        if (source < 0 || ranks[source] == ranks[stage])
            return (charge){&nothing, stage};
        return (charge){&transfer, source < stage ? source : stage};
    }
    bool checkpointed = kind != STC_WEIGHT_GRADIENT &&
                        stc_recompute_applies(s->recompute, stc_sort_backward_is_next(sort));
    if (which == RECOMPUTATION)
        return (charge){checkpointed && kind != STC_FORWARD ? &recomputation : &nothing, stage};
    return (charge){checkpointed && kind == STC_FORWARD ? &checkpointed_forward : &works[kind],
                    stage};
}

stc_status stc_simulation_prepare(const stc_schedule *schedule, stc_heap *heap,
                                  stc_simulation *out_simulation) {
    stc_simulation *s = out_simulation;
    *s = (stc_simulation){.schedule = schedule};
    STC_TRY(stc_topological_sort(schedule, heap, &s->order));
    s->action_costs =
        STC_NEW(heap, stc_action_cost, (int64_t)schedule->stages * STC_SORTS_PER_STAGE);
    s->ends = STC_NEW(heap, double, s->order.count + 1);
    s->ranks = STC_NEW(heap, stc_rank_usage, schedule->ranks);
    return s->action_costs && s->ends && s->ranks ? STC_OK : stc_out_of_memory();
}

static void set_action_costs(stc_simulation *s, const stc_stage_cost *costs) {
    static const stc_stage_cost even = {.phases = {1, 1, 1}};
    for (int sort = 0; sort < s->schedule->stages * STC_SORTS_PER_STAGE; sort++) {
        for (part which = 0; which < PARTS; which++) {
            charge c = charge_for(s, sort, which);
            const stc_stage_cost *cost = costs ? &costs[c.stage] : &even;
            bool is_free = c.counts == &nothing;
            s->action_costs[sort].time[which] = is_free ? 0 : stc_time_incurred(c.counts, cost);
            s->action_costs[sort].memory[which] = is_free ? 0 : stc_memory_incurred(c.counts, cost);
        }
    }
}

// Unlike fmax it is never a call.
static double later(double a, double b) {
    return a > b ? a : b;
}

static double arrival(const stc_simulation *s, stc_ordered_action action) {
    return s->ends[action.source] + s->action_costs[action.sort].time[DELIVERY];
}

static double start_of(const stc_simulation *s, stc_ordered_action action, double rank_is_free) {
    return later(rank_is_free + s->action_costs[action.sort].time[RECOMPUTATION],
                 arrival(s, action));
}

void stc_simulate(stc_simulation *simulation, const stc_stage_cost *costs,
                  stc_recompute recompute) {
    stc_simulation *s = simulation;
    int ranks = s->schedule->ranks;
    s->recompute = recompute;
    set_action_costs(s, costs);
    memset(s->ranks, 0, (size_t)ranks * sizeof *s->ranks);
    for (int at = 0; at < s->order.count; at++) {
        stc_ordered_action action = s->order.actions[at];
        const stc_action_cost *cost = &s->action_costs[action.sort];
        stc_rank_usage *load = &s->ranks[action.rank];
        s->ends[at + 1] = load->end = start_of(s, action, load->end) + cost->time[WORK];
        load->busy += cost->time[RECOMPUTATION] + cost->time[WORK];
        double recomputed = load->memory + cost->memory[RECOMPUTATION];
        load->memory = recomputed + cost->memory[WORK];
        load->peak_memory = later(load->peak_memory, later(recomputed, load->memory));
    }
    double busy = s->makespan = 0;
    for (int rank = 0; rank < ranks; rank++) {
        busy += s->ranks[rank].busy;
        s->makespan = later(s->makespan, s->ranks[rank].end);
    }
    s->bubble = busy > 0 ? fmax(0, 1 - busy / (ranks * s->makespan)) : 0;
}

// ---- Explanations ----

void stc_add_counts(stc_stage_counts *sum, double times, const stc_stage_counts *more) {
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
        sum->phases[phase] += times * more->phases[phase];
    sum->transfer += times * more->transfer;
    sum->saved_for_input += times * more->saved_for_input;
    sum->saved_for_weight += times * more->saved_for_weight;
    sum->left_for_weight += times * more->left_for_weight;
    sum->checkpoint += times * more->checkpoint;
}

static void count_part(const stc_simulation *s, stc_ordered_action action, part which,
                       stc_stage_counts *counts) {
    charge c = charge_for(s, action.sort, which);
    stc_add_counts(&counts[c.stage], 1, c.counts);
}

// Goes back from the end, each time to whatever held an action up.
void stc_explain_makespan(const stc_simulation *simulation, stc_stage_counts *out_counts) {
    const stc_simulation *s = simulation;
    memset(out_counts, 0, (size_t)s->schedule->stages * sizeof *out_counts);
    int rank = 0;
    while (s->ranks[rank].end < s->makespan)
        rank++;
    for (int at = s->order.count; at > 0; at--) {
        stc_ordered_action action = s->order.actions[at - 1];
        if (action.rank != rank)
            continue;
        bool waited = action.source &&
                      arrival(s, action) + s->action_costs[action.sort].time[WORK] >= s->ends[at];
        count_part(s, action, WORK, out_counts);
        count_part(s, action, waited ? DELIVERY : RECOMPUTATION, out_counts);
        if (waited) {
            rank = s->order.actions[action.source - 1].rank;
            at = action.source + 1;
        }
    }
}

void stc_explain_peak(const stc_simulation *simulation, int rank, stc_stage_counts *out_counts) {
    const stc_simulation *s = simulation;
    memset(out_counts, 0, (size_t)s->schedule->stages * sizeof *out_counts);
    double memory = 0, peak = s->ranks[rank].peak_memory;
    for (int at = 0; at < s->order.count && memory < peak; at++) {
        stc_ordered_action action = s->order.actions[at];
        for (part which = 0; action.rank == rank && which < PARTS && memory < peak; which++) {
            memory += s->action_costs[action.sort].memory[which];
            count_part(s, action, which, out_counts);
        }
    }
}

// ---- The list of actions ----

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
