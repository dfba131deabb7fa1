// Selective recomputation: a layer keeps what was costly to make, and its backward makes the rest
// again.
#ifndef STC_CHECKPOINT_SELECTIVE_H
#define STC_CHECKPOINT_SELECTIVE_H

#include "graph/graph.h"

// Rewrites a graph that has been differentiated, and of which `wanted` are all that will be read.
STC_MUST_USE stc_status stc_recompute_selectively(stc_graph *graph, const stc_value *wanted,
                                                  int wanted_count);

#endif
