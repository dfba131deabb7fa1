// Reads the spans of a rank's program in the order in which they begin, each with its times.
#ifndef STC_TRAIN_TRACING_SPAN_READER_H
#define STC_TRAIN_TRACING_SPAN_READER_H

#include "pipe/executor/executor.h"
#include "program/cursor.h"

typedef struct stc_span_reader {
    const stc_executor *executor;
    const stc_invocation *invocation;
    stc_cursor at;
    stc_span_kind action;
    int collectives_left; // of the cursor's instruction
    int next_step;        // of its phase, where the next of those is looked for
} stc_span_reader;

// For an invocation that the executor has just run.
stc_span_reader stc_span_reader_of(const stc_executor *executor, const stc_invocation *invocation);

// Gives the next of as many spans as the program needs, without its rank, pass or step, and resets
// its times. One that did not run, as an empty micro-batch or a gather of fresh weights, ends at 0.
stc_span stc_next_span(stc_span_reader *reader);

#endif
