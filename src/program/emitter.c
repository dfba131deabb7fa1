#include "program/emitter.h"

#include "base/integer.h"
#include "base/memory.h"
#include "graph/rank_context.h"
#include "program/allocation/addresses.h"
#include "program/captures.h"
#include "program/overlap.h"
#include "program/verify.h"

// An instruction that is in flight, as its WAIT or FINISH will repeat it.
typedef struct opener {
    bool open;
    stc_instruction instruction;
    STC_LIST(stc_buffer_slice) arguments;
} opener;

typedef STC_LIST(opener) openers; // by handle

enum { TRANSFERS, COLLECTIVES, KINDS_IN_FLIGHT };

typedef struct stc_emitter_rank {
    stc_assembler assembler;
    int allocations;
    int best_fits; // among those
    openers in_flight[KINDS_IN_FLIGHT];
} emitter_rank;

stc_status stc_emitter_start(stc_emitter *emitter, const stc_emitter_options *options,
                             stc_program *out_program) {
    int ranks = options->ranks;
    *out_program = (stc_program){.same_bits = true};
    *emitter = (stc_emitter){.options = *options, .program = out_program};
    out_program->ranks = STC_NEW(&out_program->heap, stc_rank_program, ranks);
    emitter->ranks = stc_allocate(ranks, sizeof(emitter_rank));
    if (!out_program->ranks || !emitter->ranks)
        return stc_out_of_memory();
    out_program->rank_count = ranks;
    for (int rank = 0; rank < ranks; rank++)
        emitter->ranks[rank].assembler.meter = options->meter;
    return STC_OK;
}

static int64_t assembler_bytes(const stc_emitter *emitter) {
    int64_t bytes = 0;
    for (int rank = 0; rank < emitter->program->rank_count; rank++)
        bytes += stc_assembler_bytes(&emitter->ranks[rank].assembler);
    return bytes;
}

stc_status stc_emitter_measure(const stc_emitter *emitter, int64_t beside) {
    return stc_meter_note(emitter->options.meter,
                          stc_heap_bytes(&emitter->heap) + assembler_bytes(emitter) + beside);
}

static stc_buffer_slice allocate(stc_emitter *emitter, int rank, bool host, bool best_fit,
                                 int64_t bytes) {
    emitter_rank *own = &emitter->ranks[rank];
    if (own->allocations < STC_LONGEST_PROGRAM) {
        own->allocations++;
        own->best_fits += best_fit;
    } else {
        emitter->heap.failed = true;
    }
    return (stc_buffer_slice){.space =
                                  host ? STC_SPACE_OFFLOADED_ACTIVATIONS : STC_SPACE_ACTIVATIONS,
                              .bytes = bytes,
                              .allocation = own->allocations,
                              .allocation_bytes = bytes,
                              .best_fit = best_fit};
}

stc_buffer_slice stc_emit_allocation(stc_emitter *emitter, int rank, int64_t bytes) {
    return allocate(emitter, rank, false, false, bytes);
}

stc_buffer_slice stc_emit_unit_allocation(stc_emitter *emitter, int rank, int64_t bytes) {
    return allocate(emitter, rank, false, true, bytes);
}

void stc_emit_argument(stc_emitter *emitter, int rank, stc_buffer_slice slice, bool writes) {
    int64_t *bytes = &emitter->program->ranks[rank].needs.bytes[slice.space];
    if (!slice.allocation)
        *bytes = stc_max(*bytes, slice.offset + slice.bytes);
    slice.writes = writes;
    stc_assembler_add_argument(&emitter->ranks[rank].assembler, &slice);
}

void stc_emit(stc_emitter *emitter, int rank, stc_instruction instruction) {
    stc_assembler_add(&emitter->ranks[rank].assembler, &instruction);
}

stc_instruction *stc_emitted_in_action(const stc_emitter *emitter, int rank, int *out_count) {
    const stc_assembler *assembler = &emitter->ranks[rank].assembler;
    *out_count = assembler->instructions.count;
    return assembler->instructions.items;
}

void stc_emit_needs(stc_emitter *emitter, int rank, int arguments, stc_workspace workspace) {
    stc_needs needs = {.arguments = arguments};
    needs.bytes[STC_SPACE_WORKSPACE] = stc_workspace_bytes(workspace, emitter->options.workers);
    stc_needs_cover(&emitter->program->ranks[rank].needs, &needs);
}

void stc_emit_span(stc_emitter *emitter, int rank, stc_span_kind kind, stc_instruction *about) {
    int *spans = &emitter->program->ranks[rank].needs.spans;
    about->span = *spans;
    about->label = (stc_span_label){.kind = kind, .unit = -1, .layer = -1, .last_layer = -1};
    *spans += *spans < STC_LONGEST_PROGRAM; // the assembler has failed by then
}

void stc_emit_collectives(stc_emitter *emitter, int rank, stc_phase_collectives collectives,
                          stc_instruction *run) {
    int *spans = &emitter->program->ranks[rank].needs.spans;
    run->collective_axes = (uint16_t)collectives.axes;
    run->collectives = (uint16_t)stc_min(collectives.count, UINT16_MAX);
    run->collective_span = run->collectives ? *spans : 0;
    if (*spans <= STC_LONGEST_PROGRAM - run->collectives)
        *spans += run->collectives;
    else
        emitter->heap.failed = true;
}

void stc_emit_copy(stc_emitter *emitter, int rank, stc_instruction about, stc_buffer_slice from,
                   stc_buffer_slice to) {
    about.opcode = STC_DO_COPY;
    stc_emit_argument(emitter, rank, from, false);
    stc_emit_argument(emitter, rank, to, true);
    stc_emit(emitter, rank, about);
}

stc_buffer_slice stc_emit_move(stc_emitter *emitter, int rank, stc_instruction about,
                               stc_buffer_slice from) {
    stc_buffer_slice to =
        allocate(emitter, rank, !stc_space_is_host(from.space), false, from.bytes);
    stc_emit_copy(emitter, rank, about, from, to);
    return to;
}

stc_buffer_slice stc_emit_fetch(stc_emitter *emitter, int rank, stc_instruction about,
                                stc_buffer_slice slice) {
    if (!stc_space_is_host(slice.space))
        return slice;
    stc_buffer_slice fetched = stc_emit_unit_allocation(emitter, rank, slice.bytes);
    stc_emit_copy(emitter, rank, about, slice, fetched);
    return fetched;
}

void stc_emit_host_copy(stc_emitter *emitter, int rank, stc_instruction about,
                        stc_buffer_slice slice) {
    stc_emit_argument(emitter, rank, slice, about.opcode == STC_DO_H2D);
    if (emitter->options.accelerated) {
        int64_t *staged = &emitter->program->ranks[rank].needs.bytes[STC_SPACE_STAGING];
        stc_buffer_slice slot = {
            .space = STC_SPACE_STAGING, .offset = *staged, .bytes = slice.bytes};
        *staged = stc_size_add(*staged, stc_round_up(slice.bytes, STC_ALIGNMENT));
        stc_emit_argument(emitter, rank, slot, true);
    }
    stc_emit(emitter, rank, about);
}

void stc_emit_clear(stc_emitter *emitter, int rank, stc_instruction about, stc_buffer_slice slice) {
    about.opcode = STC_DO_CLEAR;
    stc_emit_argument(emitter, rank, slice, true);
    stc_emit(emitter, rank, about);
}

// It takes the lowest handle that is free.
static stc_work_handle emit_opener(stc_emitter *emitter, int rank, stc_instruction instruction) {
    stc_assembler *assembler = &emitter->ranks[rank].assembler;
    int kind = instruction.opcode == STC_DO_START ? COLLECTIVES : TRANSFERS, handle = 0;
    openers *in_flight = &emitter->ranks[rank].in_flight[kind];
    while (handle < in_flight->count && in_flight->items[handle].open)
        handle++;
    if (handle == in_flight->count && !STC_PUSH(&assembler->heap, in_flight, (opener){0}))
        return (stc_work_handle){rank, 0};
    opener *opened = &in_flight->items[handle];
    instruction.handle = handle;
    opened->open = true;
    opened->instruction = instruction;
    opened->arguments.count = 0;
    for (int i = assembler->first_argument; i < assembler->arguments.count; i++)
        STC_PUSH(&assembler->heap, &opened->arguments, assembler->arguments.items[i]);
    stc_emit(emitter, rank, instruction);
    return (stc_work_handle){rank, 1 + handle * KINDS_IN_FLIGHT + kind};
}

// An auxiliary's collectives are among the ranks that have the same weights.
static uint16_t collective_axes_of(const stc_executable *auxiliary) {
    for (int step = 0; step < auxiliary->start[STC_PHASE_COUNT]; step++)
        if (auxiliary->steps[step].node->queue != STC_QUEUE_NONE)
            return STC_ALONG_DP | STC_ALONG_CP;
    return 0;
}

static void emit_auxiliary_arguments(stc_emitter *emitter, int rank, stc_instruction *about,
                                     const stc_buffer_slice *arguments) {
    const stc_executable *executable =
        stc_auxiliary_find(emitter->options.auxiliaries, about->subject);
    about->collective_axes = collective_axes_of(executable);
    // Its scratch holds what is in flight, so it cannot be the block that the layers share.
    if (executable->arguments[STC_BLOCK_SCRATCH].bytes)
        stc_emit_argument(
            emitter, rank,
            stc_emit_unit_allocation(emitter, rank, executable->arguments[STC_BLOCK_SCRATCH].bytes),
            true);
    for (int argument = STC_FIRST_VALUE_ARGUMENT; argument < executable->argument_count;
         argument++) {
        stc_buffer_slice slice = arguments[argument - STC_FIRST_VALUE_ARGUMENT];
        slice.argument = argument;
        stc_emit_argument(emitter, rank, slice, executable->arguments[argument].written);
    }
    stc_emit_needs(emitter, rank, executable->argument_count, executable->workspace);
}

void stc_emit_call(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                   const stc_buffer_slice *arguments) {
    about.opcode = STC_DO_CALL;
    about.subject = auxiliary;
    emit_auxiliary_arguments(emitter, rank, &about, arguments);
    stc_emit(emitter, rank, about);
}

stc_work_handle stc_emit_start(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                               const stc_buffer_slice *arguments) {
    about.opcode = STC_DO_START;
    about.subject = auxiliary;
    emit_auxiliary_arguments(emitter, rank, &about, arguments);
    return emit_opener(emitter, rank, about);
}

stc_work_handle stc_emit_transfer(stc_emitter *emitter, int rank, stc_instruction instruction,
                                  stc_buffer_slice slice) {
    stc_emit_argument(emitter, rank, slice, instruction.opcode == STC_DO_RECEIVE);
    return emit_opener(emitter, rank, instruction);
}

void stc_emit_wait(stc_emitter *emitter, stc_work_handle *handle) {
    if (!handle->instruction)
        return;
    int number = handle->instruction - 1;
    opener *opened = &emitter->ranks[handle->rank]
                          .in_flight[number % KINDS_IN_FLIGHT]
                          .items[number / KINDS_IN_FLIGHT];
    for (int i = 0; i < opened->arguments.count; i++)
        stc_assembler_add_argument(&emitter->ranks[handle->rank].assembler,
                                   &opened->arguments.items[i]);
    stc_instruction closer = opened->instruction;
    closer.opcode = closer.opcode == STC_DO_START ? STC_DO_FINISH : STC_DO_WAIT;
    stc_emit(emitter, handle->rank, closer);
    opened->open = false;
    handle->instruction = 0;
}

static stc_status finish_rank(stc_emitter *emitter, int rank) {
    stc_program *program = emitter->program;
    stc_rank_program *own = &program->ranks[rank];
    stc_assembler *assembler = &emitter->ranks[rank].assembler;
    own->needs.transfers = emitter->ranks[rank].in_flight[TRANSFERS].count;
    STC_TRY(stc_assembler_close(assembler));
    STC_TRY(stc_assign_addresses(assembler, emitter->ranks[rank].best_fits,
                                 emitter->options.accelerated, &own->needs));
    if (emitter->options.accelerated) {
        STC_TRY(stc_overlap_copies(assembler, &own->needs));
        STC_TRY(stc_choose_captures(assembler, program, rank));
    }
    return stc_assembler_finish(assembler, own);
}

stc_status stc_emitter_end(stc_emitter *emitter, stc_status status) {
    if (!status)
        status = stc_heap_status(&emitter->heap);
    if (!status)
        status = stc_heap_status(&emitter->program->heap);
    stc_heap_clear(&emitter->heap);
    stc_memory_meter *meter = emitter->options.meter;
    meter->held += assembler_bytes(emitter);
    for (int rank = 0; rank < emitter->program->rank_count; rank++) {
        meter->held -= stc_assembler_bytes(&emitter->ranks[rank].assembler);
        if (!status)
            status = finish_rank(emitter, rank);
        stc_assembler_clear(&emitter->ranks[rank].assembler);
        meter->held += emitter->program->ranks[rank].bytes;
    }
    stc_free(emitter->ranks);
    if (!status)
        status = stc_program_verify(emitter->program, meter);
    if (status)
        stc_program_clear(emitter->program);
    return status;
}
