// A trace that has been read. Every number in it is within the range that its header allows.
#ifndef STC_IO_TRACE_TRACE_H
#define STC_IO_TRACE_TRACE_H

#include <stagecoach/trace.h>

#include "base/heap.h"
#include "collectives/mesh.h"

#include <jansson.h>

// A pipeline rank's part of a schedule.
typedef STC_LIST(stc_action) stc_trace_row;

struct stc_trace {
    stc_heap heap;
    const char *schedule;
    bool built_in;
    stc_mesh_sizes mesh;
    int stages;
    int *rank_of_stage;
    int *first_stage; // by pipeline rank
    int *next_stage;  // by stage: the next on its rank, or -1
    stc_sharding sharding;
    stc_recompute *recompute; // by stage: for which micro-batches it has an R
    stc_rank_clock *clocks;

    int pass_count;
    stc_timeline_pass *passes;
    const stc_trace_row **rows; // by pass, and then by pipeline rank

    STC_LIST(stc_span) spans;
};

// There is one at each point of dp, cp and tp.
static inline int stc_trace_pipelines(const stc_trace *trace) {
    return stc_mesh_rank_count(trace->mesh) / trace->mesh.pp;
}

STC_MUST_USE stc_status stc_trace_take_header(stc_trace *trace, const json_t *header);

// Pairs the halves of async events. Zero has seen none.
typedef struct stc_event_reader {
    STC_LIST(struct stc_half_event) halves;
} stc_event_reader;

STC_MUST_USE stc_status stc_trace_take_event(stc_trace *trace, stc_event_reader *reader,
                                             const json_t *event);
STC_MUST_USE stc_status stc_trace_end_events(stc_trace *trace, stc_event_reader *reader);

#endif
