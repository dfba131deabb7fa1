#include "pipe/executor.h"

#include "base/memory.h"
#include "pipe/batch.h"

#include <stdio.h>

stc_status stc_executor_deploy(stc_executor *executor, const stc_deployment *deployment) {
    STC_TRY(stc_mesh_create(executor->world, &deployment->arrangement, &executor->mesh));
    return stc_routines_build(deployment, &executor->mesh, executor->mesh.pipeline->rank,
                              &executor->routines);
}

stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs) {
    stc_heap *heap = &executor->heap;
    stc_heap_clear(heap);
    executor->scalars = STC_NEW(heap, char, needs->bytes[STC_SPACE_SCALARS]);
    executor->times = STC_NEW(heap, stc_interval, needs->spans);
    executor->parcels = STC_NEW(heap, stc_parcel, needs->transfers);
    executor->arguments = STC_NEW(heap, void *, needs->arguments);
    executor->packs = STC_NEW(heap, void *, needs->arguments);
    STC_TRY(stc_heap_status(heap));
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        stc_block *block = &executor->spaces[space];
        STC_TRY(stc_space_is_host(space)
                    ? stc_reserve_on_host(executor->device, block, needs->bytes[space])
                    : stc_device_reserve(executor->device, block, needs->bytes[space]));
    }
    return STC_OK;
}

void stc_executor_release(stc_executor *executor) {
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        if (stc_space_is_host(space))
            stc_release_on_host(executor->device, &executor->spaces[space]);
        else
            stc_device_release(executor->device, &executor->spaces[space]);
    }
    stc_routines_clear(&executor->routines);
    stc_mesh_clear(&executor->mesh);
    stc_heap_clear(&executor->heap);
}

stc_status stc_executor_failure(const stc_executor *executor) {
    stc_transport *transport = executor->world->transport;
    return stc_status_copy(transport->failure(transport));
}

const stc_part *stc_job_part(const stc_job *job, int micro_batch, int replica, int replicas) {
    return &job->parts[job->plan->part_of_micro_batch[micro_batch] * replicas + replica];
}

stc_whereabouts stc_instruction_whereabouts(const stc_instruction *instruction,
                                            const stc_job *job) {
    stc_whereabouts out = {"the update"};
    if (instruction->stage < 0)
        return job->changes_weights ? out : (stc_whereabouts){"the end of a pass"};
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
    const stc_executor *executor;
    const stc_job *job;
    const stc_rank_plan *own;
    const stc_instruction *instruction;
    stc_part part; // empty outside a pass
} task;

static const stc_operand *operand_of(const task *t, int i) {
    return &t->own->operands.items[t->instruction->first_operand + i];
}

static char *address_of(const task *t, int i) {
    return stc_executor_address(t->executor, operand_of(t, i));
}

static char *pack_of(const task *t, int i) {
    char *packs = t->executor->spaces[STC_SPACE_PACKS].data;
    return operand_of(t, i)->packed && packs ? packs + operand_of(t, i)->pack : NULL;
}

static void copy(const task *t, void *to, const void *from, int64_t bytes) {
    t->executor->device->backend->copy(t->executor->device, to, from, bytes);
}

static void stamp(const task *t, bool ending) {
    stc_device *device = t->executor->device;
    if (t->job->timed && t->instruction->span >= 0) {
        stc_interval *time = &t->executor->times[t->instruction->span];
        device->backend->stamp(device, ending ? &time->end : &time->start);
    }
}

static stc_status run_program(const task *t, const stc_program *program, stc_phase phase,
                              stc_half half) {
    const stc_executor *executor = t->executor;
    for (int i = 0; i < t->instruction->operand_count; i++) {
        executor->arguments[operand_of(t, i)->argument] = address_of(t, i);
        executor->packs[operand_of(t, i)->argument] = pack_of(t, i);
    }
    stc_frame frame = {
        .arguments = executor->arguments,
        .packs = executor->packs,
        .workspace = executor->spaces[STC_SPACE_WORKSPACE].data,
        .checkpointing = t->instruction->checkpointing,
        .recomputing = t->instruction->recomputing,
        .half = half,
    };
    return stc_program_run(program, phase, executor->device, &frame);
}

static stc_status call(const task *t, stc_half half) {
    return run_program(t, &t->executor->routines.items[t->instruction->subject].program,
                       STC_PHASE_FORWARD, half);
}

// What only a micro-batch with rows does.
static stc_status execute_on_rows(const task *t, const stc_recording *recording) {
    const stc_instruction *instruction = t->instruction;
    const stc_job *job = t->job;
    if (instruction->opcode == STC_DO_RUN) {
        STC_TRY(run_program(t, &recording->programs[instruction->subject], instruction->phase,
                            STC_WHOLE));
        stc_hook_event event = {t->executor->world->rank, instruction->subject,
                                instruction->phase != STC_PHASE_FORWARD, t->part.first_row};
        if (instruction->hooked && job->hook.fire)
            job->hook.fire(job->hook.context, &event);
        return STC_OK;
    }
    const stc_signal *signal = &recording->wiring.signals.items[instruction->subject];
    if (instruction->opcode == STC_DO_FEED)
        stc_batch_copy_part(stc_batch_find(job->batch, signal->tensor), t->part.first_row,
                            stc_batch_find(recording->shapes, signal->tensor)->type,
                            address_of(t, 0));
    else if (signal->bytes)
        copy(t,
             (char *)job->results[signal->result].data +
                 signal->bytes / recording->rows * t->part.first_row,
             address_of(t, 0), signal->bytes);
    return STC_OK;
}

static void renew_pack(const task *t) {
    stc_device *device = t->executor->device;
    stc_parameter parameter = {t->instruction->subject};
    stc_tensor weight = {stc_model_parameter(t->job->model, parameter)->type, address_of(t, 0)};
    device->backend->pack(device, &weight, pack_of(t, 0));
}

static stc_status post(const task *t) {
    static const stc_label label = {STC_POINT_TO_POINT, STC_U8, "a transfer between stages"};
    const stc_group *pipeline = t->executor->mesh.pipeline;
    const stc_recording *recording = t->part.recording;
    stc_parcel *parcel = &t->executor->parcels[t->instruction->transfer];
    parcel->transfer = (stc_transfer){
        .peer = pipeline->members[t->instruction->peer],
        .sending = t->instruction->opcode == STC_DO_SEND,
        .data = address_of(t, 0),
        .bytes = recording ? recording->wiring.signals.items[t->instruction->subject].bytes
                           : operand_of(t, 0)->bytes,
    };
    parcel->exchange = (stc_exchange){
        .channel = pipeline->channel, .label = label, .transfers = &parcel->transfer, .count = 1};
    stamp(t, false);
    return stc_group_start(pipeline, &parcel->exchange);
}

static stc_status execute(const task *t) {
    const stc_executor *executor = t->executor;
    switch (t->instruction->opcode) {
    case STC_DO_RUN:
    case STC_DO_FEED:
    case STC_DO_DRAIN:
        return t->part.recording ? execute_on_rows(t, t->part.recording) : STC_OK;
    case STC_DO_CALL:
        return call(t, STC_WHOLE);
    case STC_DO_START:
        return call(t, STC_FIRST_HALF);
    case STC_DO_FINISH:
        return call(t, STC_SECOND_HALF);
    case STC_DO_SEND:
    case STC_DO_RECEIVE:
        return post(t);
    case STC_DO_WAIT:
        STC_TRY(stc_group_wait(executor->mesh.pipeline,
                               &executor->parcels[t->instruction->transfer].exchange));
        stamp(t, true);
        break;
    case STC_DO_PACK:
        renew_pack(t);
        break;
    case STC_DO_CLEAR:
        copy(t, address_of(t, 0), NULL, operand_of(t, 0)->bytes);
        break;
    case STC_DO_COPY:
        copy(t, address_of(t, 1), address_of(t, 0), operand_of(t, 0)->bytes);
        break;
    case STC_DO_BEGIN:
    case STC_DO_END:
        stamp(t, t->instruction->opcode == STC_DO_END);
        break;
    }
    return STC_OK;
}

stc_status stc_executor_run(stc_executor *executor, const stc_job *job) {
    const stc_group *replicas = executor->mesh.replicas;
    task t = {
        .executor = executor, .job = job, .own = &job->plan->ranks[executor->mesh.pipeline->rank]};
    char *scalars = executor->spaces[STC_SPACE_SCALARS].data;
    int64_t scalar_bytes = t.own->needs.bytes[STC_SPACE_SCALARS];
    if (scalar_bytes)
        copy(&t, scalars, job->scalars + replicas->rank * job->scalars_stride, scalar_bytes);

    for (int i = 0; i < t.own->instructions.count; i++) {
        const stc_instruction *instruction = t.instruction = &t.own->instructions.items[i];
        t.part = instruction->stage < 0
                     ? (stc_part){0}
                     : *stc_job_part(job, instruction->micro_batch, replicas->rank, replicas->size);
        if (instruction->condition == STC_IF_ROWS
                ? !t.part.recording
                : instruction->condition == STC_IF_STALE && executor->fresh)
            continue;
        STC_TRY(stc_executor_failure(executor));
        atomic_store_explicit(&executor->current, instruction, memory_order_release);
        atomic_fetch_add_explicit(&executor->progress, 1, memory_order_relaxed);
        stc_status status = execute(&t);
        if (status)
            return stc_status_wrap(status, "%s",
                                   stc_instruction_whereabouts(instruction, job).text);
    }

    executor->fresh = job->parts || (executor->fresh && !job->changes_weights);
    copy(&t, executor->scalars, scalars, scalar_bytes);
    stc_status status = executor->device->backend->synchronize(executor->device);
    atomic_store(&executor->current, NULL);
    return status;
}
