// The audit knows a run from its trace alone. It includes nothing of src/pipe or src/fsdp and calls
// no scheduler, so a mistake in those is not made again here.
#ifndef STC_IO_TRACE_AUDIT_H
#define STC_IO_TRACE_AUDIT_H

#include "io/trace/trace.h"

// Spans that lie together in one of the auditor's orders.
typedef struct stc_span_range {
    const stc_span **items;
    int count;
} stc_span_range;

typedef struct stc_auditor {
    const stc_trace *trace;
    stc_audit *result;

    // By pass, rank, stage, micro-batch, action, kind and start.
    stc_span_range sorted;

    // What is being checked.
    int pass;
    int rank;
    stc_span_range actions; // of that rank in that pass, R included, by start

    stc_span_range *collectives; // by rank: those of its layers in that pass, by start
} stc_auditor;

// Of the rank at hand.
static inline stc_coordinates stc_audit_coordinates(const stc_auditor *a) {
    return stc_coordinates_of(a->trace->mesh, a->rank);
}

// The most by which a rank's times may be wrong.
static inline double stc_audit_clock_error(const stc_auditor *a, int rank) {
    return a->trace->clocks[rank].uncertainty + a->trace->clocks[rank].lag;
}

// Notes a violation by the rank and in the pass at hand.
void stc_audit_report(stc_auditor *a, const char *rule, const char *format, ...) STC_PRINTF(3);

// The spans of the pass at hand that match `like` in rank, stage, micro-batch, kind and `during`.
stc_span_range stc_audit_find(const stc_auditor *a, stc_span like);

// The first such span, or NULL. For STC_SPAN_BACKWARD an I will do as well.
const stc_span *stc_audit_action(const stc_auditor *a, int rank, int stage, stc_span_kind kind,
                                 int micro_batch);

// Whether the replica of the rank at hand runs a micro-batch.
bool stc_audit_has_rows(const stc_auditor *a, int micro_batch);

// As "2F7": stage, kind and micro-batch.
typedef struct stc_span_name {
    char text[40];
} stc_span_name;

stc_span_name stc_name_span(const stc_span *span);

// Each checks the rank at hand, but for the links, which are those of all ranks.
void stc_audit_actions(stc_auditor *a);
void stc_audit_prefetch(stc_auditor *a);
void stc_audit_collectives(stc_auditor *a);
STC_MUST_USE stc_status stc_audit_links(stc_auditor *a);

#endif
