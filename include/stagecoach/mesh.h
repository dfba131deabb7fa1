// A trainer's ranks form a mesh of four axes. Neighbours talk the most, so
//
//     rank = ((pp * DP + dp) * CP + cp) * TP + tp
//
// for the coordinates pp, dp, cp and tp, on axes of the sizes PP, DP, CP and TP.
//
// A layer is written for whole tensors. Where parameters declare a placement, or CP is above 1, the
// trainer divides its work among the tp and cp ranks and adds the collectives. A layer may also do
// that itself, with the calls below and those of <stagecoach/collectives.h>. Either way it is
// recorded once for all ranks.
#ifndef STAGECOACH_MESH_H
#define STAGECOACH_MESH_H

#include <stagecoach/graph.h>
#include <stagecoach/group.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_mesh_axis {
    STC_AXIS_NONE,
    STC_AXIS_PP, // pipeline ranks, which have different layers
    STC_AXIS_DP, // replicas, which have different micro-batches
    STC_AXIS_CP, // context-parallel ranks, which have different tokens of a micro-batch
    STC_AXIS_TP, // tensor-parallel ranks, which have different parts of the weights
} stc_mesh_axis;

// "pp", "dp", "cp" or "tp". NULL for any other number.
const char *stc_mesh_axis_name(stc_mesh_axis axis);

// How a parameter is divided among the ranks of an axis. It keeps its name and its whole shape in
// every call and file. With zeros, each rank has all of it.
typedef struct stc_parameter_placement {
    stc_mesh_axis mesh_axis; // STC_AXIS_TP, or none
    int axis;                // of the parameter
    int parts;               // that lie side by side and are each divided, as a fused q, k and v; 1
    int64_t head_size;       // entries along the axis that stay together; 1
    bool padded; // zeros are added to suit any degree, as a vocabulary needs; only along axis 0
} stc_parameter_placement;

// ---- Inside a layer's forward function. The axis is dp, cp or tp ----

// The ranks along an axis, for stc_group_size and for collectives in this graph. Those may be any
// but a send, a receive, and an all-to-all with lists of runs.
//
// Along cp and tp, the trainer knows which values differ from rank to rank. A loss that differs is
// summed over the ranks, one that does not counts once, and gradients are those of that total.
stc_group *stc_mesh_group(stc_graph *graph, stc_mesh_axis axis);

// This rank's coordinate, as an i32 scalar.
stc_value stc_mesh_coordinate(stc_graph *graph, stc_mesh_axis axis);

// This rank's part of x, which is cut into equal parts along `axis`. Nothing is communicated.
stc_value stc_local_part(stc_graph *graph, stc_mesh_axis mesh_axis, stc_value x, int axis);

STC_END_DECLARATIONS

#endif
