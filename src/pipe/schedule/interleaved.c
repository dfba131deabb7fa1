// Interleaved 1F1B, of Narayanan et al., "Efficient Large-Scale Language Model Training on GPU
// Clusters Using Megatron-LM". The stages are dealt out in turn, so each rank has several, its
// chunks. It takes a group of as many micro-batches as there are ranks through one chunk, then
// through the next, and alternates forwards and backwards as 1F1B does.
//
//     rank 0   0F0 0F1 2F0 2F1 0F2 2B0 0F3 2B1 2F2 0B0 2F3 0B1 2B2 2B3 0B2 0B3
//     rank 1   1F0 1F1 3F0 3B0 3F1 3B1 1F2 1B0 1F3 1B1 3F2 3B2 3F3 3B3 1B2 1B3
//
// The bubble is 1F1B's divided by the chunks. A short last group would deadlock if it were counted
// as short, so it keeps the turns of a whole one.
#include "pipe/schedule/schedule.h"

#include "base/integer.h"

static stc_action action_at(int turn, stc_action_kind kind, int rank, int ranks, int chunks) {
    int chunk = turn / ranks % chunks;
    int group = turn / ranks / chunks;
    return (stc_action){(kind == STC_FORWARD ? chunk : chunks - 1 - chunk) * ranks + rank, kind,
                        group * ranks + turn % ranks};
}

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    int chunks = schedule->stages / ranks;
    int turns = chunks * (int)stc_round_up(micro_batches, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        int lead = 2 * (ranks - 1 - rank) + (chunks - 1) * ranks;
        for (int turn = 0; turn < turns + lead; turn++) {
            if (turn < turns)
                stc_schedule_offer(schedule, action_at(turn, STC_FORWARD, rank, ranks, chunks));
            if (turn >= lead)
                stc_schedule_offer(schedule,
                                   action_at(turn - lead, STC_BACKWARD, rank, ranks, chunks));
        }
    }
    return STC_OK;
}

const stc_scheduler stc_interleaved = {
    .name = "interleaved",
    .stages_per_rank = 2,
    .generate = generate,
};

stc_scheduler stc_scheduler_interleaved(int chunks) {
    stc_scheduler scheduler = stc_interleaved;
    if (chunks)
        scheduler.stages_per_rank = chunks;
    return scheduler;
}
