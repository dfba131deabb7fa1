// A timeline as a Chrome trace, which Perfetto opens, and the audit of such a file.
#ifndef STAGECOACH_TRACE_H
#define STAGECOACH_TRACE_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Takes a trainer's timeline and layout. Each rank is a process, and time starts at the first span.
// The file also holds all that an audit needs: the schedule, the layout and the ranks' clocks.
STC_MUST_USE stc_status stc_trace_write(const char *path, stc_timeline timeline, stc_layout layout);

typedef struct stc_trace stc_trace;

// A file that is empty, cut short, malformed or beyond the limits is STC_INVALID.
STC_MUST_USE stc_status stc_trace_read(const char *path, stc_trace **out_trace);
void stc_trace_destroy(stc_trace *trace);

// Valid as long as the trace.
typedef struct stc_trace_facts {
    const char *schedule; // its name, in UTF-8
    int ranks;            // of the pipeline
    int replicas;
    int stages;
    stc_timeline timeline; // with the sizes of all four axes
} stc_trace_facts;

stc_trace_facts stc_trace_describe(const stc_trace *trace);

typedef struct stc_violation {
    // "once", "overlap", "order", "data", "gpipe", "recompute", "activations", "prefetch" or
    // "collectives".
    const char *rule;
    int64_t step;
    int rank;
    char message[160];
} stc_violation;

enum { STC_LISTED_VIOLATIONS = 64 };

typedef struct stc_audit {
    int64_t violation_count;
    int listed; // the first few of each rule
    stc_violation violations[STC_LISTED_VIOLATIONS];

    // A pass lasts from the start of its first action to the end of its last.
    double pass_seconds;  // the mean
    double bubble;        // idle time over ranks times the length, of all passes together
    int peak_activations; // on the worst rank, in stages' activations, each held from F to W

    // Time in layers' collectives over ranks times the length. It is no part of the bubble.
    double collective_share;
} stc_audit;

// Holds what happened against what should have. It shares no code with what plans and runs a step.
// A partial trace, in which a rank has no action in some pass, is STC_INVALID.
STC_MUST_USE stc_status stc_trace_audit(const stc_trace *trace, stc_audit *out_audit);

STC_END_DECLARATIONS

#endif
