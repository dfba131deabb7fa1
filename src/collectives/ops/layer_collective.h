// A collective that a layer calls on an axis of the mesh. It is recorded as one node, which has
// only shapes. Partitioning replaces that, once it knows which values differ from rank to rank.
#ifndef STC_COLLECTIVES_OPS_LAYER_COLLECTIVE_H
#define STC_COLLECTIVES_OPS_LAYER_COLLECTIVE_H

#include "collectives/ops/mesh_exchange.h"

struct stc_request;

typedef struct stc_layer_request {
    stc_collective collective;
    stc_axis ranks;
    stc_reduction reduction;
    int axis; // of the tensor
    int root;
} stc_layer_request;

extern const stc_op stc_op_layer_collective; // (x) → y

// Records one tensor of a request whose group is an axis.
stc_value stc_record_layer_collective(stc_graph *graph, const struct stc_request *request,
                                      stc_value x, int axis);

// The shape rule of an op that cuts x into equal parts, and the gradient rule of any op that
// partitioning replaces.
STC_MUST_USE stc_status stc_infer_part_of_axis(stc_call *call);
void stc_differentiate_by_shape(stc_graph *graph, stc_backward *backward);

#endif
