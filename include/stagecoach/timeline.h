// What each rank did, and when.
#ifndef STAGECOACH_TIMELINE_H
#define STAGECOACH_TIMELINE_H

#include <stagecoach/api.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_span_kind {
    // On a rank's compute stream, where spans never overlap.
    STC_SPAN_FORWARD,
    STC_SPAN_INPUT_GRADIENT,
    STC_SPAN_WEIGHT_GRADIENT,
    STC_SPAN_BACKWARD,
    STC_SPAN_RECOMPUTE,
    STC_SPAN_UPDATE, // tied gradients, the norm and the optimizer; it has no stage or micro-batch
    // Transfers, from when they are posted until the rank has waited for them. They may overlap.
    STC_SPAN_SEND_FORWARD,
    STC_SPAN_RECEIVE_FORWARD,
    STC_SPAN_SEND_BACKWARD,
    STC_SPAN_RECEIVE_BACKWARD,
} stc_span_kind;

typedef struct stc_span {
    stc_span_kind kind;
    int rank;        // among all ranks, replicas included
    int stage;       // -1 if there is none
    int micro_batch; // as the schedule numbers it; -1 if there is none
    int peer;        // the other rank of a transfer, or -1
    int64_t step;
    double start; // in seconds, on the clock of stc_clock_seconds
    double end;
} stc_span;

// Spans come by step, and those of one rank in the order in which it issued them.
typedef struct stc_timeline {
    const stc_span *spans;
    int64_t count;
} stc_timeline;

// As in PyTorch's schedules: "F", "I", "W", "B", "SEND_F", "RECV_F", "SEND_B" and "RECV_B".
// Recomputation is "R", and the update "UPDATE".
const char *stc_span_kind_name(stc_span_kind kind);

STC_END_DECLARATIONS

#endif
