#include "program/emitter.h"

#include "base/integer.h"
#include "base/memory.h"
#include "program/captures.h"
#include "program/overlap.h"
#include "program/verify.h"

stc_status stc_emitter_start(stc_emitter *emitter, const stc_emitter_options *options,
                             stc_program *out_program) {
    int ranks = options->ranks;
    *out_program = (stc_program){.same_bits = true};
    *emitter = (stc_emitter){.options = *options, .program = out_program};
    out_program->ranks = STC_NEW(&out_program->heap, stc_rank_program, ranks);
    emitter->allocations = stc_heap_allocate(&emitter->heap, ranks, sizeof *emitter->allocations);
    if (!out_program->ranks || !emitter->allocations)
        return stc_out_of_memory();
    out_program->rank_count = ranks;
    return STC_OK;
}

static stc_buffer_slice allocate(stc_emitter *emitter, int rank, bool host, bool best_fit,
                                 int64_t bytes) {
    stc_lifetimes *allocations = &emitter->allocations[rank][host];
    int now = emitter->program->ranks[rank].instructions.count;
    STC_PUSH(&emitter->heap, allocations,
             (stc_lifetime){.bytes = bytes, .first = now, .last = now, .best_fit = best_fit});
    return (stc_buffer_slice){.space =
                                  host ? STC_SPACE_OFFLOADED_ACTIVATIONS : STC_SPACE_ACTIVATIONS,
                              .bytes = bytes,
                              .allocation = allocations->count};
}

stc_buffer_slice stc_emit_allocation(stc_emitter *emitter, int rank, int64_t bytes) {
    return allocate(emitter, rank, false, false, bytes);
}

stc_buffer_slice stc_emit_unit_allocation(stc_emitter *emitter, int rank, int64_t bytes) {
    return allocate(emitter, rank, false, true, bytes);
}

// Keeps an argument's allocation from being reused until `slack` instructions after the next.
static void keep(stc_emitter *emitter, int rank, stc_buffer_slice slice, int slack) {
    if (!slice.allocation)
        return;
    stc_lifetime *allocation =
        &emitter->allocations[rank][stc_space_is_host(slice.space)].items[slice.allocation - 1];
    allocation->last =
        (int)stc_max(allocation->last, emitter->program->ranks[rank].instructions.count + slack);
}

void stc_emit_argument(stc_emitter *emitter, int rank, stc_buffer_slice slice, bool writes) {
    slice.writes = writes;
    keep(emitter, rank, slice, 0);
    STC_PUSH(&emitter->program->heap, &emitter->program->ranks[rank].arguments, slice);
}

void stc_emit(stc_emitter *emitter, int rank, stc_instruction instruction) {
    stc_rank_program *own = &emitter->program->ranks[rank];
    const stc_instruction *last =
        own->instructions.count ? &own->instructions.items[own->instructions.count - 1] : NULL;
    instruction.first_argument = last ? last->first_argument + last->argument_count : 0;
    instruction.argument_count = own->arguments.count - instruction.first_argument;
    STC_PUSH(&emitter->program->heap, &own->instructions, instruction);
}

void stc_emit_needs(stc_emitter *emitter, int rank, int arguments, stc_workspace workspace) {
    stc_needs needs = {.arguments = arguments};
    needs.bytes[STC_SPACE_WORKSPACE] = stc_workspace_bytes(workspace, emitter->options.workers);
    stc_needs_cover(&emitter->program->ranks[rank].needs, &needs);
}

int stc_emit_span(stc_emitter *emitter, int rank, stc_span_kind kind,
                  const stc_instruction *about) {
    stc_rank_program *own = &emitter->program->ranks[rank];
    stc_span span = {
        .kind = kind,
        .rank = rank,
        .stage = about->stage,
        .micro_batch = about->micro_batch,
        .peer = stc_span_is_transfer(kind) ? about->peer : -1,
        .unit = -1,
        .layer = -1,
        .last_layer = -1,
    };
    STC_PUSH(&emitter->program->heap, &own->spans, span);
    return own->needs.spans++;
}

void stc_emit_copy(stc_emitter *emitter, int rank, stc_instruction about, stc_buffer_slice from,
                   stc_buffer_slice to) {
    about.opcode = STC_DO_COPY;
    if (emitter->options.accelerated)
        keep(emitter, rank, stc_space_is_host(to.space) ? from : to, 2 * STC_OVERLAP_SLACK);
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

static stc_work_handle emit_opener(stc_emitter *emitter, int rank, stc_instruction instruction) {
    stc_emit(emitter, rank, instruction);
    return (stc_work_handle){
        rank, emitter->program->heap.failed ? 0 : emitter->program->ranks[rank].instructions.count};
}

static stc_work_handle emit_auxiliary(stc_emitter *emitter, int rank, stc_instruction about,
                                      const stc_buffer_slice *arguments) {
    const stc_executable *executable =
        stc_auxiliary_find(emitter->options.auxiliaries, about.subject);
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
    return emit_opener(emitter, rank, about);
}

void stc_emit_call(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                   const stc_buffer_slice *arguments) {
    about.opcode = STC_DO_CALL;
    about.subject = auxiliary;
    emit_auxiliary(emitter, rank, about, arguments);
}

stc_work_handle stc_emit_start(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                               const stc_buffer_slice *arguments) {
    about.opcode = STC_DO_START;
    about.subject = auxiliary;
    return emit_auxiliary(emitter, rank, about, arguments);
}

stc_work_handle stc_emit_transfer(stc_emitter *emitter, int rank, stc_instruction instruction,
                                  stc_buffer_slice slice) {
    instruction.transfer = emitter->program->ranks[rank].needs.transfers++;
    stc_emit_argument(emitter, rank, slice, instruction.opcode == STC_DO_RECEIVE);
    return emit_opener(emitter, rank, instruction);
}

void stc_emit_wait(stc_emitter *emitter, stc_work_handle *handle) {
    if (!handle->instruction)
        return;
    const stc_rank_program *own = &emitter->program->ranks[handle->rank];
    stc_instruction closer = own->instructions.items[handle->instruction - 1];
    for (int i = 0; i < closer.argument_count; i++) {
        stc_buffer_slice slice = own->arguments.items[closer.first_argument + i];
        stc_emit_argument(emitter, handle->rank, slice, slice.writes);
    }
    closer.opcode = closer.opcode == STC_DO_START ? STC_DO_FINISH : STC_DO_WAIT;
    closer.opener = handle->instruction - 1;
    stc_emit(emitter, handle->rank, closer);
    handle->instruction = 0;
}

// The activations start with one scratch block for all of the rank's layers. The allocations
// follow.
static stc_status place_allocations(stc_rank_program *own, const stc_lifetimes *allocations,
                                    stc_reuse reuse) {
    int64_t *bytes = own->needs.bytes;
    for (int i = 0; i < own->arguments.count; i++) {
        const stc_buffer_slice *slice = &own->arguments.items[i];
        if (!slice->allocation)
            bytes[slice->space] = stc_max(bytes[slice->space], slice->offset + slice->bytes);
    }
    int64_t scratch = stc_round_up(bytes[STC_SPACE_ACTIVATIONS], STC_ALIGNMENT);
    STC_TRY(stc_arena_recycle(allocations[0].items, allocations[0].count, reuse,
                              &bytes[STC_SPACE_ACTIVATIONS]));
    STC_TRY(stc_arena_recycle(allocations[1].items, allocations[1].count, reuse,
                              &bytes[STC_SPACE_OFFLOADED_ACTIVATIONS]));
    bytes[STC_SPACE_ACTIVATIONS] = stc_size_add(bytes[STC_SPACE_ACTIVATIONS], scratch);
    STC_REQUIRE(stc_needs_bytes(&own->needs, false) + stc_needs_bytes(&own->needs, true) <
                    STC_TOO_MANY,
                "the run needs more memory than any machine has");
    for (int i = 0; i < own->arguments.count; i++) {
        stc_buffer_slice *slice = &own->arguments.items[i];
        bool host = stc_space_is_host(slice->space);
        if (slice->allocation)
            slice->offset +=
                (host ? 0 : scratch) + allocations[host].items[slice->allocation - 1].offset;
    }
    return STC_OK;
}

static stc_status finish(stc_emitter *emitter) {
    STC_TRY(stc_heap_status(&emitter->heap));
    STC_TRY(stc_heap_status(&emitter->program->heap));
    for (int rank = 0; rank < emitter->program->rank_count; rank++) {
        stc_rank_program *own = &emitter->program->ranks[rank];
        STC_TRY(
            place_allocations(own, emitter->allocations[rank],
                              emitter->options.accelerated ? STC_REUSE_LOWEST : STC_REUSE_LATEST));
        if (emitter->options.accelerated) {
            STC_TRY(stc_overlap_copies(own, &emitter->program->heap, &emitter->heap));
            STC_TRY(stc_choose_captures(own, &emitter->program->heap, &emitter->heap));
        }
    }
    return stc_program_verify(emitter->program);
}

stc_status stc_emitter_end(stc_emitter *emitter, stc_status status) {
    if (!status)
        status = finish(emitter);
    stc_heap_clear(&emitter->heap);
    if (status)
        stc_program_clear(emitter->program);
    return status;
}
