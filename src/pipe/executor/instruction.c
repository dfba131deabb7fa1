#include "pipe/executor/instruction.h"

#include "pipe/executor/anomaly_log.h"

#include <stdio.h>
#include <string.h>

static const stc_buffer_slice *slice_of(const stc_instruction_context *c, int i) {
    return &c->at.section->arguments[c->instruction->first_argument + i];
}

static char *address_in(const stc_block *space, int64_t offset) {
    return space->data ? (char *)space->data + offset : NULL;
}

static char *address_of(const stc_instruction_context *c, int i) {
    const stc_buffer_slice *slice = slice_of(c, i);
    return address_in(&c->executor->spaces[slice->space], stc_offset_at(&c->at, slice));
}

static char *prepacked_of(const stc_executor *executor, const stc_buffer_slice *slice) {
    return slice->prepacked
               ? address_in(&executor->spaces[STC_SPACE_PREPACKED], slice->prepacked_offset)
               : NULL;
}

static void copy(const stc_instruction_context *c, void *to, const void *from, int64_t bytes) {
    c->executor->device->backend->copy(c->executor->device, to, from, bytes);
}

// ---- Executables ----

// The executor spends most of its own time here, so all that the loop needs is read before it.
static void bind_arguments(const stc_instruction_context *c) {
    const stc_executor *executor = c->executor;
    void **arguments = executor->arguments, **prepacked = executor->prepacked;
    bool *uninitialized = executor->uninitialized;
    int count = c->instruction->argument_count;
    for (const stc_buffer_slice *slice = count ? slice_of(c, 0) : NULL; count--; slice++) {
        int argument = slice->argument;
        arguments[argument] =
            address_in(&executor->spaces[slice->space], stc_offset_at(&c->at, slice));
        prepacked[argument] = prepacked_of(executor, slice);
        uninitialized[argument] = slice->uninitialized;
    }
}

static int64_t count_ignored(const void *context, int argument) {
    const stc_instruction_context *c = context;
    const stc_compiled_model *compiled = c->micro_batch.compiled;
    const stc_layer_signature *layer = &compiled->signature.layers[c->instruction->subject];
    const stc_logical_buffer *buffer =
        stc_buffer_of(&compiled->signature, &layer->arguments.items[argument]);
    if (!buffer || buffer->kind != STC_BUFFER_BATCH)
        return 0;
    return stc_count_ignored(compiled, c->invocation->batch, c->micro_batch.part, buffer->tensor);
}

// Its span is the one for its place among the phase's collectives, of which a rerun may skip some.
// One without bytes waits for nobody on a GPU, and is not shown.
static void stamp_collective(const stc_instruction_context *c, const stc_step *step, bool ending) {
    const stc_instruction *run = c->instruction;
    const stc_executable *executable = &c->micro_batch.compiled->executables[run->subject];
    stc_time_range *times = stc_executor_times(c->executor, c->invocation);
    int place = 0;
    for (const stc_step *before = executable->steps + executable->start[run->phase]; before < step;
         before++)
        place += stc_collective_of(before) != NULL;
    if (!times || place >= run->collectives || !stc_type_bytes(stc_collective_of(step)->type))
        return;
    stc_time_range *time = &times[stc_collective_span_number(&c->at) + place];
    c->executor->device->backend->stamp(c->executor->device, ending ? &time->end : &time->start);
}

static void note_collective(const void *context, const stc_step *step, bool ending) {
    const stc_instruction_context *c = context;
    const stc_exchange_attributes *collective = stc_collective_of(step);
    if (!collective)
        return;
    stc_executor *executor = c->executor;
    atomic_store_explicit(&executor->current_collective, ending ? NULL : &collective->label,
                          memory_order_release);
    atomic_store_explicit(&executor->progress, atomic_load(&executor->progress) + 1,
                          memory_order_release);
    if (c->invocation->timed)
        stamp_collective(c, step, ending);
}

// The host looks at what each kernel has written, so none is replayed from a capture.
static stc_status run_inspected(const stc_instruction_context *c, stc_frame *frame) {
    frame->launching = STC_LAUNCH_AGAIN;
    frame->after_step = stc_inspect_step;
    STC_TRY(stc_executable_run(&c->micro_batch.compiled->executables[c->instruction->subject],
                               c->instruction->phase, c->executor->device, frame));
    return stc_inspect_output_copies(c);
}

static stc_status run_executable(const stc_instruction_context *c, bool capture_only) {
    stc_executor *executor = c->executor;
    const stc_instruction *instruction = c->instruction;
    bind_arguments(c);
    stc_frame frame = {
        .arguments = executor->arguments,
        .prepacked = executor->prepacked,
        .uninitialized = executor->uninitialized,
        .workspace = executor->spaces[STC_SPACE_WORKSPACE].data,
        .checkpointing = instruction->checkpointing,
        .recomputing = instruction->recomputing,
        .half = stc_half_of(instruction->opcode),
        .rank = &executor->mesh.rank,
        .replays = &executor->replays,
        .launching = stc_launching_at(&c->at),
        .capture_only = capture_only,
        .count_ignored = instruction->opcode == STC_DO_RUN ? count_ignored : NULL,
        .around_host_step = instruction->collectives ? note_collective : NULL,
        .context = c,
    };
    if (instruction->opcode == STC_DO_RUN && c->invocation->anomalies)
        return run_inspected(c, &frame);
    if (instruction->opcode == STC_DO_RUN)
        return stc_executable_run(&c->micro_batch.compiled->executables[instruction->subject],
                                  instruction->phase, executor->device, &frame);
    return stc_executable_run(stc_auxiliary_find(&executor->auxiliaries, instruction->subject),
                              STC_PHASE_FORWARD, executor->device, &frame);
}

static void fire_hook(const stc_instruction_context *c) {
    stc_hook_event event = {.rank = c->executor->rank,
                            .layer = c->instruction->subject,
                            .backward = c->instruction->phase != STC_PHASE_FORWARD,
                            .first_row = c->micro_batch.part.first_row};
    if (c->instruction->hooked && c->invocation->hook.fire && stc_real_rows(c->micro_batch) &&
        !atomic_load(&c->executor->abandoned))
        c->invocation->hook.fire(c->invocation->hook.context, &event);
}

// Only this thread writes the count, so it needs no locked addition.
static void count_layer_work(const stc_instruction_context *c) {
    _Atomic uint64_t *work = &c->executor->layer_work;
    if (stc_real_rows(c->micro_batch))
        atomic_store_explicit(work, atomic_load(work) + stc_layer_work(c->instruction),
                              memory_order_relaxed);
}

static void prepack(const stc_instruction_context *c) {
    stc_device *device = c->executor->device;
    stc_parameter parameter = {c->instruction->subject};
    stc_tensor weight = {stc_local_type(stc_model_parameter(c->model, parameter),
                                        c->executor->placement->options.compiled.partitioning),
                         address_of(c, 0)};
    device->backend->prepack(device, &weight, prepacked_of(c->executor, slice_of(c, 0)));
}

// ---- Between the host and the device ----

static const stc_logical_buffer *buffer_of(const stc_instruction_context *c) {
    return &c->micro_batch.compiled->signature.buffers.items[c->instruction->subject];
}

static bool is_staged(const stc_instruction_context *c) {
    return c->instruction->argument_count > 1;
}

static void copy_input(const stc_instruction_context *c) {
    stc_copy_batch_input(c->micro_batch.compiled, c->invocation->batch, c->micro_batch.part,
                         buffer_of(c)->tensor, address_of(c, is_staged(c)));
    if (is_staged(c))
        copy(c, address_of(c, 0), address_of(c, 1), buffer_of(c)->bytes);
}

void stc_instruction_copy_result(const stc_instruction_context *c) {
    const stc_logical_buffer *buffer = buffer_of(c);
    const stc_mesh *mesh = &c->executor->mesh;
    int64_t row_bytes = buffer->bytes / c->micro_batch.compiled->rows;
    int64_t bytes = row_bytes * stc_real_rows(c->micro_batch);
    if (bytes && !mesh->context->rank && !mesh->tensor->rank) // the others have the same
        memcpy((char *)c->invocation->results[buffer->result].data +
                   row_bytes * c->micro_batch.part.first_row,
               address_of(c, is_staged(c)), (size_t)bytes);
}

static void copy_output(const stc_instruction_context *c) {
    if (is_staged(c))
        copy(c, address_of(c, 1), address_of(c, 0), buffer_of(c)->bytes);
    else
        stc_instruction_copy_result(c);
}

static void start_async_copy(const stc_instruction_context *c) {
    stc_device *device = c->executor->device;
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_event *event = accelerator->borrow(device);
    c->executor->async_copies[c->instruction->handle] = event;
    accelerator->record(device, STC_STREAM_COMPUTE, event);
    accelerator->await(device, STC_STREAM_HOST, event);
    accelerator->copy(device, STC_STREAM_HOST, address_of(c, 1), address_of(c, 0),
                      slice_of(c, 0)->bytes);
    accelerator->record(device, STC_STREAM_HOST, event);
}

static void wait_for_async_copy(const stc_instruction_context *c) {
    stc_device *device = c->executor->device;
    stc_event *event = c->executor->async_copies[c->instruction->handle];
    device->backend->accelerator->await(device, STC_STREAM_COMPUTE, event);
    device->backend->accelerator->give_back(device, event);
}

// ---- The timeline ----

static void stamp(const stc_instruction_context *c, bool ending) {
    stc_device *device = c->executor->device;
    stc_time_range *times =
        c->invocation->timed ? stc_executor_times(c->executor, c->invocation) : NULL;
    if (times && c->instruction->span >= 0) {
        stc_time_range *time = &times[stc_span_number(&c->at)];
        device->backend->stamp(device, ending ? &time->end : &time->start);
    }
}

static void annotate(const stc_instruction_context *c, bool ending) {
    stc_device *device = c->executor->device;
    if (!device->backend->accelerator)
        return;
    const char *kind = stc_span_kind_name(c->instruction->label.kind);
    char name[48];
    if (c->instruction->stage < 0)
        snprintf(name, sizeof name, "%s", kind);
    else
        snprintf(name, sizeof name, "%d%s%d", c->instruction->stage, kind,
                 stc_micro_batch_number(&c->at));
    device->backend->accelerator->annotate(device, ending ? NULL : name);
}

// ---- Between ranks ----

static const stc_label *label_of(const stc_instruction_context *c) {
    static const stc_label forward = {STC_POINT_TO_POINT, STC_U8, "a transfer of activations"},
                           backward = {STC_POINT_TO_POINT, STC_U8, "a transfer of gradients"},
                           other = {STC_POINT_TO_POINT, STC_U8, "a transfer between stages"};
    if (c->instruction->stage < 0)
        return &other;
    stc_span_kind kind = c->instruction->label.kind;
    return kind == STC_SPAN_SEND_FORWARD || kind == STC_SPAN_RECEIVE_FORWARD ? &forward : &backward;
}

// Whether a receive stays in flight to the end of the next action, and that has collectives.
static bool is_early_receive(const stc_instruction_context *c) {
    if (c->instruction->opcode != STC_DO_RECEIVE || c->instruction->in_update)
        return false;
    bool has_replicas = c->executor->mesh.replicas->size > 1, communicates = false;
    for (stc_cursor at = c->at; stc_next_instruction(&at);) {
        const stc_instruction *next = stc_stored_instruction(&at);
        if (next->opcode == STC_DO_WAIT && next->handle == c->instruction->handle)
            return false;
        if (next->opcode == STC_DO_END && next->label.kind != STC_SPAN_RECOMPUTE)
            break;
        if (next->opcode == STC_DO_RUN || (next->opcode == STC_DO_START && has_replicas))
            communicates |= next->collective_axes != 0;
    }
    return communicates;
}

static stc_status post_transfer(const stc_instruction_context *c) {
    const stc_group *pipeline = c->executor->mesh.pipeline;
    stc_device *device = c->executor->device;
    stc_p2p_op *p2p_op = &c->executor->p2p_ops[c->instruction->handle];
    p2p_op->transfer = (stc_transfer){
        .peer = stc_group_member(pipeline, c->instruction->peer),
        .sending = c->instruction->opcode == STC_DO_SEND,
        .data = address_of(c, 0),
        .bytes = c->micro_batch.compiled ? buffer_of(c)->bytes : slice_of(c, 0)->bytes,
    };
    p2p_op->exchange = (stc_exchange){.channel = pipeline->channel,
                                      .label = *label_of(c),
                                      .transfers = &p2p_op->transfer,
                                      .count = 1,
                                      .device = device->backend->accelerator ? device : NULL};
    stamp(c, false);
    if (!pipeline->start_as || !is_early_receive(c))
        return stc_group_start(pipeline, &p2p_op->exchange);
    return stc_group_start_as(pipeline, &p2p_op->exchange,
                              c->invocation->program->skips_ranks ? STC_EXCHANGE_EARLY_RECEIVE
                                                                  : STC_EXCHANGE_UNORDERED_RECEIVE);
}

stc_status stc_instruction_execute(const stc_instruction_context *c) {
    const stc_instruction *instruction = c->instruction;
    switch (instruction->opcode) {
    case STC_DO_RUN:
        stamp(c, false);
        STC_TRY(run_executable(c, false));
        stamp(c, true);
        count_layer_work(c);
        fire_hook(c);
        break;
    case STC_DO_CALL:
        return run_executable(c, false);
    case STC_DO_START:
        stamp(c, false);
        return run_executable(c, false);
    case STC_DO_FINISH:
        STC_TRY(run_executable(c, false));
        stamp(c, true);
        break;
    case STC_DO_H2D:
        copy_input(c);
        break;
    case STC_DO_D2H:
        copy_output(c);
        break;
    case STC_DO_SEND:
    case STC_DO_RECEIVE:
        return post_transfer(c);
    case STC_DO_WAIT:
        STC_TRY(stc_group_wait(c->executor->mesh.pipeline,
                               &c->executor->p2p_ops[instruction->handle].exchange));
        stamp(c, true);
        break;
    case STC_DO_PREPACK:
        prepack(c);
        break;
    case STC_DO_CLEAR:
        copy(c, address_of(c, 0), NULL, slice_of(c, 0)->bytes);
        break;
    case STC_DO_COPY:
        copy(c, address_of(c, 1), address_of(c, 0), slice_of(c, 0)->bytes);
        break;
    case STC_DO_ASYNC_COPY:
        start_async_copy(c);
        break;
    case STC_DO_WAIT_COPY:
        wait_for_async_copy(c);
        break;
    case STC_DO_BEGIN:
    case STC_DO_END:
        annotate(c, instruction->opcode == STC_DO_END);
        stamp(c, instruction->opcode == STC_DO_END);
        break;
    }
    return STC_OK;
}

// Among gathers that run, a frozen unit's holds its place in the order of prefetching. So the
// timeline shows it, as taking no time.
void stc_instruction_skip(const stc_instruction_context *c) {
    stc_opcode opcode = c->instruction->opcode;
    if (c->instruction->condition == STC_IF_WRITTEN && c->executor->updated &&
        (opcode == STC_DO_START || opcode == STC_DO_FINISH))
        stamp(c, opcode == STC_DO_FINISH);
}

stc_status stc_instruction_capture(const stc_instruction_context *c) {
    return stc_runs_executable(c->instruction->opcode) ? run_executable(c, true) : STC_OK;
}
