// The tracer adds timed invocations to a timeline. They happen whatever becomes of that, so a lack
// of memory only leaves the timeline short, and never keeps a rank from a call that the others
// make.
#ifndef STC_TRAIN_TRACING_TRACER_H
#define STC_TRAIN_TRACING_TRACER_H

#include "train/workers/worker_threads.h"

enum { STC_SPANS_AT_A_TIME = 256 };

// Zero is a tracer that is off.
typedef struct stc_tracer {
    bool enabled;
    bool only_on_rank_0; // other processes get no spans

    // It borrows these, from when the ranks have started. The scratch has room for that many spans,
    // and for an interval from every rank.
    stc_worker_threads *workers;
    const stc_placement *placement;
    const stc_block *scratch;
    int64_t planned_spans; // it takes room for them all at once

    stc_heap heap;
    STC_LIST(stc_span) spans; // outside the heap
    STC_LIST(stc_timeline_pass) passes;
    stc_rank_clock *clocks; // by rank; NULL until a pass has been traced
    double pass_began;
} stc_tracer;

void stc_tracer_clear(stc_tracer *tracer);
stc_timeline stc_tracer_timeline(const stc_tracer *tracer);

// These come right before and after the ranks run a timed pass, and whatever is queued behind it.
STC_MUST_USE stc_status stc_tracer_begin_pass(stc_tracer *tracer);
STC_MUST_USE stc_status stc_tracer_end_pass(stc_tracer *tracer, int64_t step,
                                            const stc_invocation *invocation,
                                            const stc_model_signature *signature, int rounds);

// Follows each timed update. One that is not `wanted`, or whose step has no traced pass, is left
// out.
STC_MUST_USE stc_status stc_tracer_end_update(stc_tracer *tracer, int64_t step,
                                              const stc_program *update, bool wanted);

#endif
