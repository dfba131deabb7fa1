// V-Half, of Qi et al., "Pipeline Parallelism with Controllable Memory". The stages go down the
// ranks and up again, and a rank holds at most ranks + 2 of its stages' activations: about half of
// 1F1B's memory, with under half of its bubble.
//
// The order comes from simulating the step with equal costs. At each tick, each rank takes
// whichever forward or I is ready, has memory, and is first in a pattern that repeats every six
// ticks. In the pattern a micro-batch takes two ticks a rank on its way down, and one on its way
// up:
//
//     rank 0   F . . . . . . F I . . . . . . . I
//     rank 1   . . F . . . F . . . I . . . . I
//     rank 2   . . . . F F . . . . . . I . I
//
// A rank with nothing else to do takes a W.
#include "pipe/schedule/schedule.h"

#include "base/integer.h"

#include <limits.h>

enum { PERIOD = 6 }; // a rank's actions for one micro-batch

// Each kind of action takes a stage's micro-batches in order, so counts say all.
typedef struct progress {
    int done[3]; // by kind
} progress;

typedef struct simulation {
    int ranks;
    int micro_batches;
    progress *stages;
} simulation;

static int tick_in_pattern(const simulation *s, stc_action action) {
    bool forward = action.kind == STC_FORWARD;
    int hops = forward ? action.stage : 2 * s->ranks - 1 - action.stage;
    int travel = hops < s->ranks ? 2 * hops : s->ranks + hops - forward;
    // With an even count of ranks, the gradient must wait or it would meet a later forward.
    int turn = forward ? 0 : 3 * s->ranks - 1 + (s->ranks % 2 ? 0 : 3);
    return PERIOD * action.micro_batch + turn + travel;
}

static int held(const simulation *s, int stage) {
    return s->stages[stage].done[STC_FORWARD] - s->stages[stage].done[STC_WEIGHT_GRADIENT];
}

// A stage on the way down leaves memory for the one on the way up, which would otherwise starve.
// The further down a rank is, the more alike the two are in how long they hold an activation.
static bool has_memory(const simulation *s, int stage) {
    int limit = (int)stc_min(s->ranks + 2, 2 * (int64_t)s->ranks);
    return held(s, stage) + held(s, 2 * s->ranks - 1 - stage) < limit &&
           (stage >= s->ranks || held(s, stage) < limit - 1 - stage / 2);
}

static bool can_start(const simulation *s, stc_action action) {
    const progress *own = &s->stages[action.stage];
    if (action.kind == STC_FORWARD)
        return action.micro_batch < (action.stage ? own[-1].done[STC_FORWARD] : s->micro_batches) &&
               has_memory(s, action.stage);
    if (action.kind == STC_INPUT_GRADIENT && action.stage < 2 * s->ranks - 1)
        return action.micro_batch < own[1].done[STC_INPUT_GRADIENT];
    return action.micro_batch < own->done[action.kind - 1];
}

// Its stage is -1 if the rank must idle.
static stc_action choose(const simulation *s, int rank) {
    const int stages[] = {rank, 2 * s->ranks - 1 - rank};
    stc_action best = {.stage = -1};
    int earliest = INT_MAX;
    for (stc_action_kind kind = STC_FORWARD; kind <= STC_WEIGHT_GRADIENT; kind++) {
        for (int i = 0; i < 2; i++) {
            stc_action action = {stages[i], kind, s->stages[stages[i]].done[kind]};
            int tick = kind == STC_WEIGHT_GRADIENT ? INT_MAX - 1 : tick_in_pattern(s, action);
            if (tick < earliest && can_start(s, action)) {
                best = action;
                earliest = tick;
            }
        }
    }
    return best;
}

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    simulation s = {ranks, micro_batches, STC_NEW(&schedule->heap, progress, schedule->stages)};
    stc_action *choices = STC_NEW(&schedule->heap, stc_action, ranks);
    if (!s.stages || !choices)
        return stc_out_of_memory();
    for (bool moved = true; moved;) {
        for (int rank = 0; rank < ranks; rank++)
            choices[rank] = choose(&s, rank);
        moved = false;
        for (int rank = 0; rank < ranks; rank++) {
            if (choices[rank].stage < 0)
                continue;
            stc_schedule_append(schedule, choices[rank]);
            s.stages[choices[rank].stage].done[choices[rank].kind]++;
            moved = true;
        }
    }
    return STC_OK;
}

const stc_scheduler stc_v_half = {
    .name = "vhalf",
    .stages_per_rank = 2,
    .place = stc_place_in_v,
    .generate = generate,
};
