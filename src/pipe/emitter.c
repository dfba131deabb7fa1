#include "pipe/emitter.h"

#include "base/integer.h"
#include "base/memory.h"
#include "pipe/verify.h"

stc_status stc_emitter_start(stc_emitter *emitter, int ranks, int threads, stc_plan *out_plan) {
    *out_plan = (stc_plan){.same_bits = true};
    *emitter = (stc_emitter){.plan = out_plan, .threads = threads};
    out_plan->ranks = STC_NEW(&out_plan->heap, stc_rank_plan, ranks);
    emitter->buffers = STC_NEW(&emitter->heap, stc_lifetimes, ranks);
    if (!out_plan->ranks || !emitter->buffers)
        return stc_out_of_memory();
    out_plan->rank_count = ranks;
    return STC_OK;
}

stc_operand stc_emit_buffer(stc_emitter *emitter, int rank, int64_t bytes) {
    stc_lifetimes *buffers = &emitter->buffers[rank];
    int now = emitter->plan->ranks[rank].instructions.count;
    STC_PUSH(&emitter->heap, buffers, (stc_lifetime){.bytes = bytes, .first = now, .last = now});
    return (stc_operand){.space = STC_SPACE_ACTIVATIONS, .bytes = bytes, .buffer = buffers->count};
}

void stc_emit_operand(stc_emitter *emitter, int rank, stc_operand operand, bool writes) {
    stc_rank_plan *own = &emitter->plan->ranks[rank];
    operand.writes = writes;
    if (operand.buffer)
        emitter->buffers[rank].items[operand.buffer - 1].last = own->instructions.count;
    STC_PUSH(&emitter->plan->heap, &own->operands, operand);
}

void stc_emit(stc_emitter *emitter, int rank, stc_instruction instruction) {
    stc_rank_plan *own = &emitter->plan->ranks[rank];
    const stc_instruction *last =
        own->instructions.count ? &own->instructions.items[own->instructions.count - 1] : NULL;
    instruction.first_operand = last ? last->first_operand + last->operand_count : 0;
    instruction.operand_count = own->operands.count - instruction.first_operand;
    STC_PUSH(&emitter->plan->heap, &own->instructions, instruction);
}

void stc_emit_needs(stc_emitter *emitter, int rank, int arguments, int64_t workspace_bytes) {
    stc_needs needs = {.arguments = arguments};
    needs.bytes[STC_SPACE_WORKSPACE] = stc_size_multiply(workspace_bytes, emitter->threads);
    stc_needs_cover(&emitter->plan->ranks[rank].needs, &needs);
}

int stc_emit_span(stc_emitter *emitter, int rank, stc_span_kind kind,
                  const stc_instruction *about) {
    stc_rank_plan *own = &emitter->plan->ranks[rank];
    stc_span span = {
        .kind = kind,
        .rank = rank,
        .stage = about->stage,
        .micro_batch = about->micro_batch,
        .peer = kind >= STC_SPAN_SEND_FORWARD ? about->peer : -1,
    };
    STC_PUSH(&emitter->plan->heap, &own->spans, span);
    return own->needs.spans++;
}

stc_ticket stc_emit_post(stc_emitter *emitter, int rank, stc_instruction instruction,
                         stc_operand operand) {
    stc_rank_plan *own = &emitter->plan->ranks[rank];
    instruction.transfer = own->needs.transfers++;
    stc_emit_operand(emitter, rank, operand, instruction.opcode == STC_DO_RECEIVE);
    stc_emit(emitter, rank, instruction);
    return (stc_ticket){rank, emitter->plan->heap.failed ? 0 : own->instructions.count};
}

void stc_emit_wait(stc_emitter *emitter, stc_ticket *ticket) {
    if (!ticket->instruction)
        return;
    const stc_rank_plan *own = &emitter->plan->ranks[ticket->rank];
    stc_instruction wait = own->instructions.items[ticket->instruction - 1];
    stc_operand operand = own->operands.items[wait.first_operand];
    wait.opcode = STC_DO_WAIT;
    stc_emit_operand(emitter, ticket->rank, operand, operand.writes);
    stc_emit(emitter, ticket->rank, wait);
    ticket->instruction = 0;
}

// The activations start with one scratch block for all of the rank's programs. The buffers follow.
static stc_status place_buffers(stc_rank_plan *own, const stc_lifetimes *buffers) {
    int64_t *bytes = own->needs.bytes;
    for (int i = 0; i < own->operands.count; i++) {
        const stc_operand *operand = &own->operands.items[i];
        if (!operand->buffer)
            bytes[operand->space] =
                stc_max(bytes[operand->space], operand->offset + operand->bytes);
    }
    int64_t scratch = stc_round_up(bytes[STC_SPACE_ACTIVATIONS], STC_ALIGNMENT);
    STC_TRY(stc_arena_recycle(buffers->items, buffers->count, &bytes[STC_SPACE_ACTIVATIONS]));
    bytes[STC_SPACE_ACTIVATIONS] = stc_size_add(bytes[STC_SPACE_ACTIVATIONS], scratch);
    STC_REQUIRE(stc_needs_bytes(&own->needs) < STC_TOO_MANY,
                "the plan needs more memory than any machine has");
    for (int i = 0; i < own->operands.count; i++) {
        stc_operand *operand = &own->operands.items[i];
        if (operand->buffer)
            operand->offset = scratch + buffers->items[operand->buffer - 1].offset;
    }
    return STC_OK;
}

stc_status stc_emitter_finish(stc_emitter *emitter) {
    STC_TRY(stc_heap_status(&emitter->heap));
    STC_TRY(stc_heap_status(&emitter->plan->heap));
    for (int rank = 0; rank < emitter->plan->rank_count; rank++)
        STC_TRY(place_buffers(&emitter->plan->ranks[rank], &emitter->buffers[rank]));
    return stc_plan_verify(emitter->plan);
}
