#include "pipe/executor/instruction.h"

#include "model/batch.h"

#include <stdio.h>
#include <string.h>

static const stc_buffer_slice *slice_of(const stc_instruction_context *t, int i) {
    return &t->own->arguments.items[t->instruction->first_argument + i];
}

static char *address_of(const stc_instruction_context *t, int i) {
    return stc_executor_address(t->executor, slice_of(t, i));
}

static char *pack_of(const stc_instruction_context *t, int i) {
    char *packs = t->executor->spaces[STC_SPACE_PREPACKED].data;
    return slice_of(t, i)->prepacked && packs ? packs + slice_of(t, i)->prepacked_offset : NULL;
}

static void copy(const stc_instruction_context *t, void *to, const void *from, int64_t bytes) {
    t->executor->device->backend->copy(t->executor->device, to, from, bytes);
}

// ---- Executables ----

static stc_status run_executable(const stc_instruction_context *t, bool capture_only) {
    stc_executor *executor = t->executor;
    const stc_instruction *instruction = t->instruction;
    for (int i = 0; i < instruction->argument_count; i++) {
        executor->arguments[slice_of(t, i)->argument] = address_of(t, i);
        executor->packs[slice_of(t, i)->argument] = pack_of(t, i);
        executor->fresh_arguments[slice_of(t, i)->argument] = slice_of(t, i)->fresh;
    }
    stc_frame frame = {
        .arguments = executor->arguments,
        .prepacked = executor->packs,
        .fresh = executor->fresh_arguments,
        .workspace = executor->spaces[STC_SPACE_WORKSPACE].data,
        .checkpointing = instruction->checkpointing,
        .recomputing = instruction->recomputing,
        .half = stc_half_of(instruction->opcode),
        .replays = &executor->replays,
        .launching = instruction->launching,
        .capture_only = capture_only,
    };
    if (instruction->opcode == STC_DO_RUN)
        return stc_executable_run(&t->part.compiled->executables[instruction->subject],
                                  instruction->phase, executor->device, &frame);
    return stc_executable_run(stc_auxiliary_find(&executor->auxiliaries, instruction->subject),
                              STC_PHASE_FORWARD, executor->device, &frame);
}

static void fire_hook(const stc_instruction_context *t) {
    stc_hook_event event = {.rank = t->executor->rank,
                            .layer = t->instruction->subject,
                            .backward = t->instruction->phase != STC_PHASE_FORWARD,
                            .first_row = t->part.first_row};
    if (t->instruction->hooked && t->invocation->hook.fire && !atomic_load(&t->executor->abandoned))
        t->invocation->hook.fire(t->invocation->hook.context, &event);
}

static void renew_pack(const stc_instruction_context *t) {
    stc_device *device = t->executor->device;
    stc_parameter parameter = {t->instruction->subject};
    stc_tensor weight = {stc_model_parameter(t->invocation->model, parameter)->type,
                         address_of(t, 0)};
    device->backend->prepack(device, &weight, pack_of(t, 0));
}

// ---- Between the host and the device ----

static const stc_logical_buffer *buffer_of(const stc_instruction_context *t) {
    return &t->part.compiled->signature.buffers.items[t->instruction->subject];
}

static bool is_staged(const stc_instruction_context *t) {
    return t->instruction->argument_count > 1;
}

static void feed(const stc_instruction_context *t) {
    const char *name = buffer_of(t)->tensor;
    stc_copy_micro_batch(stc_batch_find(t->invocation->batch, name), t->part.first_row,
                         stc_batch_find(t->part.compiled->shapes, name)->type,
                         address_of(t, is_staged(t)));
    if (is_staged(t))
        copy(t, address_of(t, 0), address_of(t, 1), buffer_of(t)->bytes);
}

void stc_instruction_copy_result(const stc_instruction_context *turn) {
    const stc_logical_buffer *buffer = buffer_of(turn);
    if (buffer->bytes)
        memcpy((char *)turn->invocation->results[buffer->result].data +
                   buffer->bytes / turn->part.compiled->rows * turn->part.first_row,
               address_of(turn, is_staged(turn)), (size_t)buffer->bytes);
}

static void drain(const stc_instruction_context *t) {
    if (is_staged(t))
        copy(t, address_of(t, 1), address_of(t, 0), buffer_of(t)->bytes);
    else
        stc_instruction_copy_result(t);
}

static void ship(const stc_instruction_context *t) {
    stc_device *device = t->executor->device;
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_event *event = accelerator->borrow(device);
    t->executor->async_copies[t->instruction->transfer] = event;
    accelerator->record(device, STC_STREAM_COMPUTE, event);
    accelerator->await(device, STC_STREAM_HOST, event);
    accelerator->copy(device, STC_STREAM_HOST, address_of(t, 1), address_of(t, 0),
                      slice_of(t, 0)->bytes);
    accelerator->record(device, STC_STREAM_HOST, event);
}

static void land(const stc_instruction_context *t) {
    stc_device *device = t->executor->device;
    stc_event *event = t->executor->async_copies[t->instruction->transfer];
    device->backend->accelerator->await(device, STC_STREAM_COMPUTE, event);
    device->backend->accelerator->give_back(device, event);
}

// ---- The timeline ----

static void stamp(const stc_instruction_context *t, bool ending) {
    stc_device *device = t->executor->device;
    if (t->invocation->timed && t->instruction->span >= 0) {
        stc_interval *time = &t->executor->times[t->instruction->span];
        device->backend->stamp(device, ending ? &time->end : &time->start);
    }
}

static void annotate(const stc_instruction_context *t, bool ending) {
    stc_device *device = t->executor->device;
    if (!device->backend->accelerator)
        return;
    const stc_span *span = &t->own->spans.items[t->instruction->span];
    char name[48];
    if (span->stage < 0)
        snprintf(name, sizeof name, "%s", stc_span_kind_name(span->kind));
    else
        snprintf(name, sizeof name, "%d%s%d", span->stage, stc_span_kind_name(span->kind),
                 span->micro_batch);
    device->backend->accelerator->annotate(device, ending ? NULL : name);
}

// ---- Between ranks ----

static const stc_label *label_of(const stc_instruction_context *t) {
    static const stc_label forward = {STC_POINT_TO_POINT, STC_U8, "a transfer of activations"},
                           backward = {STC_POINT_TO_POINT, STC_U8, "a transfer of gradients"},
                           other = {STC_POINT_TO_POINT, STC_U8, "a transfer between stages"};
    if (t->instruction->stage < 0)
        return &other;
    stc_span_kind kind = t->own->spans.items[t->instruction->span].kind;
    return kind == STC_SPAN_SEND_FORWARD || kind == STC_SPAN_RECEIVE_FORWARD ? &forward : &backward;
}

static stc_status post(const stc_instruction_context *t) {
    const stc_group *pipeline = t->executor->mesh.pipeline;
    stc_device *device = t->executor->device;
    stc_p2p_op *p2p_op = &t->executor->p2p_ops[t->instruction->transfer];
    p2p_op->transfer = (stc_transfer){
        .peer = stc_group_member(pipeline, t->instruction->peer),
        .sending = t->instruction->opcode == STC_DO_SEND,
        .data = address_of(t, 0),
        .bytes = t->part.compiled ? buffer_of(t)->bytes : slice_of(t, 0)->bytes,
    };
    p2p_op->exchange = (stc_exchange){.channel = pipeline->channel,
                                      .label = *label_of(t),
                                      .transfers = &p2p_op->transfer,
                                      .count = 1,
                                      .device = device->backend->accelerator ? device : NULL};
    stamp(t, false);
    return stc_group_start(pipeline, &p2p_op->exchange);
}

stc_status stc_instruction_execute(const stc_instruction_context *turn) {
    const stc_instruction *instruction = turn->instruction;
    switch (instruction->opcode) {
    case STC_DO_RUN:
        stamp(turn, false);
        STC_TRY(run_executable(turn, false));
        stamp(turn, true);
        fire_hook(turn);
        break;
    case STC_DO_CALL:
        return run_executable(turn, false);
    case STC_DO_START:
        stamp(turn, false);
        return run_executable(turn, false);
    case STC_DO_FINISH:
        STC_TRY(run_executable(turn, false));
        stamp(turn, true);
        break;
    case STC_DO_H2D:
        feed(turn);
        break;
    case STC_DO_D2H:
        drain(turn);
        break;
    case STC_DO_SEND:
    case STC_DO_RECEIVE:
        return post(turn);
    case STC_DO_WAIT:
        STC_TRY(stc_group_wait(turn->executor->mesh.pipeline,
                               &turn->executor->p2p_ops[instruction->transfer].exchange));
        stamp(turn, true);
        break;
    case STC_DO_PREPACK:
        renew_pack(turn);
        break;
    case STC_DO_CLEAR:
        copy(turn, address_of(turn, 0), NULL, slice_of(turn, 0)->bytes);
        break;
    case STC_DO_COPY:
        copy(turn, address_of(turn, 1), address_of(turn, 0), slice_of(turn, 0)->bytes);
        break;
    case STC_DO_ASYNC_COPY:
        ship(turn);
        break;
    case STC_DO_WAIT_COPY:
        land(turn);
        break;
    case STC_DO_BEGIN:
    case STC_DO_END:
        annotate(turn, instruction->opcode == STC_DO_END);
        stamp(turn, instruction->opcode == STC_DO_END);
        break;
    }
    return STC_OK;
}

// Among gathers that run, a frozen unit's holds its place in the order of prefetching. So the
// timeline shows it, as taking no time.
void stc_instruction_skip(const stc_instruction_context *turn) {
    stc_opcode opcode = turn->instruction->opcode;
    if (turn->instruction->condition == STC_IF_WRITTEN && turn->executor->updated &&
        (opcode == STC_DO_START || opcode == STC_DO_FINISH))
        stamp(turn, opcode == STC_DO_FINISH);
}

stc_status stc_instruction_capture(const stc_instruction_context *turn) {
    return stc_runs_executable(turn->instruction->opcode) ? run_executable(turn, true) : STC_OK;
}
