#include "fsdp/storage_rules.h"

stc_storage_rules stc_storage_rules_of(const stc_shard_layout *layout, unsigned offload,
                                       bool converted) {
    bool offloaded = offload & STC_OFFLOAD_PARAMETERS;
    bool gathered = offloaded || stc_gathers(layout, converted);
    // To keep the whole of a shard that is itself whole would undo its offloading.
    bool reshards = gathered && (layout->gathers_at_each_use || (offloaded && layout->shards == 1));
    return (stc_storage_rules){
        .shard = {offloaded ? STC_SPACE_OFFLOADED : STC_SPACE_WEIGHTS, layout->shards},
        .whole = {STC_SPACE_WEIGHTS, gathered && !reshards},
        .gathered = gathered,
        .copied = offloaded && layout->shards == 1 && !converted,
        .reshards = reshards,
        .unreduced = {layout->reduces_at_each_use ? STC_SPACE_UNREDUCED : STC_SPACE_GRADIENTS,
                      layout->reduces},
        .partial = {STC_SPACE_GRADIENTS, stc_reduces_twice(layout) ? layout->reducers : 0},
        .total = {STC_SPACE_GRADIENTS, layout->replicas},
        .state = {offload & STC_OFFLOAD_OPTIMIZER ? STC_SPACE_OFFLOADED
                                                  : STC_SPACE_OPTIMIZER_STATES,
                  layout->shards},
    };
}
