#include "fsdp/collectives.h"

#include <stagecoach/ops.h>

#include "collectives/request.h"
#include "graph/sum.h"
#include "ops/pieces.h"

#include <stdio.h>

bool stc_unit_has_collective(const stc_unit *unit, stc_fsdp_collective traffic) {
    const stc_shard_layout *a = &unit->shard_layout;
    switch (traffic) {
    case STC_AUX_ALL_GATHER:
        return stc_gathers(a, unit->used != unit->stored);
    case STC_AUX_REDUCE_SCATTER:
        return unit->trained && a->reduces;
    case STC_AUX_REDUCE_ACROSS:
        return unit->trained && stc_reduces_twice(a);
    default:
        return unit->trained && a->shards < a->replicas;
    }
}

static stc_value input(stc_graph *graph, const stc_unit *unit, stc_dtype dtype, int parts) {
    return stc_input(graph, STC_INPUT_CONSTANT, STC_TYPE(dtype, unit->elements / parts));
}

static stc_value all_gather(stc_graph *graph, stc_group *group, stc_value x, const char *what,
                            const stc_unit *unit) {
    char text[sizeof(stc_type_text)];
    snprintf(text, sizeof text, "the %s of unit '%.100s'", what, unit->name);
    stc_request request = {.rule = &stc_all_gather_rule,
                           .group = group,
                           .subject = stc_heap_string(&graph->heap, text)};
    return stc_request_record_one(graph, request, x, 0);
}

// Adds to `total` what `gradient` contributes to a value that every rank of the group gathers.
static void accumulate_reduced(stc_graph *graph, stc_group *group, stc_value total,
                               stc_value gradient, const stc_unit *unit) {
    stc_type type = stc_value_type(graph, total);
    type.dtype = unit->reduced;
    stc_value part = stc_input(graph, STC_INPUT_PARAMETER, type);
    stc_value whole = all_gather(graph, group, part, "gradients", unit);
    // Only the backward is wanted. Out of their lanes, the forward's nodes are dead.
    for (int n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[n].lane = STC_LANE_NONE;
    stc_differentiate(graph, &(stc_root){whole, stc_cast(graph, gradient, unit->reduced)}, 1);
    stc_accumulate(graph, total, stc_gradient(graph, part));
}

stc_traffic_ends stc_record_traffic(stc_graph *graph, const stc_unit *unit,
                                    stc_fsdp_collective traffic, const stc_mesh *mesh) {
    const stc_shard_layout *a = &unit->shard_layout;
    stc_traffic_ends flow = {.target_is_result = traffic == STC_AUX_ALL_GATHER ||
                                                 traffic == STC_AUX_GATHER_GRADIENT};
    if (traffic == STC_AUX_ALL_GATHER) {
        flow.source = input(graph, unit, unit->stored, a->shards);
        flow.target = stc_cast(graph, flow.source, unit->used);
        if (a->shards > 1)
            flow.target = all_gather(graph, mesh->shards, flow.target, "weights", unit);
    } else if (traffic == STC_AUX_GATHER_GRADIENT) {
        flow.source = input(graph, unit, unit->summed, a->replicas);
        flow.target = all_gather(graph, mesh->across, flow.source, "gradients", unit);
    } else if (traffic == STC_AUX_REDUCE_ACROSS) {
        flow.source = input(graph, unit, unit->summed, a->shards);
        flow.target = input(graph, unit, unit->summed, a->replicas);
        accumulate_reduced(graph, mesh->across, flow.target, flow.source, unit);
    } else {
        flow.source = input(graph, unit, unit->summed, 1);
        flow.target = input(graph, unit, unit->summed, a->reducers);
        // Reducing over all replicas at once, the pieces go in rank order: see stc_piece_of.
        stc_value by_rank = stc_swap_blocks(graph, flow.source, a->shards, a->reducers / a->shards);
        accumulate_reduced(graph, mesh->reducers, flow.target, by_rank, unit);
    }
    return flow;
}

stc_status stc_warm_up_gathers(const stc_unit *unit, const stc_mesh *mesh) {
    const stc_shard_layout *a = &unit->shard_layout;
    if (a->shards > 1)
        STC_TRY(stc_group_warm_up_gather(mesh->shards,
                                         unit->elements / a->shards * stc_dtype_bytes(unit->used)));
    if (!stc_unit_has_collective(unit, STC_AUX_GATHER_GRADIENT))
        return STC_OK;
    return stc_group_warm_up_gather(mesh->across,
                                    unit->elements / a->replicas * stc_dtype_bytes(unit->summed));
}
