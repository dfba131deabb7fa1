#include "fsdp/storage_rules.h"

stc_storage_rules stc_storage_rules_of(const stc_shard_layout *shard_layout, unsigned offload,
                                       bool converted) {
    const stc_shard_layout *a = shard_layout;
    bool offloaded = offload & STC_OFFLOAD_PARAMETERS;
    bool gathered = offloaded || stc_gathers(a, converted);
    // To keep the whole of a shard that is itself whole would undo its offloading.
    bool reshards = gathered && (a->gathers_at_each_use || (offloaded && a->shards == 1));
    return (stc_storage_rules){
        .shard = {offloaded ? STC_SPACE_OFFLOADED : STC_SPACE_WEIGHTS, a->shards},
        .whole = {STC_SPACE_WEIGHTS, gathered && !reshards},
        .gathered = gathered,
        .reshards = reshards,
        .unreduced = {a->reduces_at_each_use ? STC_SPACE_HELD : STC_SPACE_GRADIENTS, a->reduces},
        .partial = {STC_SPACE_GRADIENTS, stc_reduces_twice(a) ? a->reducers : 0},
        .total = {STC_SPACE_GRADIENTS, a->replicas},
        .state = {offload & STC_OFFLOAD_OPTIMIZER ? STC_SPACE_OFFLOADED : STC_SPACE_STATES,
                  a->shards},
    };
}
