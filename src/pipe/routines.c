#include "pipe/routines.h"

#include <stagecoach/collectives.h>

#include "graph/sum.h"
#include "pipe/model.h"
#include "pipe/scalars.h"

typedef struct builder {
    const stc_deployment *deployment;
    const stc_mesh *mesh;
    stc_routines *routines;
    stc_graph *graph;
    STC_LIST(stc_port) ports;
} builder;

static stc_value add_port(builder *b, stc_value value, bool result) {
    STC_PUSH(&b->routines->heap, &b->ports, (stc_port){.value = value, .result = result});
    return value;
}

static stc_value add_input(builder *b, stc_type type) {
    return add_port(b, stc_input(b->graph, STC_INPUT_CONSTANT, type), false);
}

static stc_value add_settings(builder *b) {
    int entries = b->deployment->options.recording.model->parameters.count + 1;
    return add_input(b, STC_TYPE(STC_F64, entries, sizeof(stc_update_settings) / sizeof(double)));
}

static stc_value add_sums(builder *b, int count) {
    return add_input(b, STC_TYPE(STC_I64, count, sizeof(stc_exact_sum) / sizeof(int64_t)));
}

// Every trained seat has a segment, if only an empty one, so that all replicas use the same ports.
static stc_segment segment_of(const stc_unit *unit, const stc_seat *seat, int index, int parts) {
    stc_overlap overlap = stc_seat_overlap(unit, seat, index, parts);
    return (stc_segment){seat->parameter, overlap.in_part, overlap.count};
}

static void record_measure(builder *b, int index) {
    const stc_unit *unit = &b->deployment->units.items[index];
    const stc_arrangement *a = &unit->arrangement;
    stc_type piece = STC_TYPE(unit->summed, unit->elements / a->replicas);
    stc_value settings = add_settings(b);
    stc_value sum = add_sums(b, 1);
    stc_value total = add_input(b, piece);
    for (int i = 1; i < b->deployment->homes[index].tallies.count; i++)
        stc_accumulate(b->graph, total, add_input(b, piece));
    for (const stc_seat *seat = unit->seats.items; seat < unit->seats.items + unit->seats.count;
         seat++) {
        stc_segment segment =
            segment_of(unit, seat, stc_piece_of(a, stc_group_rank(b->mesh->replicas)), a->replicas);
        if (seat->trained)
            STC_APPLY(b->graph, &stc_op_add_squares, &segment, settings, sum, total);
    }
}

static void record_optimize(builder *b, int index) {
    const stc_optimizer *optimizer = &b->deployment->options.optimizer;
    const stc_unit *unit = &b->deployment->units.items[index];
    const stc_arrangement *a = &unit->arrangement;
    stc_value operands[STC_UPDATE_STATE + STC_MAX_STATES];
    operands[STC_UPDATE_SETTINGS] = add_settings(b);
    operands[STC_UPDATE_VERDICT] =
        add_input(b, STC_TYPE(STC_F64, sizeof(stc_update_verdict) / sizeof(double)));
    for (int i = STC_UPDATE_WEIGHT; i < STC_UPDATE_STATE + stc_optimizer_states(optimizer); i++)
        operands[i] = add_input(b, STC_TYPE(i == STC_UPDATE_WEIGHT ? unit->stored : unit->summed,
                                            unit->elements / a->shards));
    for (const stc_seat *seat = unit->seats.items; seat < unit->seats.items + unit->seats.count;
         seat++)
        if (seat->trained)
            stc_optimizer_record(b->graph, optimizer,
                                 segment_of(unit, seat,
                                            stc_shard_of(a, stc_group_rank(b->mesh->replicas)),
                                            a->shards),
                                 operands);
}

static void record(builder *b, int number) {
    int unit = (number - STC_RANK_ROUTINES) / STC_UNIT_ROUTINES;
    int kind = (number - STC_RANK_ROUTINES) % STC_UNIT_ROUTINES;
    if (number == STC_SHARE_SUM) {
        add_port(b, stc_all_reduce(b->graph, b->mesh->replicas, add_sums(b, 1), STC_SUM), true);
    } else if (number == STC_JUDGE) {
        stc_value settings = add_settings(b);
        add_port(b,
                 STC_APPLY(b->graph, &stc_op_verdict, NULL, settings,
                           add_sums(b, b->deployment->options.ranks)),
                 true);
    } else if (number == STC_SCREEN) {
        stc_value alarm = add_input(b, STC_SCALAR(STC_I64));
        stc_value losses = add_input(b, STC_TYPE(STC_I64, STC_SCREENED_LOSSES));
        STC_APPLY(b->graph, &stc_op_screen_losses, NULL, alarm, losses, add_sums(b, 1));
    } else if (kind == STC_UNIT_MEASURE) {
        record_measure(b, unit);
    } else if (kind == STC_UNIT_OPTIMIZE) {
        record_optimize(b, unit);
    } else {
        stc_traffic_ends flow = stc_record_traffic(b->graph, &b->deployment->units.items[unit],
                                                   (stc_traffic)kind, b->mesh);
        add_port(b, flow.source, false);
        add_port(b, flow.target, flow.target_is_result);
    }
}

static stc_status build(builder *b, int number) {
    if (!STC_PUSH(&b->routines->heap, &b->routines->list, (stc_routine){.number = number}))
        return stc_out_of_memory();
    stc_routine *routine = &b->routines->list.items[b->routines->list.count - 1];
    STC_TRY(stc_graph_create(NULL, &routine->graph));
    b->graph = routine->graph;
    b->ports.count = 0;
    record(b, number);
    STC_TRY(stc_heap_status(&b->routines->heap));
    // A routine is one phase, even where its nodes came from a gradient rule.
    for (int n = 0; n < b->graph->nodes.count; n++)
        b->graph->nodes.items[n].backward = false;
    stc_compile_options options = {.backend = b->deployment->options.recording.backend,
                                   .ports = b->ports.items,
                                   .port_count = b->ports.count};
    return stc_compile(b->graph, &options, &b->routines->heap, &routine->program);
}

static bool is_needed(const stc_deployment *d, int index, int kind, int rank) {
    const stc_home *home = &d->homes[index];
    if (rank >= 0 && !stc_find_copy(d, index, rank))
        return false;
    if (kind == STC_UNIT_GATHER)
        return home->copies.items[0].gathered;
    if (kind < STC_TRAFFIC_COUNT)
        return stc_unit_has_traffic(&d->units.items[index], (stc_traffic)kind);
    return home->tallies.count > 0;
}

stc_status stc_routines_build(const stc_deployment *deployment, const stc_mesh *mesh, int rank,
                              stc_routines *out_routines) {
    *out_routines = (stc_routines){0};
    builder b = {.deployment = deployment, .mesh = mesh, .routines = out_routines};
    for (int number = 0; number < STC_RANK_ROUTINES; number++)
        STC_TRY(build(&b, number));
    for (int unit = 0; unit < deployment->units.count; unit++)
        for (int kind = 0; kind < STC_UNIT_ROUTINES; kind++)
            if (is_needed(deployment, unit, kind, rank))
                STC_TRY(build(&b, stc_routine_number(unit, kind)));
    return STC_OK;
}

const stc_program *stc_routine_program(const stc_routines *routines, int number) {
    const stc_routine *first = routines->list.items;
    for (int count = routines->list.count; count > 1; count -= count / 2)
        if (first[count / 2].number <= number)
            first += count / 2;
    return &first->program;
}

void stc_routines_clear(stc_routines *routines) {
    for (int i = 0; i < routines->list.count; i++)
        stc_graph_destroy(routines->list.items[i].graph);
    stc_heap_clear(&routines->heap);
    *routines = (stc_routines){0};
}
