// Collectives along an axis of the mesh, for graphs that all ranks share. The group is found when
// the op is launched. Every rank runs the same executable, so their order needs no queue, and one
// whose result is not needed is left out on all.
//
// Pieces lie one after another, in rank order. No gradient flows through any of these.
#ifndef STC_COLLECTIVES_OPS_MESH_EXCHANGE_H
#define STC_COLLECTIVES_OPS_MESH_EXCHANGE_H

#include <stagecoach/collectives.h>
#include <stagecoach/ext/transport.h>

#include "graph/rank_context.h"

// An axis, and its size.
typedef struct stc_axis {
    stc_mesh_axis name;
    int size;
} stc_axis;

typedef struct stc_exchange_attributes {
    stc_axis axis;
    bool gathers; // each rank gets all of x, and otherwise one piece
    stc_type type;
    stc_label label;
} stc_exchange_attributes;

// (x) → the piece from each rank, this one included. It starts the exchange and waits for it.
extern const stc_op stc_op_mesh_exchange;

// Each gives its result under `type`. On an axis of size 1 it is a view.
stc_value stc_mesh_all_gather(stc_graph *graph, stc_axis axis, stc_value x, stc_type type);
stc_value stc_mesh_all_to_all(stc_graph *graph, stc_axis axis, stc_value x, stc_type type);

// A sum over the ranks is a balanced tree, and is rounded once.
stc_value stc_mesh_reduce_scatter(stc_graph *graph, stc_axis axis, stc_value x,
                                  stc_reduction reduction, stc_type type);
stc_value stc_mesh_all_reduce(stc_graph *graph, stc_axis axis, stc_value x,
                              stc_reduction reduction);

#endif
