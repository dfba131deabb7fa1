// How long collectives take on the links that their groups span. Each rank has a connection of its
// own to other nodes, and the groups along an axis all work at once. So a group has the connections
// of its own members, which are the fewer in a node the further they lie apart.
#ifndef STC_PLANNER_COST_LINKS_H
#define STC_PLANNER_COST_LINKS_H

#include "planner/cost/layer_cost.h"
#include "planner/hardware.h"
#include "planner/layout.h"

typedef struct stc_strided_group {
    int size;
    int stride; // between its ranks
} stc_strided_group;

// Of the slowest pair of ranks that pass values between two ranks of the pipeline.
double stc_bandwidth_between_stages(const stc_rates *rates, stc_degrees mesh, int from, int to);

// For each rank to get its share of `bytes` from every other, in `count` collectives. A gather goes
// round a ring, which enters a node once and so shares its bytes among all the members there.
double stc_gather_seconds(const stc_rates *rates, stc_strided_group group, double bytes, int count);
double stc_all_to_all_seconds(const stc_rates *rates, stc_strided_group group, double bytes,
                              int count);

// Of a layer's own collectives in one phase, for which its rank waits.
double stc_exchange_seconds(const stc_rates *rates, stc_degrees mesh, const stc_layer_cost *cost,
                            stc_phase phase);

#endif
