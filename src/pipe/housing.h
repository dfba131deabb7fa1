// What a rank keeps of a unit of parameters, and where. A deployment claims memory by these rules,
// and the planner estimates by them.
#ifndef STC_PIPE_HOUSING_H
#define STC_PIPE_HOUSING_H

#include "fsdp/strategy.h"
#include "pipe/plan.h"

// Room for one of `parts` equal parts of the unit. With 0 parts there is none.
typedef struct stc_room {
    stc_space space;
    int parts;
} stc_room;

typedef struct stc_housing {
    // For each copy of the weights.
    stc_room shard; // as they are stored
    stc_room whole; // as they are used, if that is another place and is kept
    bool gathered;  // layers cannot read the shard itself
    bool fleeting;  // what they read is gathered anew at each use, so it has no packs

    // For each sum of the gradients.
    stc_room unreduced; // if there is a reduction
    stc_room partial;   // between two reductions
    stc_room total;

    stc_room state; // for each of the optimizer's, on the unit's owner
} stc_housing;

// `converted` says that the weights are used in another dtype than they are stored in.
stc_housing stc_house(const stc_arrangement *arrangement, unsigned offload, bool converted);

#endif
