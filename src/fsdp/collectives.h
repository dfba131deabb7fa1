// What a unit sends between its replicas, as small graphs. Gathers are the all-gather op, and
// reductions are the nodes that its gradient rule emits.
#ifndef STC_FSDP_COLLECTIVES_H
#define STC_FSDP_COLLECTIVES_H

#include "fsdp/flat_parameter.h"
#include "graph/graph.h"

typedef enum stc_fsdp_collective {
    STC_AUX_ALL_GATHER,      // the shard, into the whole in the dtype that it is used in
    STC_AUX_REDUCE_SCATTER,  // a whole gradient, added to this rank's part of it among the reducers
    STC_AUX_REDUCE_ACROSS,   // under hybrid, that part, added to this rank's piece of it across the
                             // groups
    STC_AUX_GATHER_GRADIENT, // the piece, into the gradient of the shard
    STC_TRAFFIC_COUNT,
} stc_fsdp_collective;

// A source, and a target that is either an input which is added to, or a result.
typedef struct stc_traffic_ends {
    stc_value source;
    stc_value target;
    bool target_is_result;
} stc_traffic_ends;

// Whether a unit has this traffic at all. A gather may be needed with no other rank, to cast.
bool stc_unit_has_collective(const stc_unit *unit, stc_fsdp_collective traffic);

stc_traffic_ends stc_record_traffic(stc_graph *graph, const stc_unit *unit,
                                    stc_fsdp_collective traffic, const stc_mesh *mesh);

// Warms the mesh's groups up for the unit's all-gathers, at their real sizes. Every replica calls
// it for the same units, in the same order.
STC_MUST_USE stc_status stc_warm_up_gathers(const stc_unit *unit, const stc_mesh *mesh);

#endif
