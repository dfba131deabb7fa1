#include "fsdp/collectives.h"

#include <stagecoach/ops.h>

#include "collectives/ops/request.h"
#include "graph/sum.h"
#include "ops/pieces.h"

#include <stdio.h>

// Into how many parts a unit has been cut once its node has summed it.
static int node_sum_parts(const stc_shard_layout *layout) {
    return layout->across_in_node > 1 ? layout->shards * layout->across_in_node
                                      : layout->reducers_in_node;
}

bool stc_unit_has_collective(const stc_unit *unit, stc_auxiliary_kind kind) {
    const stc_shard_layout *layout = &unit->shard_layout;
    return unit->trained && (kind == STC_AUX_REDUCE_IN_NODE   ? node_sum_parts(layout) > 1
                             : kind == STC_AUX_REDUCE_SCATTER ? layout->reduces
                             : kind == STC_AUX_REDUCE_ACROSS  ? stc_reduces_twice(layout)
                                                              : layout->shards < layout->replicas);
}

int stc_ranks_in_node(const stc_unit *unit, stc_auxiliary_kind kind) {
    const stc_shard_layout *layout = &unit->shard_layout;
    return kind == STC_AUX_REDUCE_SCATTER ? layout->reducers_in_node : layout->across_in_node;
}

int64_t stc_node_sum_bytes(const stc_unit *unit) {
    return stc_unit_bytes(unit, unit->reduced,
                          unit->elements / node_sum_parts(&unit->shard_layout));
}

static stc_value input(stc_auxiliary_builder *b, const stc_unit *unit, stc_dtype dtype, int parts) {
    int64_t bytes = stc_unit_bytes(unit, dtype, unit->elements / parts);
    return stc_auxiliary_input(b, STC_TYPE(dtype, bytes / stc_dtype_bytes(dtype)));
}

static stc_value all_gather(stc_graph *graph, stc_group *group, stc_value x, const char *what,
                            const stc_unit *unit, int tree) {
    char text[sizeof(stc_type_text)];
    snprintf(text, sizeof text, "the %s of unit '%.100s'", what, unit->name);
    stc_request request = {.rule = &stc_all_gather_rule,
                           .group = group,
                           .tree = tree,
                           .subject = stc_heap_string(&graph->heap, text)};
    return stc_request_record_one(graph, request, x, 0);
}

// This rank's part of what `gradient` contributes to a value that every rank of the group gathers.
static stc_value reduce_scatter(stc_graph *graph, stc_group *group, stc_value gradient,
                                const stc_unit *unit, int tree) {
    stc_type type = stc_value_type(graph, gradient);
    type.shape[0] /= group->size;
    stc_value part = stc_input(graph, STC_INPUT_PARAMETER, type);
    stc_value whole = all_gather(graph, group, part, "gradients", unit, tree);
    // Only the backward is wanted. Out of their queues, the forward's nodes are dead.
    for (int n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[n].queue = STC_QUEUE_NONE;
    stc_differentiate(graph, &(stc_root){whole, gradient}, 1);
    return stc_gradient(graph, part);
}

// The source of the first reduction or of the second, with its pieces in the order of the ranks
// that are to own them: see stc_piece_of.
static stc_value pieces_by_rank(stc_auxiliary_builder *b, const stc_unit *unit, bool first,
                                stc_dtype dtype) {
    const stc_shard_layout *layout = &unit->shard_layout;
    stc_value source = input(b, unit, unit->summed, first ? 1 : layout->shards);
    source = stc_cast(b->graph, source, dtype);
    return first ? stc_swap_blocks(b->graph, source, layout->shards,
                                   layout->reducers / layout->shards)
                 : source;
}

// A rank takes the pieces of all that have its place in their nodes.
static void record_reduce_in_node(stc_auxiliary_builder *b, const stc_unit *unit,
                                  const stc_mesh *mesh, bool exact) {
    int ranks = mesh->in_node->size;
    stc_value source = pieces_by_rank(b, unit, unit->shard_layout.reducers_in_node > 1,
                                      exact ? unit->summed : unit->reduced);
    source = stc_swap_blocks(b->graph, source, mesh->between_nodes->size, ranks);
    stc_value sum = reduce_scatter(b->graph, mesh->in_node, source, unit, exact ? ranks : 0);
    stc_auxiliary_result(b, stc_cast(b->graph, sum, unit->reduced));
}

static void record_reduction(stc_auxiliary_builder *b, const stc_unit *unit,
                             stc_auxiliary_kind kind, const stc_mesh *mesh) {
    const stc_shard_layout *layout = &unit->shard_layout;
    bool first = kind == STC_AUX_REDUCE_SCATTER, follows = stc_ranks_in_node(unit, kind) > 1;
    stc_group *group = follows ? mesh->between_nodes : first ? mesh->reducers : mesh->across;
    stc_value source = follows ? input(b, unit, unit->reduced, node_sum_parts(layout))
                               : pieces_by_rank(b, unit, first, unit->reduced);
    stc_value total = input(b, unit, unit->summed, first ? layout->reducers : layout->replicas);
    stc_accumulate(b->graph, total, reduce_scatter(b->graph, group, source, unit, 0));
}

static void record_collective(stc_auxiliary_builder *b, const stc_unit *unit,
                              stc_auxiliary_kind kind, const stc_mesh *mesh, bool exact) {
    const stc_shard_layout *layout = &unit->shard_layout;
    if (kind == STC_AUX_ALL_GATHER) {
        stc_value weights =
            stc_cast(b->graph, input(b, unit, unit->stored, layout->shards), unit->used);
        if (layout->shards > 1)
            weights = all_gather(b->graph, mesh->shards, weights, "weights", unit, 0);
        stc_auxiliary_result(b, weights);
    } else if (kind == STC_AUX_REDUCE_IN_NODE) {
        record_reduce_in_node(b, unit, mesh, exact);
    } else if (kind != STC_AUX_GATHER_GRADIENT) {
        record_reduction(b, unit, kind, mesh);
    } else {
        stc_value piece = input(b, unit, unit->summed, layout->replicas);
        stc_auxiliary_result(b, all_gather(b->graph, mesh->across, piece, "gradients", unit, 0));
    }
}

// Weights may be gathered with no other rank, to cast them.
static bool is_needed(const stc_parameter_storage *storage, int unit, stc_auxiliary_kind kind,
                      int rank) {
    if (rank >= 0 && !stc_find_weight_replica(storage, unit, rank))
        return false;
    const stc_weight_replica *weights = &storage->states[unit].weight_replicas.items[0];
    return kind == STC_AUX_ALL_GATHER ? weights->gathered && !weights->copied
                                      : stc_unit_has_collective(&storage->units.items[unit], kind);
}

stc_status stc_compile_fsdp_collectives(stc_auxiliary_builder *builder,
                                        const stc_parameter_storage *storage, const stc_mesh *mesh,
                                        int rank) {
    for (stc_auxiliary_kind kind = STC_AUX_ALL_GATHER; kind <= STC_AUX_GATHER_GRADIENT; kind++) {
        for (int unit = 0; unit < storage->units.count; unit++) {
            if (!is_needed(storage, unit, kind, rank))
                continue;
            STC_TRY(stc_auxiliary_begin(builder, kind, unit));
            record_collective(builder, &storage->units.items[unit], kind, mesh,
                              storage->options.sharding.exact);
            STC_TRY(stc_auxiliary_compile(builder));
        }
    }
    return STC_OK;
}
