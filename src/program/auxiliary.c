#include "program/auxiliary.h"

#include <stagecoach/collectives.h>

#include "graph/sum.h"
#include "model/model.h"
#include "program/scalars.h"

typedef struct builder {
    const stc_placement *placement;
    const stc_mesh *mesh;
    stc_auxiliaries *auxiliaries;
    stc_graph *graph;
    STC_LIST(stc_argument) arguments;
} builder;

static stc_value add_argument(builder *b, stc_value value, bool result) {
    STC_PUSH(&b->auxiliaries->heap, &b->arguments,
             (stc_argument){.value = value, .result = result});
    return value;
}

static stc_value add_input(builder *b, stc_type type) {
    return add_argument(b, stc_input(b->graph, STC_INPUT_CONSTANT, type), false);
}

static stc_value add_settings(builder *b) {
    int entries = b->placement->options.compiled.model->parameters.count + 1;
    return add_input(b, STC_TYPE(STC_F64, entries, sizeof(stc_update_settings) / sizeof(double)));
}

static stc_value add_sums(builder *b, int count) {
    return add_input(b, STC_TYPE(STC_I64, count, sizeof(stc_exact_sum) / sizeof(int64_t)));
}

// Every trained slot has a segment, if only an empty one, so that all replicas use the same
// arguments.
static stc_segment segment_of(const stc_unit *unit, const stc_slot *slot, int index, int parts) {
    stc_overlap overlap = stc_slot_overlap(unit, slot, index, parts);
    return (stc_segment){slot->parameter, overlap.in_part, overlap.count};
}

static void record_measure(builder *b, int index) {
    const stc_unit *unit = &b->placement->units.items[index];
    const stc_shard_layout *a = &unit->shard_layout;
    stc_type piece = STC_TYPE(unit->summed, unit->elements / a->replicas);
    stc_value settings = add_settings(b);
    stc_value sum = add_sums(b, 1);
    stc_value total = add_input(b, piece);
    for (int i = 1; i < b->placement->states[index].accumulators.count; i++)
        stc_accumulate(b->graph, total, add_input(b, piece));
    for (const stc_slot *slot = unit->slots.items; slot < unit->slots.items + unit->slots.count;
         slot++) {
        stc_segment segment =
            segment_of(unit, slot, stc_piece_of(a, stc_group_rank(b->mesh->replicas)), a->replicas);
        if (slot->trained)
            STC_APPLY(b->graph, &stc_op_add_squares, &segment, settings, sum, total);
    }
}

static void record_optimize(builder *b, int index) {
    const stc_optimizer *optimizer = &b->placement->options.optimizer;
    const stc_unit *unit = &b->placement->units.items[index];
    const stc_shard_layout *a = &unit->shard_layout;
    stc_value arguments[STC_UPDATE_STATE + STC_MAX_STATES];
    arguments[STC_UPDATE_SETTINGS] = add_settings(b);
    arguments[STC_UPDATE_GRAD_NORM] =
        add_input(b, STC_TYPE(STC_F64, sizeof(stc_grad_norm) / sizeof(double)));
    for (int i = STC_UPDATE_WEIGHT; i < STC_UPDATE_STATE + stc_optimizer_states(optimizer); i++)
        arguments[i] = add_input(b, STC_TYPE(i == STC_UPDATE_WEIGHT ? unit->stored : unit->summed,
                                             unit->elements / a->shards));
    for (const stc_slot *slot = unit->slots.items; slot < unit->slots.items + unit->slots.count;
         slot++)
        if (slot->trained)
            stc_optimizer_record(b->graph, optimizer,
                                 segment_of(unit, slot,
                                            stc_shard_of(a, stc_group_rank(b->mesh->replicas)),
                                            a->shards),
                                 arguments);
}

static void record(builder *b, int number) {
    int unit = (number - STC_RANK_AUXILIARIES) / STC_UNIT_AUXILIARIES;
    int kind = (number - STC_RANK_AUXILIARIES) % STC_UNIT_AUXILIARIES;
    if (number == STC_SHARE_SUM) {
        add_argument(b, stc_all_reduce(b->graph, b->mesh->replicas, add_sums(b, 1), STC_SUM), true);
    } else if (number == STC_JUDGE) {
        stc_value settings = add_settings(b);
        add_argument(b,
                     STC_APPLY(b->graph, &stc_op_grad_norm, NULL, settings,
                               add_sums(b, b->placement->options.ranks)),
                     true);
    } else if (number == STC_SCREEN) {
        stc_value inf_mask = add_input(b, STC_SCALAR(STC_I64));
        stc_value losses = add_input(b, STC_TYPE(STC_I64, STC_CHECKED_LOSSES));
        STC_APPLY(b->graph, &stc_op_found_inf, NULL, inf_mask, losses, add_sums(b, 1));
    } else if (kind == STC_UNIT_MEASURE) {
        record_measure(b, unit);
    } else if (kind == STC_UNIT_OPTIMIZE) {
        record_optimize(b, unit);
    } else {
        stc_traffic_ends flow = stc_record_traffic(b->graph, &b->placement->units.items[unit],
                                                   (stc_fsdp_collective)kind, b->mesh);
        add_argument(b, flow.source, false);
        add_argument(b, flow.target, flow.target_is_result);
    }
}

static stc_status build(builder *b, int number) {
    if (!STC_PUSH(&b->auxiliaries->heap, &b->auxiliaries->list, (stc_auxiliary){.number = number}))
        return stc_out_of_memory();
    stc_auxiliary *auxiliary = &b->auxiliaries->list.items[b->auxiliaries->list.count - 1];
    STC_TRY(stc_graph_create(NULL, &auxiliary->graph));
    b->graph = auxiliary->graph;
    b->arguments.count = 0;
    record(b, number);
    STC_TRY(stc_heap_status(&b->auxiliaries->heap));
    // An auxiliary is one phase, even where its nodes came from a gradient rule.
    for (int n = 0; n < b->graph->nodes.count; n++)
        b->graph->nodes.items[n].backward = false;
    stc_compile_options options = {.backend = b->placement->options.compiled.backend,
                                   .arguments = b->arguments.items,
                                   .argument_count = b->arguments.count};
    return stc_compile(b->graph, &options, &b->auxiliaries->heap, &auxiliary->executable);
}

static bool is_needed(const stc_placement *d, int index, int kind, int rank) {
    const stc_unit_state *state = &d->states[index];
    if (rank >= 0 && !stc_find_weight_replica(d, index, rank))
        return false;
    if (kind == STC_AUX_ALL_GATHER)
        return state->weight_replicas.items[0].gathered;
    if (kind < STC_TRAFFIC_COUNT)
        return stc_unit_has_collective(&d->units.items[index], (stc_fsdp_collective)kind);
    return state->accumulators.count > 0;
}

stc_status stc_compile_auxiliaries(const stc_placement *placement, const stc_mesh *mesh, int rank,
                                   stc_auxiliaries *out_auxiliaries) {
    *out_auxiliaries = (stc_auxiliaries){0};
    builder b = {.placement = placement, .mesh = mesh, .auxiliaries = out_auxiliaries};
    for (int number = 0; number < STC_RANK_AUXILIARIES; number++)
        STC_TRY(build(&b, number));
    for (int unit = 0; unit < placement->units.count; unit++)
        for (int kind = 0; kind < STC_UNIT_AUXILIARIES; kind++)
            if (is_needed(placement, unit, kind, rank))
                STC_TRY(build(&b, stc_auxiliary_number(unit, kind)));
    return STC_OK;
}

const stc_executable *stc_auxiliary_find(const stc_auxiliaries *auxiliaries, int number) {
    const stc_auxiliary *first = auxiliaries->list.items;
    for (int count = auxiliaries->list.count; count > 1; count -= count / 2)
        if (first[count / 2].number <= number)
            first += count / 2;
    return &first->executable;
}

void stc_auxiliaries_clear(stc_auxiliaries *auxiliaries) {
    for (int i = 0; i < auxiliaries->list.count; i++)
        stc_graph_destroy(auxiliaries->list.items[i].graph);
    stc_heap_clear(&auxiliaries->heap);
    *auxiliaries = (stc_auxiliaries){0};
}
