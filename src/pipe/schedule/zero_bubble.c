// ZB-1P, the schedule ZB-H1 of Qi et al., "Zero Bubble Pipeline Parallelism": 1F1B with the
// backward split. Only I is waited for, so rank r puts each W off by r micro-batches, and those
// that are left fill the time in which the last gradients travel down.
//
//     rank 0   F0 F1 F2       B0─── F3 B1─── B2─── B3───
//     rank 1      F0 F1    I0 F2 I1 W0 F3 I2 W1 I3 W2 W3
//     rank 2         F0 I0 F1 I1 F2 I2 W0 F3 I3 W1 W2 W3
//
// The bubble is a third of 1F1B's. Every rank holds as many micro-batches as 1F1B's first does.
#include "pipe/schedule/schedule.h"

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    for (int rank = 0; rank < ranks; rank++) {
        // Nobody waits for the first rank, and B keeps a layer's gradients in cache.
        const stc_action turn[] = {
            {rank, STC_FORWARD, 0},
            {rank, rank ? STC_INPUT_GRADIENT : STC_BACKWARD, rank + 1 - ranks},
            {rank, STC_WEIGHT_GRADIENT, 1 - ranks}};
        for (int m = 0; m < micro_batches + ranks - 1; m++) {
            for (int i = 0; i < (rank ? 3 : 2); i++) {
                stc_action action = turn[i];
                action.micro_batch += m;
                if (action.micro_batch >= 0 && action.micro_batch < micro_batches)
                    stc_schedule_append(schedule, action);
            }
        }
    }
    return STC_OK;
}

const stc_scheduler stc_zero_bubble = {.name = "zb1p", .stages_per_rank = 1, .generate = generate};
