// Runs a graph node by node on reference kernels. Every value has memory of its own and keeps it.
// Nothing here is shared with executables, so that tests can hold one against the other.
#ifndef STC_GRAPH_EAGER_H
#define STC_GRAPH_EAGER_H

#include "graph/order.h"

typedef struct stc_eager {
    const stc_graph *graph;
    stc_order order;
    void **data; // by index, for values that are their own storage; the caller sets the inputs'
    int64_t bytes;
} stc_eager;

// Everything lives in `heap`.
STC_MUST_USE stc_status stc_eager_prepare(const stc_graph *graph, uint64_t shuffle, stc_heap *heap,
                                          stc_eager *out_eager);

// All of backward is in STC_PHASE_INPUT.
STC_MUST_USE stc_status stc_eager_run(const stc_eager *eager, stc_phase phase, bool check_finite);

#endif
