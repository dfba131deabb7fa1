#include "pipe/executor.h"

#include "pipe/batch.h"

#include <stdio.h>

stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs) {
    stc_heap *heap = &executor->heap;
    stc_heap_clear(heap);
    executor->scalars = STC_NEW(heap, char, needs->bytes[STC_SPACE_SCALARS]);
    executor->times = STC_NEW(heap, stc_interval, needs->spans);
    executor->parcels = STC_NEW(heap, stc_parcel, needs->transfers);
    executor->arguments = STC_NEW(heap, void *, needs->arguments);
    executor->packs = STC_NEW(heap, void *, needs->arguments);
    STC_TRY(stc_heap_status(heap));
    for (int space = 0; space < STC_SPACE_COUNT; space++)
        STC_TRY(
            stc_device_reserve(executor->device, &executor->spaces[space], needs->bytes[space]));
    return STC_OK;
}

void stc_executor_release(stc_executor *executor) {
    for (int space = 0; space < STC_SPACE_COUNT; space++)
        stc_device_release(executor->device, &executor->spaces[space]);
    stc_heap_clear(&executor->heap);
}

stc_whereabouts stc_instruction_whereabouts(const stc_instruction *instruction,
                                            const stc_job *job) {
    stc_whereabouts out = {"the update"};
    if (instruction->stage < 0)
        return out;
    int used = snprintf(out.text, sizeof out.text, "stage %d, micro-batch %d", instruction->stage,
                        instruction->micro_batch);
    if (instruction->opcode == STC_DO_RUN)
        snprintf(out.text + used, sizeof out.text - (size_t)used, ", %s of layer '%s'",
                 instruction->phase != STC_PHASE_FORWARD ? "backward"
                 : instruction->recomputing              ? "recomputation"
                                                         : "forward",
                 stc_model_layer_name(job->model, instruction->subject));
    return out;
}

// An instruction, with what it refers to.
typedef struct task {
    const stc_job *job;
    const stc_rank_plan *own;
    const stc_instruction *instruction;
    const stc_part *part; // NULL in an update
} task;

static const stc_operand *operand_of(const task *t, int i) {
    return &t->own->operands.items[t->instruction->first_operand + i];
}

static const stc_signal *signal_of(const task *t) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only passes have signals
    return &t->part->recording->wiring.signals.items[t->instruction->subject];
}

static char *pack_address(const stc_executor *executor, const stc_operand *weight) {
    char *packs = executor->spaces[STC_SPACE_PACKS].data;
    return weight->packed && packs ? packs + weight->pack : NULL;
}

static stc_status run_program(const stc_executor *executor, const task *t) {
    const stc_instruction *instruction = t->instruction;
    const stc_program *programs = t->part ? t->part->recording->programs : t->own->programs;
    const stc_program *program = &programs[instruction->subject];
    for (int i = 0; i < instruction->operand_count; i++) {
        const stc_operand *operand = operand_of(t, i);
        executor->arguments[operand->argument] = stc_executor_address(executor, operand);
        executor->packs[operand->argument] = pack_address(executor, operand);
    }
    stc_frame frame = {
        .arguments = executor->arguments,
        .packs = executor->packs,
        .workspace = executor->spaces[STC_SPACE_WORKSPACE].data,
        .workspace_bytes = program->workspace_bytes,
        .checkpointing = instruction->checkpointing,
        .recomputing = instruction->recomputing,
    };
    return stc_program_run(program, instruction->phase, executor->device, &frame);
}

static void feed(const stc_executor *executor, const task *t) {
    stc_batch_copy_part(stc_batch_find(t->job->batch, signal_of(t)->tensor), t->part->first_row,
                        t->part->recording->rows, executor->device,
                        stc_executor_address(executor, operand_of(t, 0)));
}

static void drain(const stc_executor *executor, const task *t) {
    const stc_signal *signal = signal_of(t);
    int64_t offset = signal->bytes / t->part->recording->rows * t->part->first_row;
    if (signal->bytes)
        executor->device->backend->copy(
            executor->device, (char *)t->job->results[signal->result].data + offset,
            stc_executor_address(executor, operand_of(t, 0)), signal->bytes);
}

static void renew_pack(const stc_executor *executor, const task *t) {
    stc_parameter parameter = {t->instruction->subject};
    stc_tensor weight = {stc_model_parameter(t->job->model, parameter)->type,
                         stc_executor_address(executor, operand_of(t, 0))};
    executor->device->backend->pack(executor->device, &weight,
                                    pack_address(executor, operand_of(t, 0)));
}

static void stamp(const stc_executor *executor, const task *t, bool ending) {
    if (t->job->timed && t->instruction->span >= 0) {
        stc_interval *time = &executor->times[t->instruction->span];
        executor->device->backend->stamp(executor->device, ending ? &time->end : &time->start);
    }
}

static stc_status post(const stc_executor *executor, const task *t) {
    static const stc_label label = {STC_POINT_TO_POINT, STC_U8, "a transfer between stages"};
    stc_parcel *parcel = &executor->parcels[t->instruction->transfer];
    parcel->transfer = (stc_transfer){
        .peer = t->instruction->peer,
        .sending = t->instruction->opcode == STC_DO_SEND,
        .data = stc_executor_address(executor, operand_of(t, 0)),
        .bytes = t->part ? signal_of(t)->bytes : operand_of(t, 0)->bytes,
    };
    parcel->exchange = (stc_exchange){.label = label, .transfers = &parcel->transfer, .count = 1};
    stamp(executor, t, false);
    return executor->transport->start(executor->transport, &parcel->exchange);
}

static stc_status await(const stc_executor *executor, const task *t) {
    stc_exchange *exchange = &executor->parcels[t->instruction->transfer].exchange;
    STC_TRY(executor->transport->wait(executor->transport, exchange, executor->timeout));
    stamp(executor, t, true);
    return STC_OK;
}

static stc_status execute(const stc_executor *executor, const task *t) {
    stc_device *device = executor->device;
    const stc_instruction *instruction = t->instruction;
    switch (instruction->opcode) {
    case STC_DO_RUN:
        return run_program(executor, t);
    case STC_DO_SEND:
    case STC_DO_RECEIVE:
        return post(executor, t);
    case STC_DO_WAIT:
        return await(executor, t);
    case STC_DO_FEED:
        feed(executor, t);
        break;
    case STC_DO_DRAIN:
        drain(executor, t);
        break;
    case STC_DO_PACK:
        if (!executor->packs_are_fresh)
            renew_pack(executor, t);
        break;
    case STC_DO_CLEAR:
        device->backend->copy(device, stc_executor_address(executor, operand_of(t, 0)), NULL,
                              operand_of(t, 0)->bytes);
        break;
    case STC_DO_BEGIN:
    case STC_DO_END:
        stamp(executor, t, instruction->opcode == STC_DO_END);
        break;
    }
    return STC_OK;
}

stc_status stc_executor_run(stc_executor *executor, const stc_job *job) {
    stc_device *device = executor->device;
    stc_transport *transport = executor->transport;
    const stc_rank_plan *own = &job->plan->ranks[executor->rank];
    char *scalars = executor->spaces[STC_SPACE_SCALARS].data;
    int64_t scalar_bytes = own->needs.bytes[STC_SPACE_SCALARS];
    device->backend->copy(device, scalars, job->scalars, scalar_bytes);

    for (int i = 0; i < own->instructions.count; i++) {
        const stc_instruction *instruction = &own->instructions.items[i];
        if (transport->failure(transport))
            return stc_status_copy(transport->failure(transport));
        atomic_store_explicit(&executor->current, instruction, memory_order_release);
        atomic_fetch_add_explicit(&executor->progress, 1, memory_order_relaxed);
        task t = {
            .job = job,
            .own = own,
            .instruction = instruction,
            .part = job->parts
                        ? &job->parts[job->plan->part_of_micro_batch[instruction->micro_batch]]
                        : NULL,
        };
        stc_status status = execute(executor, &t);
        if (status)
            return stc_status_wrap(status, "%s",
                                   stc_instruction_whereabouts(instruction, job).text);
    }

    // Every pass renews all of the rank's packs, and every update outdates them.
    executor->packs_are_fresh = job->parts != NULL;
    device->backend->copy(device, executor->scalars, scalars, scalar_bytes);
    stc_status status = device->backend->synchronize(device);
    atomic_store(&executor->current, NULL);
    return status;
}
