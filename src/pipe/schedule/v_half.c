// V-Half, of Qi et al., "Pipeline Parallelism with Controllable Memory". The stages go down the
// ranks and up again, and a rank holds at most ranks + 2 of its stages' activations: about half of
// 1F1B's memory, with under half of its bubble.
//
// The order comes from playing the step with equal costs. At each tick, each rank takes whichever
// forward or I is ready, has room, and is first in a pattern that repeats every six ticks. In the
// pattern a micro-batch takes two ticks a rank on its way down, and one on its way up:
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

typedef struct game {
    int ranks;
    int micro_batches;
    progress *stages;
} game;

static int tick_in_pattern(const game *g, stc_action action) {
    bool forward = action.kind == STC_FORWARD;
    int hops = forward ? action.stage : 2 * g->ranks - 1 - action.stage;
    int travel = hops < g->ranks ? 2 * hops : g->ranks + hops - forward;
    // With an even count of ranks, the gradient must wait or it would meet a later forward.
    int turn = forward ? 0 : 3 * g->ranks - 1 + (g->ranks % 2 ? 0 : 3);
    return PERIOD * action.micro_batch + turn + travel;
}

static int held(const game *g, int stage) {
    return g->stages[stage].done[STC_FORWARD] - g->stages[stage].done[STC_WEIGHT_GRADIENT];
}

// A stage on the way down leaves room for the one on the way up, which would otherwise starve. The
// further down a rank is, the more alike the two are in how long they hold an activation.
static bool has_room(const game *g, int stage) {
    int limit = (int)stc_min(g->ranks + 2, 2 * (int64_t)g->ranks);
    return held(g, stage) + held(g, 2 * g->ranks - 1 - stage) < limit &&
           (stage >= g->ranks || held(g, stage) < limit - 1 - stage / 2);
}

static bool can_start(const game *g, stc_action action) {
    const progress *own = &g->stages[action.stage];
    if (action.kind == STC_FORWARD)
        return action.micro_batch < (action.stage ? own[-1].done[STC_FORWARD] : g->micro_batches) &&
               has_room(g, action.stage);
    if (action.kind == STC_INPUT_GRADIENT && action.stage < 2 * g->ranks - 1)
        return action.micro_batch < own[1].done[STC_INPUT_GRADIENT];
    return action.micro_batch < own->done[action.kind - 1];
}

// Its stage is -1 if the rank must idle.
static stc_action choose(const game *g, int rank) {
    const int stages[] = {rank, 2 * g->ranks - 1 - rank};
    stc_action best = {.stage = -1};
    int earliest = INT_MAX;
    for (stc_action_kind kind = STC_FORWARD; kind <= STC_WEIGHT_GRADIENT; kind++) {
        for (int i = 0; i < 2; i++) {
            stc_action action = {stages[i], kind, g->stages[stages[i]].done[kind]};
            int tick = kind == STC_WEIGHT_GRADIENT ? INT_MAX - 1 : tick_in_pattern(g, action);
            if (tick < earliest && can_start(g, action)) {
                best = action;
                earliest = tick;
            }
        }
    }
    return best;
}

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    game g = {ranks, micro_batches, STC_NEW(&schedule->heap, progress, schedule->stages)};
    stc_action *choices = STC_NEW(&schedule->heap, stc_action, ranks);
    if (!g.stages || !choices)
        return stc_out_of_memory();
    for (bool moved = true; moved;) {
        for (int rank = 0; rank < ranks; rank++)
            choices[rank] = choose(&g, rank);
        moved = false;
        for (int rank = 0; rank < ranks; rank++) {
            if (choices[rank].stage < 0)
                continue;
            stc_schedule_append(schedule, choices[rank]);
            g.stages[choices[rank].stage].done[choices[rank].kind]++;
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
