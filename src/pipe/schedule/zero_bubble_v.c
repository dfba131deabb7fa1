// ZB-V, of Qi et al., "Zero Bubble Pipeline Parallelism". The stages go down the ranks and up
// again. A rank fills its memory with forwards, and from then on starts a forward whenever a W has
// freed memory for it.
//
//     rank 0   0F0 0F1 0F2 3F0 3I0 3W0 3F1 3I1 3W1 0B0 3F2 3I2 3W2 0B1 0B2
//     rank 1   1F0 2F0 1F1 2F1 2I0 2W0 1F2 1I0 1W0 2F2 2I1 2W1 1I1 2I2 1I2 1W1 2W2 1W2
//
// With equal costs, a rank idles only while the first forward travels down to it, or for as long at
// the end: a sixth of 1F1B's bubble, in 1F1B's memory.
#include "pipe/schedule/schedule.h"

#include "base/integer.h"

// One of a rank's two stages. Each kind of action takes the micro-batches in order.
typedef struct chunk {
    stc_schedule *schedule;
    int stage;
    int next[3]; // by kind
} chunk;

static void take(chunk *c, stc_action_kind kind) {
    stc_schedule_offer(c->schedule, (stc_action){c->stage, kind, c->next[kind]++});
}

// I, and then the oldest W. Nobody waits for stage 0, where B keeps a layer's gradients in cache.
static void take_backward(chunk *c) {
    if (c->stage == 0) {
        stc_schedule_offer(c->schedule,
                           (stc_action){0, STC_BACKWARD, c->next[STC_INPUT_GRADIENT]++});
        c->next[STC_WEIGHT_GRADIENT]++;
    } else {
        take(c, STC_INPUT_GRADIENT);
        take(c, STC_WEIGHT_GRADIENT);
    }
}

static void generate_rank(stc_schedule *schedule, int rank, int ranks, int turns) {
    chunk down = {schedule, rank, {0}};
    chunk up = {schedule, 2 * ranks - 1 - rank, {0}};

    // Until the first micro-batch comes up again, and then until its gradient does.
    for (int i = 0; i < 2 * (ranks - rank) - 1; i++)
        take(&down, STC_FORWARD);
    for (int i = 0; i < rank; i++) {
        take(&up, STC_FORWARD);
        take(&down, STC_FORWARD);
    }
    for (int i = 0; up.next[STC_FORWARD] < turns; i++) {
        if (i >= ranks - rank) { // the first gradient has been round the V
            take(&down, STC_FORWARD);
            take_backward(&down);
        }
        take(&up, STC_FORWARD);
        take_backward(&up);
    }
    // With no forwards left, the gradients that others wait for go first.
    for (int i = 0; i < rank; i++) {
        take(&down, STC_INPUT_GRADIENT);
        take(&up, STC_INPUT_GRADIENT);
    }
    while (down.next[STC_INPUT_GRADIENT] < turns)
        take_backward(&down);
    while (up.next[STC_WEIGHT_GRADIENT] < turns)
        take(&up, STC_WEIGHT_GRADIENT);
    while (down.next[STC_WEIGHT_GRADIENT] < turns)
        take(&down, STC_WEIGHT_GRADIENT);
}

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    for (int rank = 0; rank < ranks; rank++)
        generate_rank(schedule, rank, ranks, (int)stc_max(micro_batches, 2 * ranks - 1));
    return STC_OK;
}

const stc_scheduler stc_zero_bubble_v = {
    .name = "zbv",
    .stages_per_rank = 2,
    .place = stc_place_in_v,
    .generate = generate,
};
