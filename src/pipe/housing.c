#include "pipe/housing.h"

stc_housing stc_house(const stc_arrangement *arrangement, unsigned offload, bool converted) {
    const stc_arrangement *a = arrangement;
    bool offloaded = offload & STC_OFFLOAD_PARAMETERS;
    bool gathered = offloaded || stc_gathers(a, converted);
    // To keep the whole of a shard that is itself whole would undo its offloading.
    bool fleeting = gathered && (a->gathers_at_each_use || (offloaded && a->shards == 1));
    return (stc_housing){
        .shard = {offloaded ? STC_SPACE_OFFLOADED : STC_SPACE_WEIGHTS, a->shards},
        .whole = {STC_SPACE_WEIGHTS, gathered && !fleeting},
        .gathered = gathered,
        .fleeting = fleeting,
        .unreduced = {a->reduces_at_each_use ? STC_SPACE_HELD : STC_SPACE_GRADIENTS, a->reduces},
        .partial = {STC_SPACE_GRADIENTS, stc_reduces_twice(a) ? a->reducers : 0},
        .total = {STC_SPACE_GRADIENTS, a->replicas},
        .state = {offload & STC_OFFLOAD_OPTIMIZER ? STC_SPACE_OFFLOADED : STC_SPACE_STATES,
                  a->shards},
    };
}
