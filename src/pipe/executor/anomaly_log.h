// What a rank notes under detect_anomaly. It looks at all that each kernel of a layer writes. A
// value that is not finite has the origin of an operand that is as bad, or else is an origin
// itself:
//
//     layer 0   log ── multiply ──▶ buffer           origin: log      passed on: the buffer
//     layer 1   buffer ── linear ── sum ──▶ loss     origin: buffer   in the loss
//
// Nothing fails here. Only if the loss, a gradient or a result turns out bad does the host follow
// the notes back from it, so what is masked on its way there never counts.
#ifndef STC_PIPE_EXECUTOR_ANOMALY_LOG_H
#define STC_PIPE_EXECUTOR_ANOMALY_LOG_H

#include "pipe/executor/finiteness.h"

typedef enum stc_anomaly_kind {
    STC_ANOMALY_ORIGIN, // from an op or an input, or from wherever its link leads
    STC_ANOMALY_PASSED, // to the link: a buffer between layers, or a collective
    STC_ANOMALY_KEPT,   // for a later phase of the layer
    STC_ANOMALY_IN_LOSS,
    STC_ANOMALY_IN_GRADIENT,
    STC_ANOMALY_IN_RESULT,
} stc_anomaly_kind;

// Both ends of a value's way from one run of an executable to another have the same. Zero is none.
typedef struct stc_anomaly_link {
    int64_t pass;
    int64_t micro_batch; // for a collective, the round
    int64_t layer;       // -1 for a buffer
    int64_t index;       // of the buffer or the value
} stc_anomaly_link;

// It holds no address, as it may go to other processes.
typedef struct stc_anomaly {
    stc_anomaly_kind kind;
    stc_finiteness finiteness;
    stc_anomaly_link link;
    int64_t origin; // in the rank's log. An origin's is the infinity that it made a NaN of, or -1

    // Of an origin.
    int64_t micro_batch; // in the order of the data
    int64_t first_row;   // -1 if its rows do not lie together
    int rank, stage, layer, node;
    bool in_gradient;
    char op[96];    // empty for a sum of gradients, and where a layer only passes an input on
    char input[96]; // empty unless it came in with one
} stc_anomaly;

// Zero is an empty log.
typedef struct stc_anomaly_log {
    stc_anomaly *items;
    int64_t count, capacity;

    // By value of the executable that is running: its origin plus 1, or -1 if it is known to have
    // none, or 0. They are set up when its first value is bad.
    int64_t *origins;
    int origin_capacity;
    bool has_origins;
} stc_anomaly_log;

void stc_anomaly_log_clear(stc_anomaly_log *log);

// Of a step, or of an evaluation or a prediction.
typedef struct stc_anomaly_logs {
    stc_anomaly_log *by_rank;
    int64_t pass;              // the one that is running, counted from 1
    int64_t first_micro_batch; // of that pass
} stc_anomaly_logs;

struct stc_instruction_context;

// For an instruction that runs a layer: after each of its steps, and after all of them.
STC_MUST_USE stc_status stc_inspect_step(const void *instruction_context, const stc_step *step);
STC_MUST_USE stc_status stc_inspect_output_copies(const struct stc_instruction_context *c);

#endif
