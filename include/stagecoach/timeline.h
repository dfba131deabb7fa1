// What each rank did, and when.
#ifndef STAGECOACH_TIMELINE_H
#define STAGECOACH_TIMELINE_H

#include <stagecoach/mesh.h>

#include <stdbool.h>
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
    // Between replicas, likewise.
    STC_SPAN_GATHER,
    STC_SPAN_REDUCE,
    // Within an action that gathers weights: one layer's kernels for one of F, I and W.
    STC_SPAN_LAYER,
    // Within an action: a layer's collective along an axis of the mesh, with its wait for the other
    // ranks. A large all-reduce has two spans.
    STC_SPAN_ALL_GATHER,
    STC_SPAN_REDUCE_SCATTER,
    STC_SPAN_ALL_REDUCE,
    STC_SPAN_ALL_TO_ALL,
} stc_span_kind;

static inline bool stc_span_is_compute(stc_span_kind kind) {
    return kind <= STC_SPAN_UPDATE;
}

static inline bool stc_span_is_transfer(stc_span_kind kind) {
    return kind >= STC_SPAN_SEND_FORWARD && kind <= STC_SPAN_RECEIVE_BACKWARD;
}

static inline bool stc_span_is_layer_collective(stc_span_kind kind) {
    return kind >= STC_SPAN_ALL_GATHER && kind <= STC_SPAN_ALL_TO_ALL;
}

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): released fields keep their order
typedef struct stc_span {
    stc_span_kind kind;
    int rank;        // among all ranks of the mesh
    int stage;       // -1 if there is none
    int micro_batch; // as the schedule numbers it; -1 if there is none
    int peer;        // the other rank of a transfer, or -1
    int64_t step;
    double start; // in seconds, on rank 0's clock of stc_clock_seconds
    double end;
    int pass; // its place among the timeline's passes; an update has that of its step's last

    // Of gathers, reductions, layers and their collectives. What does not apply is -1.
    stc_span_kind during; // the action that it is part of, if it has a stage
    int unit;
    int layer;      // of a gather, the first to read it; of a reduction, the last to add to it
    int last_layer; // to read a gather

    // Of a layer's collective.
    stc_mesh_axis axis;
    stc_span_kind phase; // of the layer: F, R, I or W
} stc_span;

// One value that crosses between stages: an activation, or if it goes back, a gradient.
typedef struct stc_stage_link {
    int from;
    int to;
} stc_stage_link;

// What was asked of the ranks for one batch, or for a part of one that has rare long rows.
typedef struct stc_timeline_pass {
    int64_t step;
    int micro_batches;    // of the schedule, which every replica runs
    int last_micro_batch; // the one with the last rows of the batch,
    int last_replicas;    // which only the first so many replicas run
    bool updated;         // an update came next
    const stc_stage_link *links;
    int link_count;
    const bool *has_backward; // by stage; one that is frozen may have nothing to do
    const bool *empty;        // by micro-batch: no replica has rows for it. NULL if none is so
} stc_timeline_pass;

// In seconds. The offset has been taken off the rank's times, which are then right to within the
// uncertainty.
typedef struct stc_rank_clock {
    double offset; // its clock less rank 0's
    double uncertainty;
    double lag; // the most by which a GPU's times may be late besides
} stc_rank_clock;

// Spans come by step, and those of one rank in the order in which it issued them.
typedef struct stc_timeline {
    const stc_span *spans;
    int64_t count;

    // A simulation has none of these.
    const stc_timeline_pass *passes;
    int pass_count;
    const stc_rank_clock *clocks; // by rank
    int pp, dp, cp, tp;           // the sizes of the mesh
} stc_timeline;

// A rank's coordinate along an axis. Without a mesh, all ranks lie along pp.
int stc_timeline_coordinate(stc_timeline timeline, int rank, stc_mesh_axis axis);

// As in PyTorch's schedules: "F", "I", "W", "B", "SEND_F", "RECV_F", "SEND_B" and "RECV_B".
// The others are "R", "UPDATE", "GATHER", "REDUCE", "LAYER", "ALL_GATHER", "REDUCE_SCATTER",
// "ALL_REDUCE" and "ALL_TO_ALL".
const char *stc_span_kind_name(stc_span_kind kind);

STC_END_DECLARATIONS

#endif
