// The part of stc_layout_check that needs no model, schedule or sharding.
#ifndef STC_PLANNER_LAYOUT_CHECK_H
#define STC_PLANNER_LAYOUT_CHECK_H

#include <stagecoach/plan.h>

// Whether pipeline ranks and replicas, of which either may be 0, can make up the `started` ranks.
STC_MUST_USE stc_status stc_check_mesh_size(int ranks, int replicas, int started);

#endif
