// Which nodes run, in which phase, and in what order. All three follow from reachability.
#ifndef STC_GRAPH_ORDER_H
#define STC_GRAPH_ORDER_H

#include "graph/graph.h"

typedef enum stc_phase {
    STC_PHASE_FORWARD, // F
    STC_PHASE_INPUT,   // I: the backward nodes that the wanted values need
    STC_PHASE_WEIGHT,  // W: the backward nodes that only updates need
    STC_PHASE_COUNT,
} stc_phase;

typedef struct stc_order_options {
    const stc_value *wanted; // nodes that neither these nor an update need are left out
    int wanted_count;
    bool everything;  // leave nothing out
    bool split;       // false puts all of backward in I
    uint64_t shuffle; // picks among ready nodes; 0 takes the one that was recorded first
} stc_order_options;

// Phase p is nodes[start[p]] to nodes[start[p + 1] - 1].
typedef struct stc_order {
    int *nodes;
    int start[STC_PHASE_COUNT + 1];
} stc_order;

// The order lives in `heap`.
STC_MUST_USE stc_status stc_graph_order(const stc_graph *graph, const stc_order_options *options,
                                        stc_heap *heap, stc_order *out_order);

#endif
