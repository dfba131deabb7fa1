// 1F1B: a rank runs as many forwards as there are ranks from it to the end, and then alternates.
//
//     rank 0   F0 F1 F2       B0 F3 B1    B2    B3
//     rank 1      F0 F1    B0 F2 B1 F3 B2    B3
//     rank 2         F0 B0 F1 B1 F2 B2 F3 B3
//
// The bubble is GPipe's, but a rank never holds more micro-batches than there are ranks.
#include "pipe/schedule/schedule.h"

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    for (int rank = 0; rank < ranks; rank++) {
        int lead = ranks - 1 - rank;
        for (int m = 0; m < micro_batches + lead; m++) {
            if (m < micro_batches)
                stc_schedule_append(schedule, (stc_action){rank, STC_FORWARD, m});
            if (m >= lead)
                stc_schedule_append(schedule, (stc_action){rank, STC_BACKWARD, m - lead});
        }
    }
    return STC_OK;
}

const stc_scheduler stc_one_forward_one_backward = {
    .name = "1f1b",
    .stages_per_rank = 1,
    .generate = generate,
};
