#include "pipe/executor/executor.h"

#include "base/memory.h"
#include "pipe/executor/instruction.h"

#include <stdio.h>
#include <string.h>

stc_status stc_executor_place(stc_executor *executor, const stc_placement *placement) {
    executor->placement = placement;
    STC_TRY(
        stc_mesh_create(executor->world, stc_mesh_shape_of(&placement->storage), &executor->mesh));
    return stc_compile_auxiliaries(placement, &executor->mesh, executor->mesh.pipeline->rank,
                                   &executor->auxiliaries);
}

// Gradients and moments are read before they are first written. Linux would map its shared page of
// zeros for the read, and fault again for the write, which before version 6.13 also gives up the
// huge page.
static void touch(stc_executor *executor, const stc_block *block) {
    enum { PAGE_BYTES = 4096 };
    for (int64_t at = 0; at < block->bytes; at += PAGE_BYTES) {
        ((char *)block->data)[at] = 0;
        atomic_fetch_add_explicit(&executor->progress, 1, memory_order_relaxed);
    }
}

stc_status stc_executor_reserve(stc_executor *executor, const stc_needs *needs) {
    stc_heap *heap = &executor->heap;
    stc_heap_clear(heap);
    executor->update_time = STC_NEW(heap, stc_time_range, 1);
    executor->p2p_ops = STC_NEW(heap, stc_p2p_op, needs->transfers);
    executor->async_copies = STC_NEW(heap, stc_event *, needs->async_copies);
    executor->arguments = STC_NEW(heap, void *, needs->arguments);
    executor->prepacked = STC_NEW(heap, void *, needs->arguments);
    executor->uninitialized = STC_NEW(heap, bool, needs->arguments);
    STC_TRY(stc_heap_status(heap));
    STC_TRY(
        stc_reserve_on_host(executor->device, &executor->scalars, needs->bytes[STC_SPACE_SCALARS]));
    STC_TRY(stc_reserve_on_host(executor->device, &executor->update_scalars,
                                needs->bytes[STC_SPACE_UPDATE_SCALARS]));
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        stc_block *block = &executor->spaces[space];
        if (needs->bytes[space] <= block->bytes)
            continue;
        stc_replays_clear(&executor->replays, executor->device); // the block moves
        STC_TRY(stc_space_is_host(space)
                    ? stc_reserve_on_host(executor->device, block, needs->bytes[space])
                    : stc_device_reserve(executor->device, block, needs->bytes[space]));
        if (!executor->device->backend->accelerator &&
            (space == STC_SPACE_GRADIENTS || space == STC_SPACE_OPTIMIZER_STATES))
            touch(executor, block);
    }
    return STC_OK;
}

int64_t stc_executor_host_bytes(const stc_needs *needs) {
    return needs->transfers * (int64_t)sizeof(stc_p2p_op) +
           needs->async_copies * (int64_t)sizeof(stc_event *) +
           needs->arguments * (int64_t)(2 * sizeof(void *) + sizeof(bool)) +
           needs->bytes[STC_SPACE_SCALARS] + needs->bytes[STC_SPACE_UPDATE_SCALARS];
}

void stc_executor_release(stc_executor *executor) {
    stc_replays_clear(&executor->replays, executor->device);
    stc_release_on_host(executor->device, &executor->scalars);
    stc_release_on_host(executor->device, &executor->update_scalars);
    stc_release_on_host(executor->device, &executor->inspection);
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++) {
        if (stc_space_is_host(space))
            stc_release_on_host(executor->device, &executor->spaces[space]);
        else
            stc_device_release(executor->device, &executor->spaces[space]);
    }
    stc_auxiliaries_clear(&executor->auxiliaries);
    stc_mesh_clear(&executor->mesh);
    stc_free(executor->times);
    executor->times = NULL;
    stc_heap_clear(&executor->heap);
}

stc_status stc_executor_failure(const stc_executor *executor) {
    if (atomic_load(&executor->abandoned))
        return stc_fail(STC_TIMED_OUT, "the rank was abandoned");
    stc_transport *transport = executor->world->transport;
    stc_status failure = transport->failure(transport);
    return failure ? stc_status_copy(failure) : STC_OK;
}

const stc_micro_batch *stc_invocation_micro_batch(const stc_invocation *invocation, int micro_batch,
                                                  int replica, int replicas) {
    return &invocation
                ->micro_batches[invocation->program->data_order[micro_batch] * replicas + replica];
}

uint64_t stc_executor_layer_work(const stc_executor *executor, const stc_invocation *invocation) {
    const stc_group *replicas = executor->mesh.data;
    stc_cursor at = stc_cursor_of(invocation->program, executor->mesh.pipeline->rank);
    uint64_t work = 0;
    while (stc_next_instruction(&at)) {
        uint64_t own = stc_layer_work(stc_stored_instruction(&at));
        if (own && stc_real_rows(*stc_invocation_micro_batch(
                       invocation, stc_micro_batch_number(&at), replicas->rank, replicas->size)))
            work += own;
    }
    return work;
}

stc_location_text stc_instruction_location(const stc_instruction *instruction, int micro_batch,
                                           const stc_model *model) {
    stc_location_text out = {"the update"};
    if (instruction->stage < 0)
        return instruction->in_update ? out : (stc_location_text){"the end of a pass"};
    int used = snprintf(out.text, sizeof out.text, "stage %d, micro-batch %d", instruction->stage,
                        micro_batch);
    if (instruction->opcode == STC_DO_RUN)
        snprintf(out.text + used, sizeof out.text - (size_t)used, ", %s of layer '%s'",
                 instruction->phase != STC_PHASE_FORWARD ? "backward"
                 : instruction->recomputing              ? "recomputation"
                                                         : "forward",
                 stc_model_layer_name(model, instruction->subject));
    return out;
}

static stc_instruction_context context_of(stc_executor *executor,
                                          const stc_invocation *invocation) {
    return (stc_instruction_context){
        .executor = executor,
        .model = executor->placement->options.compiled.model,
        .invocation = invocation,
        .number = -1,
        .at = stc_cursor_of(invocation->program, executor->mesh.pipeline->rank)};
}

static void select_micro_batch(stc_instruction_context *c, int number) {
    const stc_group *replicas = c->executor->mesh.data;
    c->number = number;
    c->micro_batch = number < 0 ? (stc_micro_batch){0}
                                : *stc_invocation_micro_batch(c->invocation, number, replicas->rank,
                                                              replicas->size);
    c->round_has_rows =
        number >= 0 &&
        stc_invocation_micro_batch(c->invocation, number, 0, replicas->size)->compiled;
    atomic_store_explicit(&c->executor->current_micro_batch, number, memory_order_relaxed);
}

// Takes up the cursor's instruction, and gives whether that is to run.
static inline bool select_instruction(stc_instruction_context *c) {
    const stc_instruction *instruction = c->instruction = stc_stored_instruction(&c->at);
    int number = stc_micro_batch_number(&c->at);
    if (number != c->number)
        select_micro_batch(c, number);
    if (instruction->condition == STC_IF_ROWS || instruction->condition == STC_IF_EMPTY)
        return (stc_real_rows(c->micro_batch) > 0) == (instruction->condition == STC_IF_ROWS);
    if (instruction->condition == STC_IF_ROUND || instruction->condition == STC_IF_EMPTY_ROUND)
        return c->round_has_rows == (instruction->condition == STC_IF_ROUND);
    return instruction->condition == STC_ALWAYS || !c->executor->weights_current ||
           (instruction->condition == STC_IF_STALE && c->executor->updated);
}

static stc_status with_location(const stc_instruction_context *c, stc_status status) {
    return stc_status_wrap(
        status, "%s",
        stc_instruction_location(c->instruction, stc_micro_batch_number(&c->at), c->model).text);
}

static inline stc_status apply_to_instruction(const stc_instruction_context *c,
                                              stc_status (*act)(const stc_instruction_context *)) {
    STC_TRY(stc_executor_failure(c->executor));
    // Only this thread writes it, and a locked addition would wait for every store before it.
    _Atomic uint64_t *progress = &c->executor->progress;
    atomic_store_explicit(progress, atomic_load(progress) + 1, memory_order_release);
    stc_status status = act(c);
    if (status)
        return with_location(c, status);
    return atomic_load(&c->executor->abandoned) ? stc_executor_failure(c->executor) : STC_OK;
}

stc_status stc_executor_capture_graphs(stc_executor *executor, const stc_invocation *invocation,
                                       const stc_compiled_model *compiled) {
    stc_instruction_context c = context_of(executor, invocation);
    c.micro_batch.compiled = compiled;
    while (stc_next_instruction(&c.at)) {
        c.instruction = stc_stored_instruction(&c.at);
        STC_TRY(apply_to_instruction(&c, stc_instruction_capture));
    }
    return STC_OK;
}

// An accelerator reports a kernel's failure only now, and not which kernel it was.
static stc_status wait_for_device(stc_executor *executor, const stc_invocation *invocation) {
    stc_status status = executor->device->backend->synchronize(executor->device);
    if (!status)
        return STC_OK;
    const stc_placement *placement = executor->placement;
    char stages[64] = "";
    for (int stage = 0; stage < placement->stages; stage++) {
        size_t used = strlen(stages);
        if (placement->rank_of_stage[stage] == executor->mesh.pipeline->rank)
            snprintf(stages + used, sizeof stages - used, "%s%d", used ? " or " : "", stage);
    }
    return stc_status_wrap(status, "stage %s, in %s", stages,
                           invocation->next        ? "a step"
                           : invocation->is_update ? "the update"
                                                   : "a pass");
}

// An invocation's scalars, and the host memory that they travel through.
typedef struct scalars {
    char *on_device;
    char *on_host;
    int64_t bytes;
} scalars;

static scalars scalars_of(const stc_executor *executor, const stc_invocation *invocation) {
    stc_space space = invocation->is_update ? STC_SPACE_UPDATE_SCALARS : STC_SPACE_SCALARS;
    return (scalars){executor->spaces[space].data,
                     invocation->is_update ? executor->update_scalars.data : executor->scalars.data,
                     invocation->program->ranks[executor->mesh.pipeline->rank].needs.bytes[space]};
}

static void send_scalars(stc_executor *executor, const stc_invocation *invocation) {
    scalars s = scalars_of(executor, invocation);
    if (s.bytes)
        memcpy(s.on_host,
               invocation->scalars + executor->mesh.data->rank * invocation->scalars_stride,
               (size_t)s.bytes);
    executor->device->backend->copy(executor->device, s.on_device, s.on_host, s.bytes);
}

static stc_status queue_invocation(stc_executor *executor, const stc_invocation *invocation) {
    stc_instruction_context c = context_of(executor, invocation);
    while (stc_next_instruction(&c.at)) {
        if (!select_instruction(&c)) {
            stc_instruction_skip(&c);
            continue;
        }
        atomic_store_explicit(&executor->current, c.instruction, memory_order_release);
        STC_TRY(apply_to_instruction(&c, stc_instruction_execute));
    }
    atomic_store(&executor->current, NULL);
    executor->weights_current |= invocation->micro_batches != NULL;
    executor->updated = !invocation->micro_batches && (executor->updated || invocation->is_update);
    scalars s = scalars_of(executor, invocation);
    executor->device->backend->copy(executor->device, s.on_host, s.on_device, s.bytes);
    return STC_OK;
}

static void deliver_results(stc_executor *executor, const stc_invocation *invocation) {
    stc_instruction_context c = context_of(executor, invocation);
    while (stc_next_instruction(&c.at))
        if (select_instruction(&c) && c.instruction->opcode == STC_DO_D2H)
            stc_instruction_copy_result(&c);
}

// Without the memory the pass still runs, and the timeline lacks the rank's spans.
static void reserve_times(stc_executor *executor, const stc_program *program) {
    int spans = program->ranks[executor->mesh.pipeline->rank].needs.spans;
    if (executor->times && spans <= executor->time_count)
        return;
    stc_free(executor->times);
    executor->times = stc_allocate(spans, sizeof *executor->times);
    executor->time_count = spans;
}

stc_status stc_executor_run(stc_executor *executor, const stc_invocation *invocation) {
    if (invocation->timed && !invocation->is_update)
        reserve_times(executor, invocation->program);
    // All scalars go first, since a pass adds to the update's.
    for (const stc_invocation *each = invocation; each; each = each->next)
        send_scalars(executor, each);
    for (const stc_invocation *each = invocation; each; each = each->next)
        STC_TRY(queue_invocation(executor, each));
    STC_TRY(wait_for_device(executor, invocation));
    if (invocation->results && executor->device->backend->accelerator)
        deliver_results(executor, invocation);
    return STC_OK;
}
