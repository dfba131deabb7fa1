// An update, on every rank:
//
//     1. The accumulators of tied parameters go to their owners.
//     2. The first program adds them up, and sums the squares of the rank's gradients.
//     3. Rank 0 gathers those sums, and sends them all to everyone.
//     4. The second program takes the norm, and updates the parameters that the rank owns.
//     5. Tied weights go from their owners to their other copies.
#include "pipe/lower.h"

#include "graph/sum.h"
#include "pipe/emitter.h"
#include "pipe/model.h"

#include <stddef.h>

enum { MEASURE, APPLY };

// A graph whose every input is an operand of the instruction that will run it.
typedef struct piece {
    stc_graph *graph;
    STC_LIST(stc_port) ports;
    STC_LIST(stc_operand) operands;
} piece;

typedef struct updater {
    stc_emitter emitter;
    const stc_deployment *deployment;
    const stc_optimizer *optimizer;
    piece (*pieces)[STC_UPDATE_PROGRAMS]; // by rank
    STC_LIST(stc_ticket) tickets;
} updater;

static stc_instruction instruction(stc_opcode opcode) {
    return (stc_instruction){
        .opcode = opcode, .stage = -1, .micro_batch = -1, .subject = -1, .span = -1};
}

static stc_value add_port(updater *u, piece *p, stc_port port, stc_operand operand) {
    STC_PUSH(&u->emitter.heap, &p->ports, port);
    STC_PUSH(&u->emitter.heap, &p->operands, operand);
    return port.value;
}

static stc_value add_input(updater *u, piece *p, stc_type type, stc_operand operand) {
    return add_port(u, p, (stc_port){.value = stc_input(p->graph, STC_INPUT_CONSTANT, type)},
                    operand);
}

static stc_operand scalars(size_t offset, size_t bytes) {
    return (stc_operand){
        .space = STC_SPACE_SCALARS, .offset = (int64_t)offset, .bytes = (int64_t)bytes};
}

static stc_operand sums_of(int first_rank, int count) {
    return scalars(offsetof(stc_update_scalars, sums) + (size_t)first_rank * sizeof(stc_exact_sum),
                   (size_t)count * sizeof(stc_exact_sum));
}

static stc_value add_sums(updater *u, piece *p, int first_rank, int count) {
    stc_type type = STC_TYPE(STC_I64, count, sizeof(stc_exact_sum) / sizeof(int64_t));
    return add_input(u, p, type, sums_of(first_rank, count));
}

static void transfer(updater *u, int from, stc_operand source, int to, stc_operand target) {
    stc_instruction send = instruction(STC_DO_SEND);
    stc_instruction receive = instruction(STC_DO_RECEIVE);
    send.peer = to;
    receive.peer = from;
    STC_PUSH(&u->emitter.heap, &u->tickets, stc_emit_post(&u->emitter, from, send, source));
    STC_PUSH(&u->emitter.heap, &u->tickets, stc_emit_post(&u->emitter, to, receive, target));
}

static void wait_for_all(updater *u) {
    for (int i = 0; i < u->tickets.count; i++)
        stc_emit_wait(&u->emitter, &u->tickets.items[i]);
    u->tickets.count = 0;
}

static stc_type type_of(const updater *u, int parameter) {
    return stc_model_parameter(u->deployment->options.model, (stc_parameter){parameter})->type;
}

static void record_measure(updater *u, int parameter, const stc_value *sums) {
    const stc_home *home = &u->deployment->homes[parameter];
    const stc_holding *first = &home->accumulators.items[0];
    piece *p = &u->pieces[first->rank][MEASURE];
    stc_value total = add_input(u, p, type_of(u, parameter), first->place);
    for (int i = 1; i < home->accumulators.count; i++) {
        const stc_holding *other = &home->accumulators.items[i];
        stc_operand here = other->place;
        if (other->rank != first->rank) {
            here = stc_emit_buffer(&u->emitter, first->rank, here.bytes);
            transfer(u, other->rank, other->place, first->rank, here);
        }
        stc_accumulate(p->graph, total, add_input(u, p, type_of(u, parameter), here));
    }
    STC_APPLY(p->graph, &stc_op_add_squares, NULL, sums[first->rank], total);
}

static void record_apply(updater *u, int rank) {
    const stc_deployment *d = u->deployment;
    piece *p = &u->pieces[rank][APPLY];
    stc_update_operands operands = {0};
    operands.settings =
        add_input(u, p, STC_TYPE(STC_F64, sizeof(stc_update_settings) / sizeof(double)),
                  scalars(offsetof(stc_update_scalars, settings), sizeof(stc_update_settings)));
    stc_value sums = add_sums(u, p, 0, d->options.ranks);
    operands.verdict = STC_APPLY(p->graph, &stc_op_verdict, NULL, sums, operands.settings);
    add_port(u, p, (stc_port){.value = operands.verdict, .result = true},
             scalars(offsetof(stc_update_scalars, verdict), sizeof(stc_update_verdict)));

    for (int id = 1; id <= d->options.model->parameters.count; id++) {
        const stc_home *home = &d->homes[id];
        if (!home->accumulators.count || home->accumulators.items[0].rank != rank)
            continue;
        stc_type type = type_of(u, id);
        operands.weight = add_input(u, p, type, stc_find_copy(d, id, rank)->place);
        operands.gradient = add_input(u, p, type, home->accumulators.items[0].place);
        for (int i = 0; i < d->options.states; i++)
            operands.states[i] = add_input(u, p, type, home->states[i]);
        stc_optimizer_record(p->graph, u->optimizer, &operands);
    }
}

static stc_status run_piece(updater *u, int rank, int index) {
    STC_TRY(stc_heap_status(&u->emitter.heap));
    const piece *p = &u->pieces[rank][index];
    stc_program *program = &u->emitter.plan->ranks[rank].programs[index];
    stc_compile_options options = {
        .backend = u->deployment->options.backend,
        .ports = p->ports.items,
        .port_count = p->ports.count,
    };
    STC_TRY(stc_compile(p->graph, &options, &u->emitter.plan->heap, program));
    // Every value of these graphs has a port, so the blocks are empty.
    for (int i = 0; i < p->operands.count; i++) {
        stc_operand operand = p->operands.items[i];
        operand.argument = STC_FIRST_PORT + i;
        stc_emit_operand(&u->emitter, rank, operand, program->arguments[operand.argument].written);
    }
    stc_instruction run = instruction(STC_DO_RUN);
    run.subject = index;
    stc_emit(&u->emitter, rank, run);
    stc_emit_needs(&u->emitter, rank, program->argument_count, program->workspace_bytes);
    return STC_OK;
}

static void share_sums(updater *u) {
    int ranks = u->deployment->options.ranks;
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, rank, sums_of(rank, 1), 0, sums_of(rank, 1));
    wait_for_all(u);
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, 0, sums_of(0, ranks), rank, sums_of(0, ranks));
    wait_for_all(u);
}

// The optimizer has cleared the first accumulator, and updated the owner's copy.
static void settle(updater *u, int parameter) {
    const stc_home *home = &u->deployment->homes[parameter];
    int owner = home->accumulators.items[0].rank;
    for (int i = 1; i < home->accumulators.count; i++) {
        const stc_holding *other = &home->accumulators.items[i];
        stc_emit_operand(&u->emitter, other->rank, other->place, true);
        stc_emit(&u->emitter, other->rank, instruction(STC_DO_CLEAR));
    }
    for (int i = 0; i < home->copies.count; i++)
        if (home->copies.items[i].rank != owner)
            transfer(u, owner, stc_find_copy(u->deployment, parameter, owner)->place,
                     home->copies.items[i].rank, home->copies.items[i].place);
}

static void mark_all(updater *u, stc_opcode opcode) {
    stc_instruction mark = instruction(opcode);
    for (int rank = 0; rank < u->deployment->options.ranks; rank++) {
        mark.span =
            opcode == STC_DO_BEGIN ? stc_emit_span(&u->emitter, rank, STC_SPAN_UPDATE, &mark) : 0;
        stc_emit(&u->emitter, rank, mark);
    }
}

static stc_status lower(updater *u, stc_plan *plan) {
    const stc_deployment *d = u->deployment;
    int ranks = d->options.ranks;
    int parameters = d->options.model->parameters.count;
    STC_TRY(stc_emitter_start(&u->emitter, ranks, d->options.threads, plan));
    u->pieces = stc_heap_allocate(&u->emitter.heap, ranks, sizeof *u->pieces);
    stc_value *sums = STC_NEW(&u->emitter.heap, stc_value, ranks);
    if (!u->pieces || !sums)
        return stc_out_of_memory();
    for (int rank = 0; rank < ranks; rank++) {
        for (int i = 0; i < STC_UPDATE_PROGRAMS; i++) {
            STC_TRY(stc_graph_create(NULL, &plan->ranks[rank].graphs[i]));
            u->pieces[rank][i].graph = plan->ranks[rank].graphs[i];
        }
        sums[rank] = add_sums(u, &u->pieces[rank][MEASURE], rank, 1);
        record_apply(u, rank);
    }

    mark_all(u, STC_DO_BEGIN);
    for (int id = 1; id <= parameters; id++)
        if (d->homes[id].accumulators.count)
            record_measure(u, id, sums);
    wait_for_all(u);
    for (int rank = 0; rank < ranks; rank++)
        STC_TRY(run_piece(u, rank, MEASURE));
    share_sums(u);
    for (int rank = 0; rank < ranks; rank++)
        STC_TRY(run_piece(u, rank, APPLY));
    for (int id = 1; id <= parameters; id++)
        if (d->homes[id].accumulators.count)
            settle(u, id);
    wait_for_all(u);
    mark_all(u, STC_DO_END);
    return stc_emitter_finish(&u->emitter);
}

stc_status stc_lower_update(const stc_deployment *deployment, const stc_optimizer *optimizer,
                            stc_plan *out_plan) {
    updater u = {.deployment = deployment, .optimizer = optimizer};
    stc_status status = lower(&u, out_plan);
    stc_heap_clear(&u.emitter.heap);
    if (status)
        stc_plan_clear(out_plan);
    return status;
}
